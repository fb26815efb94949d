"""Boxes for every camera frame, from networks that answer only now and then, and late."""

import itertools
import threading
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewshot_detection_ros.core.boxes import Array, Detections, clip
from fewshot_detection_ros.core.masks import Mask
from fewshot_detection_ros.perception.tracking.identities import Identities, Identity, boxes_of
from fewshot_detection_ros.perception.tracking.patches import working_copy
from fewshot_detection_ros.perception.tracking.track import Track

HISTORY = 120  # frames kept for late results: 4 s at 30 Hz, and 110 MB at 640x480
MOST_FOLLOWED = 12  # by a filter; weaker boxes make do with a template
PATIENCE_S = 1.0  # for which a hidden object is looked for
USUAL_PERIOD_S = 1 / 30


class _Kept(NamedTuple):
    small_rgb: Array  # a frame's working copy
    scale: Array
    time_s: float


class Tracker:
    """Carries the last result forward. One thread may `advance` while another calls `update`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._updating = threading.Lock()
        self._history: deque[_Kept] = deque(maxlen=HISTORY)
        self._present = -1
        self._shape: tuple[int, ...] = (0, 0)  # of the present frame
        self._result = Detections.empty()
        self._result_index = -1
        self._identities = Identities()

    def advance(self, image_rgb: Array, time_s: float | None = None) -> int:
        """Moves the boxes to the next camera frame, and gives its index. With no time, 30 Hz."""
        time_s = (self._present + 1) * USUAL_PERIOD_S if time_s is None else time_s
        frame = _Kept(*working_copy(image_rgb), time_s)
        with self._lock:
            self._history.append(frame)
            self._present = self._present + 1
            self._shape = image_rgb.shape
            _replay([one.track for one in self._identities.believed()], [frame])
            return self._present

    def update(
        self, frame_index: int, detections: Detections, image_rgb: Array | None = None
    ) -> Detections:
        """Takes what the networks found in this frame or an earlier one. Gives it back with ids.

        Pass that frame's picture too if the result may be more than `HISTORY` frames late. Without
        it, the oldest frame that is still kept has to stand in.
        """
        with self._updating:
            if not 0 <= frame_index <= self._present:
                raise ValueError(f"there has been no frame {frame_index}")
            if frame_index < self._result_index:
                return detections  # overtaken by a newer result
            with self._lock:
                (kept, *missed) = self._since(frame_index)
                reached = self._present
            start_rgb, scale = kept[:2] if image_rgb is None else working_copy(image_rgb)
            ranks = np.argsort(np.argsort(-detections.scores, kind="stable"))
            tracks = [
                Track(start_rgb, box, followed=rank < MOST_FOLLOWED)
                for box, rank in zip(detections.boxes_xyxy * scale, ranks, strict=True)
            ]
            for track in tracks:
                track.seen_s = kept.time_s
            _replay(tracks, missed)  # the long part, during which the camera does not wait
            with self._lock:
                _replay(tracks, self._since(reached + 1))
                track_ids = self._identities.update(detections, tracks, self._history[-1].time_s)
                self._result = replace(detections, track_ids=track_ids)
                self._result_index = frame_index
                return self._result

    def detections(self) -> Detections:
        """What is in view in the present frame, with track ids."""
        with self._lock:
            if self._result_index == self._present:
                return self._result
            small_rgb, scale, _ = self._history[-1]
            in_view = [one for one in self._identities.believed() if not one.track.frames_hidden]
            boxes = clip(boxes_of([one.track for one in in_view]), *small_rgb.shape[1::-1])
            tracked = Detections.of(
                boxes / scale,
                [one.label for one in in_view],
                [one.score for one in in_view],
                [one.track_id for one in in_view],
            )
            if self._result.cutouts is None:
                return tracked
            return tracked.with_masks([_mask_of(one, scale) for one in in_view], self._shape)

    def _since(self, frame_index: int) -> list[_Kept]:
        """The frames that are still kept, from this one to the present."""
        oldest = self._present + 1 - len(self._history)
        return list(itertools.islice(self._history, max(frame_index - oldest, 0), None))


def _mask_of(one: Identity, scale: Array) -> Mask | None:
    """A track's box goes on past the picture's edge, so its mask slides out unsqueezed."""
    return one.mask_at(one.track.box_xyxy / scale)


def _replay(tracks: list[Track], frames: list[_Kept]) -> None:
    for frame in frames:
        for track in tracks:
            if not track.frames_hidden or frame.time_s <= track.seen_s + PATIENCE_S:
                track.advance(frame.small_rgb)
            if not track.frames_hidden:
                track.seen_s = frame.time_s
