"""`DepthScene`: from a box or a mask in the picture to an object's points and its upright box."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array, clip
from fewshot_detection_ros.core.masks import Mask
from fewshot_detection_ros.perception.camera import Camera, measured
from fewshot_detection_ros.perception.depth import upright
from fewshot_detection_ros.perception.depth.masks import NEIGHBOURS, grown, parts
from fewshot_detection_ros.perception.depth.planes import Plane, background_planes, noise_m
from fewshot_detection_ros.perception.depth.upright import UprightBox

PLANE_CELLS = 96  # across the picture, to find the planes in
MOST_SAMPLES = 96**2  # of one box
FEWEST_POINTS = 12
BESIDE = 0.15  # of the samples round an object, which a plane must hold to be its table or wall
CLUTTER_M = 0.05
STEEPEST = 10  # depth against width: a surface that recedes faster is flying pixels at an edge
SAME_UP = np.cos(np.radians(8))
PICTURE_UP = np.array([0.0, -1.0, 0.0])


@dataclass(frozen=True, eq=False)
class Solid:
    box: UprightBox
    points_m: Array  # (N, 3)
    colours_rgb: Array  # (N, 3)

    def transformed(self, matrix: Array) -> "Solid":
        points_m = self.points_m @ matrix[:3, :3].T + matrix[:3, 3]
        return replace(self, box=self.box.transformed(matrix), points_m=points_m)


class _Surface(NamedTuple):
    plane: Plane
    thickness_m: float  # how far its own points stray from it

    def holds(self, points_m: Array) -> Array:
        return np.abs(self.plane.heights_m(points_m)) < self.thickness_m


class DepthScene:
    """One picture with its depth, in the optical frame. `up` is against gravity, if it is known."""

    def __init__(
        self, image_rgb: Array, depth_m: Array, camera: Camera, up: Array | None = None
    ) -> None:
        self._image_rgb = image_rgb
        self._depth_m = depth_m
        self._up = up
        self._camera = camera.resized(*image_rgb.shape[1::-1])

    def solid(self, box_xyxy: Array, mask: Mask | None = None) -> Solid | None:
        """None without enough depth. With no mask, depth alone must part it from its neighbours."""
        box_xyxy = clip(box_xyxy, self._camera.width, self._camera.height)
        sides = box_xyxy[2:] - box_xyxy[:2]
        if sides.min() < 2:
            return None
        coarseness = self._camera.width / self._depth_m.shape[1]
        step = max(np.sqrt(sides.prod() / MOST_SAMPLES), min(coarseness, sides.min() / 8), 1)
        start = box_xyxy[:2] - 0.1 * sides - step
        end = box_xyxy[2:] + 0.1 * sides + step
        columns, rows = self._grid(start, end, step)
        points_m = self._points_m(columns, rows, smooth=True)
        if mask is not None and mask.area:
            inside = mask.whole(self._image_rgb.shape)[np.ix_(rows, columns)]
        else:
            x1, y1, x2, y2 = box_xyxy
            inside = np.outer((rows >= y1) & (rows < y2), (columns >= x1) & (columns < x2))
        spacing = step / self._camera.fx
        surfaces = self._surfaces_among(points_m[~inside & np.isfinite(points_m[..., 2])])
        own = _own(points_m, inside, surfaces, spacing, is_masked=mask is not None)
        if own.sum() < max(FEWEST_POINTS, 0.05 * inside.sum()):
            return None
        colours_rgb = self._image_rgb[np.ix_(rows, columns)][own]
        support = self._support(points_m[own], box_xyxy, surfaces)
        return Solid(self._box(points_m[own], support, spacing), points_m[own], colours_rgb)

    def _grid(self, start: Array, end: Array, step: float) -> tuple[Array, Array]:
        limits = self._camera.width, self._camera.height
        columns, rows = (
            np.arange(max(first, 0), min(last, limit), step).astype(int)
            for first, last, limit in zip(start, end, limits, strict=True)
        )
        return columns, rows

    def _points_m(self, columns: Array, rows: Array, smooth: bool = False) -> Array:
        height, width = self._depth_m.shape
        down = height / self._camera.height
        across = width / self._camera.width
        cells = np.ix_(((rows + 0.5) * down).astype(int), ((columns + 0.5) * across).astype(int))
        depth_m = measured(self._depth_m[cells])
        if smooth:
            depth_m = measured(cv2.medianBlur(np.nan_to_num(depth_m), 3))
        return self._camera.points_m(columns[None], rows[:, None], depth_m)

    @cached_property
    def _surfaces(self) -> list[_Surface]:
        """The tables and walls, the largest first."""
        size = np.array([self._camera.width, self._camera.height])
        points_m = self._points_m(*self._grid(0 * size, size, max(size.max() / PLANE_CELLS, 1)))
        planes: list[Plane] = []
        for plane in background_planes(points_m):
            if plane.pixels.any() and not any(_lies_on(each, plane, points_m) for each in planes):
                planes.append(plane)
        strays_m = (np.median(np.abs(each.heights_m(points_m[each.pixels]))) for each in planes)
        return [_Surface(p, 0.002 + 3 * float(m)) for p, m in zip(planes, strays_m, strict=True)]

    def _surfaces_among(self, around_m: Array) -> list[_Surface]:
        """A plane has no edges, so one that lies elsewhere might slice through the object."""
        seen = []
        left_m = around_m
        for surface in self._surfaces:
            if (held := surface.holds(left_m)).sum() > BESIDE * len(around_m):
                seen.append(surface)
            left_m = left_m[~held]
        return seen or self._surfaces[:1]

    def _box(self, points_m: Array, support: Plane | None, spacing: float) -> UprightBox:
        level = [plane.normal for plane, _ in self._surfaces if plane.normal @ PICTURE_UP > 0.5]
        up = self._up
        is_up_known = self._up is not None or bool(support or level)
        if support and (up is None or up @ support.normal < SAME_UP):
            up = support.normal  # the target frame may be tilted, as a camera's own is
        elif up is None:
            up = level[0] if level else PICTURE_UP
        floor_m = None
        if support:
            centre_m = points_m.mean(axis=0)
            floor_m = float(up @ (centre_m - support.heights_m(centre_m) * support.normal))
        return upright.fit(points_m, up, floor_m, spacing, is_up_known)

    def _support(self, points_m: Array, box_xyxy: Array, surfaces: list[_Surface]) -> Plane | None:
        """Of the planes that it touches, the most level. From above, its sides are not seen, but
        then it hides the spot on which it stands, which a thing in the air does not.
        """
        centre_m = points_m.mean(axis=0)
        touched = []
        for plane, thickness_m in surfaces:
            gap_m = np.percentile(plane.heights_m(points_m), 2)
            foot = self._camera.pixel(centre_m - plane.heights_m(centre_m) * plane.normal)
            hides_foot = (box_xyxy[:2] < foot).all() and (foot < box_xyxy[2:]).all()
            width_m = np.ptp(points_m, axis=0).max()
            touches = gap_m < thickness_m + noise_m(centre_m[2]) or (
                hides_foot and gap_m < 3 * width_m
            )
            if touches and gap_m > -thickness_m - noise_m(centre_m[2]):
                touched.append(plane)
        up, least = (PICTURE_UP, -0.2) if self._up is None else (self._up, 0.3)
        level = [plane for plane in touched if plane.normal @ up > least]
        return max(level, key=lambda plane: plane.normal @ up, default=None)


def _lies_on(larger: Plane, plane: Plane, points_m: Array) -> bool:
    """Books and a keyboard together look like a second table, just above the first."""
    gap_m = np.median(np.abs(larger.heights_m(points_m[plane.pixels])))
    return bool(larger.normal @ plane.normal > SAME_UP and gap_m < CLUTTER_M)


def _own(
    points_m: Array, inside: Array, surfaces: list[_Surface], spacing: float, is_masked: bool
) -> Array:
    """Which samples are the object's: not the table's, not flying, and of its largest part."""
    depth_m = points_m[..., 2]
    known = inside & np.isfinite(depth_m)
    standing = known.copy()
    for surface in surfaces:
        standing &= ~surface.holds(points_m)
    is_flat = standing.sum() < 0.2 * known.sum()  # such as a card, which is of the table
    kept = (known if is_flat else standing) & ~_flying(depth_m, spacing)
    if not kept.any():
        return kept
    numbers = parts(kept)
    bell = np.outer(*(np.hanning(side + 2)[1:-1] ** 2 for side in kept.shape))
    weights = np.bincount(numbers[kept], bell[kept])
    if not is_masked:  # the fullest may be the wall seen through it
        filled = np.flatnonzero(weights >= 0.5 * weights.max())
        chosen = min(filled, key=lambda number: np.median(depth_m[numbers == number]))
    else:
        chosen = weights.argmax()
    main = numbers == chosen
    # A rim, a handle or a hole in the depth parts one object's samples.
    near_m, far_m = np.percentile(depth_m[main], (2, 98))
    reach_m = (0.6 if is_masked else 0.25) * spacing * near_m * max(kept.shape)
    beside = kept & (depth_m > near_m - reach_m) & (depth_m < far_m + reach_m)
    sizes = np.bincount(numbers[beside], minlength=len(weights))
    whole = sizes > 0.9 * np.bincount(numbers[kept])
    belongs = whole & (sizes > 0.03 * main.sum())
    if not is_masked:  # what goes on outside the box is a neighbour
        outside = grown(~inside & np.isfinite(depth_m))
        belongs &= np.bincount(numbers[kept], outside[kept]) < 0.05 * sizes
    return main | belongs[numbers] & kept


def _flying(depth_m: Array, spacing: float) -> Array:
    """Samples that differ from a neighbour by more than a steep surface would."""
    farthest_m = cv2.dilate(np.nan_to_num(depth_m, nan=0), NEIGHBOURS)
    nearest_m = cv2.erode(np.nan_to_num(depth_m, nan=1e3), NEIGHBOURS)
    jump_m = np.maximum(farthest_m - depth_m, depth_m - nearest_m)
    return jump_m > np.maximum(STEEPEST * spacing * depth_m, noise_m(depth_m) / 2)
