"""Follows one given box through a lesson, in place of a depth camera."""

import itertools
from collections.abc import Iterator

import numpy as np

from fewshot_detection_ros.core.boxes import Array, areas, clip
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.perception.tracking.correlation import CorrelationFilter
from fewshot_detection_ros.perception.tracking.patches import box_sides, working_copy
from fewshot_detection_ros.perception.tracking.track import Track

MIN_REPORTED_SIMILARITY = 0.55  # below this, a box could teach the wrong thing
MIN_REDETECTION_SIMILARITY = 0.6  # a search of the whole picture has many more chances to be fooled
SEARCHES_PER_FRAME = 24


class Follower:
    """Follows an object as it is turned and moved, and finds it again after it was hidden."""

    def __init__(self, image_rgb: Array, box_xyxy: Array) -> None:
        height, width = image_rgb.shape[:2]
        box = clip(np.asarray(box_xyxy, np.float64), width, height)
        if not areas(box) > 0:
            raise FewshotError(f"the box to follow covers none of the {width}x{height} picture")
        small_rgb, scale = working_copy(image_rgb)
        self._track = Track(small_rgb, box * scale, always_adapt=True)
        self._first_filter = CorrelationFilter(small_rgb, box * scale)
        self._places: Iterator[Array] | None = None  # where to look next, while the object is lost

    def advance(self, image_rgb: Array) -> Array | None:
        """The (4,) box in the next frame, or None if the object is not found with confidence."""
        small_rgb, scale = working_copy(image_rgb)
        self._track.advance(small_rgb)
        if self._track.frames_hidden and not self._search(small_rgb):
            return None
        self._places = None
        box = self._track.box_xyxy / scale
        visible = clip(box, *image_rgb.shape[1::-1])
        if self._track.similarity < MIN_REPORTED_SIMILARITY or areas(visible) < 0.5 * areas(box):
            return None
        return visible.astype(np.float32)

    def _search(self, image_rgb: Array) -> bool:
        """Looks in the next few places, for the object as it was last seen and as it was first."""
        if self._places is None:
            self._places = itertools.cycle(_search_boxes(self._track.box_xyxy, image_rgb))
        filters = [each for each in (self._track.filter, self._first_filter) if each]
        places = itertools.islice(self._places, SEARCHES_PER_FRAME)
        matches = [(each, each.find(image_rgb, place)) for place in places for each in filters]
        best, patch = max(matches, key=lambda match: match[0].similarity(match[1]))
        patch = best.resize(image_rgb, best.find(image_rgb, patch.box_xyxy))
        if best.similarity(patch) < MIN_REDETECTION_SIMILARITY:
            return False
        self._track = Track(image_rgb, patch.box_xyxy, always_adapt=True)
        return True


def _search_boxes(box_xyxy: Array, image_rgb: Array) -> Array:
    """(N, 4) boxes like this one from which a filter reaches the whole picture, nearest first."""
    sides = box_sides(box_xyxy)
    step = 1.4 * np.sqrt(sides.prod())
    axes = [np.arange(min(step, length) / 2, length, step) for length in image_rgb.shape[1::-1]]
    centres = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    tiles = np.hstack([centres - sides / 2, centres + sides / 2])
    return tiles[np.linalg.norm(tiles - box_xyxy, axis=1).argsort()]
