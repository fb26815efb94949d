"""One box on one frame, followed through a lesson in place of a depth camera."""

import itertools
from collections.abc import Iterator

import numpy as np

from fewshot_detection_ros.core.boxes import Array, areas, clip
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.perception.tracking.correlation import CorrelationFilter
from fewshot_detection_ros.perception.tracking.patches import box_sides, working_copy
from fewshot_detection_ros.perception.tracking.track import Track

SURE = 0.55  # the similarity below which a box could teach the wrong thing
FOUND = 0.6  # a search of the whole picture has many more chances to be fooled
PLACES_A_FRAME = 24


class Follower:
    """Follows an object as it is turned and moved, and finds it again after it was hidden."""

    def __init__(self, image_rgb: Array, box_xyxy: Array) -> None:
        height, width = image_rgb.shape[:2]
        box = clip(np.asarray(box_xyxy, np.float64), width, height)
        if not areas(box) > 0:
            raise FewshotError(f"the box to follow covers none of the {width}x{height} picture")
        small_rgb, scale = working_copy(image_rgb)
        self._track = Track(small_rgb, box * scale, alone=True)
        self._first_look = CorrelationFilter(small_rgb, box * scale)
        self._places: Iterator[Array] | None = None  # where to look next, while the object is lost

    def advance(self, image_rgb: Array) -> Array | None:
        """The (4,) box in the next frame, or None where the object cannot be vouched for."""
        small_rgb, scale = working_copy(image_rgb)
        self._track.advance(small_rgb)
        if self._track.frames_hidden and not self._search(small_rgb):
            return None
        self._places = None
        box = self._track.box_xyxy / scale
        visible = clip(box, *image_rgb.shape[1::-1])
        if self._track.similarity < SURE or areas(visible) < 0.5 * areas(box):
            return None
        return visible.astype(np.float32)

    def _search(self, image_rgb: Array) -> bool:
        """Looks in the next few places, for the object as it was last seen and as it was first."""
        self._places = self._places or itertools.cycle(_tiles(self._track.box_xyxy, image_rgb))
        looks = [look for look in (self._track.filter, self._first_look) if look]
        tried = [
            (look, look.find(image_rgb, place))
            for place in itertools.islice(self._places, PLACES_A_FRAME)
            for look in looks
        ]
        look, patch = max(tried, key=lambda pair: pair[0].similarity(pair[1]))
        patch = look.resize(image_rgb, look.find(image_rgb, patch.box_xyxy))
        if look.similarity(patch) < FOUND:
            return False
        self._track = Track(image_rgb, patch.box_xyxy, alone=True)
        return True


def _tiles(box_xyxy: Array, image_rgb: Array) -> Array:
    """(N, 4) boxes like this one from which a filter reaches the whole picture, nearest first."""
    sides = box_sides(box_xyxy)
    step = 1.4 * np.sqrt(sides.prod())
    axes = [np.arange(min(step, length) / 2, length, step) for length in image_rgb.shape[1::-1]]
    centres = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    tiles = np.hstack([centres - sides / 2, centres + sides / 2])
    return tiles[np.linalg.norm(tiles - box_xyxy, axis=1).argsort()]
