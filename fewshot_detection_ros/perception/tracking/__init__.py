"""Tracks boxes through every camera frame, between the networks' occasional and late results."""

import itertools
import threading
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewshot_detection_ros.core.boxes import Array, Detections, clip
from fewshot_detection_ros.perception.tracking.identities import Identities, boxes_of
from fewshot_detection_ros.perception.tracking.patches import working_copy
from fewshot_detection_ros.perception.tracking.track import Track

HISTORY_FRAMES = 120  # kept for late results: 4 s at 30 Hz, and 110 MB at 640x480
MAX_FILTER_TRACKS = 12  # the best boxes get a correlation filter, and the rest a template
MAX_HIDDEN_S = 1.0  # for which a hidden object is looked for
DEFAULT_PERIOD_S = 1 / 30


class _Frame(NamedTuple):
    small_rgb: Array  # a frame's working copy
    scale: Array  # (4,) from the frame's boxes to the copy's
    time_s: float


class Tracker:
    """Carries the last result forward. One thread may `advance` while another calls `update`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._updating = threading.Lock()
        self._history: deque[_Frame] = deque(maxlen=HISTORY_FRAMES)
        self._present = -1  # the present frame's index
        self._shape: tuple[int, ...] = (0, 0)  # of the present frame
        self._result = Detections.empty()
        self._result_index = -1
        self._identities = Identities()

    def advance(self, image_rgb: Array, time_s: float | None = None) -> int:
        """Moves the boxes to the next frame, and returns its index. With no time, assumes 30 Hz."""
        time_s = (self._present + 1) * DEFAULT_PERIOD_S if time_s is None else time_s
        frame = _Frame(*working_copy(image_rgb), time_s)
        with self._lock:
            self._history.append(frame)
            self._present += 1
            self._shape = image_rgb.shape
            _advance_tracks([each.track for each in self._identities.active()], [frame])
            return self._present

    def update(
        self, frame_index: int, detections: Detections, image_rgb: Array | None = None
    ) -> Detections:
        """Takes what the networks found in this frame or an earlier one. Gives it back with ids.

        Pass that frame's picture too if the result may be more than `HISTORY_FRAMES` late. Without
        it, the oldest frame that is still kept has to stand in.
        """
        with self._updating:
            if not 0 <= frame_index <= self._present:
                raise ValueError(f"there has been no frame {frame_index}")
            if frame_index < self._result_index:
                return detections  # overtaken by a newer result
            with self._lock:
                start, *missed = self._since(frame_index)
                reached = self._present
            start_rgb, scale = start[:2] if image_rgb is None else working_copy(image_rgb)
            ranks = np.argsort(np.argsort(-detections.scores, kind="stable"))
            tracks = [
                Track(start_rgb, box, use_filter=rank < MAX_FILTER_TRACKS)
                for box, rank in zip(detections.boxes_xyxy * scale, ranks, strict=True)
            ]
            for track in tracks:
                track.seen_s = start.time_s
            _advance_tracks(tracks, missed)  # the long part, during which the camera does not wait
            with self._lock:
                _advance_tracks(tracks, self._since(reached + 1))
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
            in_view = [each for each in self._identities.active() if not each.track.frames_hidden]
            boxes = clip(boxes_of([each.track for each in in_view]), *small_rgb.shape[1::-1])
            tracked = Detections.of(
                boxes / scale,
                [each.detection.labels[0] for each in in_view],
                [each.detection.scores[0] for each in in_view],
                [each.track_id for each in in_view],
            )
            if self._result.cutouts is None:
                return tracked
            return tracked.with_masks([each.mask(scale) for each in in_view], self._shape)

    def _since(self, frame_index: int) -> list[_Frame]:
        """The frames that are still kept, from this one to the present."""
        oldest = self._present + 1 - len(self._history)
        return list(itertools.islice(self._history, max(frame_index - oldest, 0), None))


def _advance_tracks(tracks: list[Track], frames: list[_Frame]) -> None:
    for frame in frames:
        for track in tracks:
            if not track.frames_hidden or frame.time_s <= track.seen_s + MAX_HIDDEN_S:
                track.advance(frame.small_rgb)
            if not track.frames_hidden:
                track.seen_s = frame.time_s
