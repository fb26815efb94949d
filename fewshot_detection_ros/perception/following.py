"""One box on one frame, followed through a lesson in place of a depth camera."""

import itertools
from collections.abc import Iterator

import numpy as np

from fewshot_detection_ros.boxes import Array, areas, clip
from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.perception.correlation import CorrelationFilter, Match, working_copy

SURE = 0.45  # the likeness below which a box could teach the wrong thing
SURE_ELSEWHERE = 0.55  # a search of the whole picture has many more chances to be fooled
ZOOM = 1.04
PLACES_A_FRAME = 40


class Follower:
    """Follows an object as it is turned and moved, and finds it again after it was hidden."""

    def __init__(self, image_rgb: Array, box_xyxy: Array) -> None:
        height, width = image_rgb.shape[:2]
        box = clip(np.asarray(box_xyxy, np.float64), width, height)
        if not areas(box) > 0:
            raise FewshotError(f"the box to follow covers none of the {width}x{height} picture")
        image_rgb, scale = working_copy(image_rgb)
        self._box = box * scale
        self._size = image_rgb.shape[1::-1]
        self._velocity = np.zeros(4)
        self._filter = CorrelationFilter(image_rgb, self._box)
        self._first = CorrelationFilter(image_rgb, self._box)
        self._places: Iterator[Array] | None = None  # where to look next, while the object is lost

    def advance(self, image_rgb: Array) -> Array | None:
        """The (4,) box in the next frame, or None where the object cannot be vouched for."""
        height, width = image_rgb.shape[:2]
        image_rgb, scale = working_copy(image_rgb)
        self._box = self._box * np.tile(np.divide(image_rgb.shape[1::-1], self._size), 2)
        self._size = image_rgb.shape[1::-1]

        match = self._filter.find(image_rgb, self._box + self._velocity)
        if match.likeness >= SURE:
            self._velocity = 0.7 * (match.box_xyxy - self._box) * (self._places is None)
        else:
            self._velocity = np.zeros(4)
            match = self._search(image_rgb)
            if match.likeness < SURE_ELSEWHERE:
                return None
        match = self._resized(image_rgb, match)
        if areas(clip(match.box_xyxy, *self._size)) < 0.5 * areas(match.box_xyxy):
            return None
        self._filter.learn(match, 0.15)
        self._box, self._places = match.box_xyxy, None
        return clip(self._box / scale, width, height).astype(np.float32)

    def _resized(self, image_rgb: Array, match: Match) -> Match:
        """The match, or a slightly larger or smaller one if that fits better."""
        half = (match.box_xyxy[2:] - match.box_xyxy[:2]) / 2
        others = (
            self._filter.compare(image_rgb, match.box_xyxy + np.r_[-half, half] * (zoom - 1))
            for zoom in (ZOOM, 1 / ZOOM)
        )
        return max(match, *others, key=lambda other: other.likeness)

    def _search(self, image_rgb: Array) -> Match:
        """The best match in the next few places, by the object's recent look and by its first."""
        self._places = self._places or itertools.cycle(self._tiles())
        places = itertools.islice(self._places, PLACES_A_FRAME)
        filters = self._filter, self._first
        matches = (look.find(image_rgb, place) for place in places for look in filters)
        return max(matches, key=lambda match: match.likeness)

    def _tiles(self) -> Array:
        """(N, 4) boxes of the object's size that cover the picture, nearest to its last place first."""
        sides = self._box[2:] - self._box[:2]
        step = max(1.2 * np.sqrt(sides.prod()), 16)
        axes = [np.arange(min(step, length) / 2, length, step) for length in self._size]
        centres = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
        tiles = np.hstack([centres - sides / 2, centres + sides / 2])
        return tiles[np.linalg.norm(tiles - self._box, axis=1).argsort()]
