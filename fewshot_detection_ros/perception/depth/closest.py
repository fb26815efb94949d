"""The teacher's box: the closest object in a depth map, kept from frame to frame."""

from dataclasses import replace

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array, iou
from fewshot_detection_ros.core.settings import ReachSettings
from fewshot_detection_ros.perception.camera import Camera, measured
from fewshot_detection_ros.perception.depth.segments import Segment, find_segments

GRID = 160  # the longer side of the map that is searched
NOT_HELD = 3.0  # times as far: a mug at the near edge of a desk yields to what is held beyond it
CUT_OFF = 1.5  # times as far again
CLEARLY_CLOSER = 0.85  # as a share of the present object's distance
TAKEOVER_FRAMES = 15  # a closer thing that stays this long is being shown, not passing by
DROPOUT_FRAMES = 5  # an object missing this long has been taken away


class ClosestObject:
    """Finds the object that is being shown. Give it one camera's depth maps, in order."""

    def __init__(self, settings: ReachSettings) -> None:
        self._settings = settings
        self._shown: Segment | None = None
        self._frames_missing = 0
        self._frames_rivalled = 0

    def find(self, depth_m: Array, camera: Camera | None) -> Array | None:
        """The object's (4,) box in the camera's pixels, or the depth map's without a camera."""
        shown = self.segment(depth_m, camera)
        return None if shown is None else shown.box_xyxy

    def segment(self, depth_m: Array, camera: Camera | None) -> Segment | None:
        """The same, with all that depth says of the object."""
        camera = camera or Camera.typical(depth_m.shape[1], depth_m.shape[0])
        grid_m = _coarse(depth_m)
        grid_m[grid_m < self._settings.min_distance] = np.nan
        rows, columns = grid_m.shape
        segments = find_segments(grid_m, camera.resized(columns, rows), self._settings.max_distance)
        shown = self._choose(segments)
        if shown is None:
            return None
        scale = camera.width / columns, camera.height / rows
        return replace(shown, box_xyxy=(shown.box_xyxy * np.tile(scale, 2)).astype(np.float32))

    def _choose(self, segments: list[Segment]) -> Segment | None:
        """The thing shown before, unless it has gone or a closer one has come to stay."""
        closest = min(segments, key=_remoteness, default=None)
        chosen = closest
        before = self._shown
        if before is not None and (same := _successor(before, segments)):
            rivalled = min(map(_remoteness, segments)) < CLEARLY_CLOSER * _remoteness(same)
            self._frames_rivalled = self._frames_rivalled + 1 if rivalled else 0
            if self._frames_rivalled < TAKEOVER_FRAMES:
                chosen = same
        elif before is not None and (
            closest is None or CLEARLY_CLOSER * _remoteness(closest) > _remoteness(before)
        ):
            self._frames_missing += 1
            if self._frames_missing <= DROPOUT_FRAMES:
                return None  # better than a box on what stood behind it
        if chosen is closest:
            self._frames_rivalled = 0
        self._shown = chosen
        self._frames_missing = 0
        return chosen


def _remoteness(segment: Segment) -> float:
    """A teacher holds the object up and keeps it in view, so anything else counts as farther."""
    if segment.held:
        return segment.distance_m
    return segment.distance_m * NOT_HELD * (CUT_OFF if segment.cut_off else 1.0)


def _successor(before: Segment, segments: list[Segment]) -> Segment | None:
    """The thing that is about where `before` was, in the picture and in depth."""

    def overlap(segment: Segment) -> float:
        if not CLEARLY_CLOSER < segment.distance_m / before.distance_m < 1 / CLEARLY_CLOSER:
            return 0.0
        return iou(before.box_xyxy[None], segment.box_xyxy[None]).item()

    return max(
        (segment for segment in segments if overlap(segment) > 0.1), key=overlap, default=None
    )


def _coarse(depth_m: Array) -> Array:
    """A small map in which each cell is the median of nine samples, so lone wrong pixels go."""
    height, width = depth_m.shape
    scale = GRID / max(height, width)
    columns = max(round(width * scale), 1)
    rows = max(round(height * scale), 1)
    samples_m = cv2.resize(
        depth_m.astype(np.float32, copy=False),
        (3 * columns, 3 * rows),
        interpolation=cv2.INTER_NEAREST_EXACT,
    )
    cells_m = measured(samples_m).reshape(rows, 3, columns, 3).swapaxes(1, 2).reshape(-1, 9)
    cells_m.sort(axis=1)  # NaN goes last
    counts = (~np.isnan(cells_m)).sum(axis=1)
    medians_m = cells_m[np.arange(len(cells_m)), counts // 2]
    return np.where(counts >= 3, medians_m, np.float32(np.nan)).reshape(rows, columns)
