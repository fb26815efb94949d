"""The teacher's box: the closest object in a depth map, kept from frame to frame."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array, iou, scaled_size
from fewshot_detection_ros.core.settings import ReachSettings
from fewshot_detection_ros.perception.camera import Camera, measured
from fewshot_detection_ros.perception.depth.segments import Segment, find_segments

GRID_SIDE = 160  # the longer side of the map that is searched
# What is not held counts as this much farther, so a mug at a desk's near edge yields to what is.
NOT_HELD_FACTOR = 3.0
CUT_OFF_FACTOR = 1.5  # a further factor, if the picture's edge cuts it off too
CLOSER_RATIO = 0.85  # of the present object's distance, under which another is clearly closer
TAKEOVER_FRAMES = 15  # a closer thing that stays this long is being shown, not passing by
DROPOUT_FRAMES = 5  # an object missing this long has been taken away


@dataclass(eq=False)
class ClosestObject:
    """Finds the object that is being shown. Give it one camera's depth maps, in order."""

    settings: ReachSettings
    _shown: Segment | None = None
    _frames_missing: int = 0
    _frames_rivalled: int = 0

    def find(self, depth_m: Array, camera: Camera | None) -> Array | None:
        """The object's (4,) box in the camera's pixels, or the depth map's without a camera."""
        shown = self.segment(depth_m, camera)
        return None if shown is None else shown.box_xyxy

    def segment(self, depth_m: Array, camera: Camera | None) -> Segment | None:
        """Like `find`, but returns all that depth says of the object."""
        camera = camera or Camera.typical(depth_m.shape[1], depth_m.shape[0])
        grid_m = _downsampled(depth_m)
        grid_m[grid_m < self.settings.min_distance] = np.nan
        rows, columns = grid_m.shape
        segments = find_segments(grid_m, camera.resized(columns, rows), self.settings.max_distance)
        shown = self._choose(segments)
        if shown is None:
            return None
        scale = camera.width / columns, camera.height / rows
        return replace(shown, box_xyxy=(shown.box_xyxy * np.tile(scale, 2)).astype(np.float32))

    def _choose(self, segments: list[Segment]) -> Segment | None:
        """Keeps the object shown before, unless it has gone or a closer one has come to stay."""
        closest = min(segments, key=_cost_m, default=None)
        chosen = closest
        previous = self._shown
        if previous and (same := _successor(previous, segments)):
            rivalled = min(map(_cost_m, segments)) < CLOSER_RATIO * _cost_m(same)
            self._frames_rivalled = self._frames_rivalled + 1 if rivalled else 0
            if self._frames_rivalled < TAKEOVER_FRAMES:
                chosen = same
        elif previous and (not closest or CLOSER_RATIO * _cost_m(closest) > _cost_m(previous)):
            self._frames_missing += 1
            if self._frames_missing <= DROPOUT_FRAMES:
                return None  # better than a box on what stood behind it
        if chosen is closest:
            self._frames_rivalled = 0
        self._shown = chosen
        self._frames_missing = 0
        return chosen


def _cost_m(segment: Segment) -> float:
    """The distance to rank by. A teacher holds the object up in view, so the rest is penalised."""
    if segment.held:
        return segment.distance_m
    return segment.distance_m * NOT_HELD_FACTOR * (CUT_OFF_FACTOR if segment.cut_off else 1.0)


def _successor(previous: Segment, segments: list[Segment]) -> Segment | None:
    """The segment that is about where `previous` was, in the picture and in depth."""

    def overlap(segment: Segment) -> float:
        if not CLOSER_RATIO < segment.distance_m / previous.distance_m < 1 / CLOSER_RATIO:
            return 0.0
        return iou(previous.box_xyxy[None], segment.box_xyxy[None]).item()

    overlapping = [segment for segment in segments if overlap(segment) > 0.1]
    return max(overlapping, key=overlap, default=None)


def _downsampled(depth_m: Array) -> Array:
    """A small map whose cells are medians of nine samples, which removes lone wrong pixels."""
    columns, rows = scaled_size(depth_m.shape, GRID_SIDE / max(depth_m.shape))
    depth_m = depth_m.astype(np.float32, copy=False)
    samples_m = cv2.resize(depth_m, (3 * columns, 3 * rows), interpolation=cv2.INTER_NEAREST_EXACT)
    cells_m = measured(samples_m).reshape(rows, 3, columns, 3).swapaxes(1, 2).reshape(-1, 9)
    cells_m.sort(axis=1)  # NaN goes last
    counts = (~np.isnan(cells_m)).sum(axis=1)
    medians_m = cells_m[np.arange(len(cells_m)), counts // 2]
    return np.where(counts >= 3, medians_m, np.float32(np.nan)).reshape(rows, columns)
