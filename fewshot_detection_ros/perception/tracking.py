"""Boxes for every camera frame, from networks that answer only now and then, and late."""

import itertools
import threading
from collections import deque
from dataclasses import replace

import cv2
import numpy as np

from fewshot_detection_ros.boxes import Array, Detections, areas, clip
from fewshot_detection_ros.perception.correlation import CorrelationFilter, working_copy
from fewshot_detection_ros.perception.identities import Identities

HISTORY = 120  # frames kept for late results: 4 s at 30 Hz, and 110 MB at 640x480
MOST_FOLLOWED = 12  # weaker boxes are kept only while the picture under them stays still
PATIENCE = 30  # frames for which a hidden object is looked for
SEEN = 0.3  # the least likeness of an object that was there a frame ago
SEEN_AGAIN = 0.45
STILL = 2.0  # grey levels by which a box's thumbnail may change without anything having moved


class Track:
    """One detection, carried from frame to frame in the pixels of working copies."""

    def __init__(self, image_rgb: Array, box_xyxy: Array, followed: bool) -> None:
        self.box_xyxy = box_xyxy
        self.frames_hidden = 0
        self._size = image_rgb.shape[1::-1]
        self._velocity = np.zeros(4)
        self._thumbnail = _thumbnail(image_rgb, box_xyxy)
        self._filter = CorrelationFilter(image_rgb, box_xyxy) if followed else None

    def advance(self, image_rgb: Array) -> None:
        if self.frames_hidden > PATIENCE:
            return
        size = image_rgb.shape[1::-1]
        if size != self._size:
            self.box_xyxy = self.box_xyxy * np.tile(np.divide(size, self._size), 2)
            self._size = size
        if np.abs(_thumbnail(image_rgb, self.box_xyxy) - self._thumbnail).mean() < STILL:
            self.frames_hidden, self._velocity = 0, np.zeros(4)
        elif self._follow(image_rgb):
            self.frames_hidden, self._thumbnail = 0, _thumbnail(image_rgb, self.box_xyxy)
        else:
            self.frames_hidden += 1

    def _follow(self, image_rgb: Array) -> bool:
        if self._filter is None:
            return False
        # A hidden object is expected to keep going, and to slow down.
        coasted = self._velocity * (1 - 0.9 ** (self.frames_hidden + 1)) / (1 - 0.9)
        match = self._filter.find(image_rgb, self.box_xyxy + coasted)
        in_view = areas(clip(match.box_xyxy, *self._size)) > 0.3 * areas(match.box_xyxy)
        if not in_view or match.likeness < (SEEN_AGAIN if self.frames_hidden else SEEN):
            return False
        moved = (match.box_xyxy - self.box_xyxy) / (self.frames_hidden + 1)
        self.box_xyxy, self._velocity = match.box_xyxy, (self._velocity + moved) / 2
        self._filter.learn(match)
        return True


class Tracker:
    """Carries the last result forward. One thread may `advance` while another calls `update`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._updating = threading.Lock()
        self._history: deque[tuple[Array, Array]] = deque(maxlen=HISTORY)  # working copies
        self._present = -1
        self._result = Detections.empty()
        self._result_index = -1
        self._tracks: list[Track] = []  # one for each row of the result
        self._identities = Identities()

    def advance(self, image_rgb: Array) -> int:
        """Moves the boxes to the next camera frame, and gives that frame's index."""
        small_rgb, scale = working_copy(image_rgb)
        with self._lock:
            self._history.append((small_rgb, scale))
            self._present += 1
            for track in self._tracks:
                track.advance(small_rgb)
            return self._present

    def update(
        self, frame_index: int, detections: Detections, image_rgb: Array | None = None
    ) -> None:
        """Replaces the boxes by what the networks found in an earlier frame, or the present one.

        Pass that frame's picture too if the result may be more than `HISTORY` frames late. Without
        it, the oldest frame that is still kept has to stand in.
        """
        with self._updating:
            if not 0 <= frame_index <= self._present:
                raise ValueError(f"there has been no frame {frame_index}")
            if frame_index < self._result_index:
                return
            with self._lock:
                (kept, *missed), reached = self._since(frame_index), self._present
            start_rgb, scale = kept if image_rgb is None else working_copy(image_rgb)
            ranks = np.argsort(np.argsort(-detections.scores, kind="stable"))
            tracks = [
                Track(start_rgb, box * scale, followed=rank < MOST_FOLLOWED)
                for box, rank in zip(detections.boxes_xyxy, ranks, strict=True)
            ]
            _replay(tracks, missed)  # the long part, during which the camera does not wait
            with self._lock:
                _replay(tracks, self._since(reached + 1))
                track_ids = self._identities.assign(
                    detections.labels, _boxes(tracks), earlier_xyxy=_boxes(self._tracks)
                )
                self._result = replace(detections, track_ids=track_ids)
                self._result_index, self._tracks = frame_index, tracks

    def detections(self) -> Detections:
        """What is in view in the present frame, with track ids."""
        with self._lock:
            if self._result_index == self._present or not self._tracks:
                return self._result
            small_rgb, scale = self._history[-1]
            boxes = clip(_boxes(self._tracks), *small_rgb.shape[1::-1]) / scale
            in_view = np.array([track.frames_hidden == 0 for track in self._tracks])
            return replace(self._result, boxes_xyxy=boxes.astype(np.float32))[in_view]

    def _since(self, frame_index: int) -> list[tuple[Array, Array]]:
        """The frames that are still kept, from this one to the present."""
        oldest = self._present + 1 - len(self._history)
        return list(itertools.islice(self._history, max(frame_index - oldest, 0), None))


def _replay(tracks: list[Track], frames: list[tuple[Array, Array]]) -> None:
    for small_rgb, _ in frames:
        for track in tracks:
            track.advance(small_rgb)


def _boxes(tracks: list[Track]) -> Array:
    return np.array([track.box_xyxy for track in tracks]).reshape(-1, 4)


def _thumbnail(image_rgb: Array, box_xyxy: Array) -> Array:
    """A box and its rim, 12 pixels square: coarse enough to average a camera's noise away."""
    x1, y1, x2, y2 = (max(round(edge), 0) for edge in (box_xyxy + (-2, -2, 2, 2)).tolist())
    crop = image_rgb[y1:y2, x1:x2]
    if not crop.size:
        return np.full((12, 12, 3), np.nan, np.float32)  # like no other, itself included
    samples = cv2.resize(crop, (48, 48))
    return cv2.resize(samples, (12, 12), interpolation=cv2.INTER_AREA).astype(np.float32)
