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
from fewshot_detection_ros.perception.depth.masks import KERNEL_3X3, dilated, label_components
from fewshot_detection_ros.perception.depth.planes import Plane, background_planes, noise_m
from fewshot_detection_ros.perception.depth.upright import UprightBox

PLANE_GRID_SIDE = 96  # samples across the picture, among which planes are found
MAX_SAMPLES = 96**2  # of one box
MIN_POINTS = 12
MIN_SURROUNDING_SHARE = 0.15  # of the samples round an object, which its table or wall must hold
MAX_CLUTTER_HEIGHT_M = 0.05  # a plane this near above a larger one is things lying on it
MAX_SLOPE = 10  # depth against width: a surface that recedes faster is flying pixels at an edge
PARALLEL_COSINE = np.cos(np.radians(8))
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

    def contains(self, points_m: Array) -> Array:
        return np.abs(self.plane.heights_m(points_m)) < self.thickness_m


@dataclass(eq=False)
class DepthScene:
    """One picture with its depth, in the optical frame."""

    image_rgb: Array
    depth_m: Array
    camera: Camera
    up: Array | None = None  # against gravity, if it is known

    def __post_init__(self) -> None:
        self.camera = self.camera.resized(*self.image_rgb.shape[1::-1])

    def solid(self, box_xyxy: Array, mask: Mask | None = None) -> Solid | None:
        """The object in a box, or None without enough depth. With no mask, depth outlines it."""
        box_xyxy = clip(box_xyxy, self.camera.width, self.camera.height)
        sides = box_xyxy[2:] - box_xyxy[:2]
        if sides.min() < 2:
            return None
        coarseness = self.camera.width / self.depth_m.shape[1]
        step = max(np.sqrt(sides.prod() / MAX_SAMPLES), min(coarseness, sides.min() / 8), 1)
        start = box_xyxy[:2] - 0.1 * sides - step
        end = box_xyxy[2:] + 0.1 * sides + step
        columns, rows = self._grid(start, end, step)
        points_m = self._points_m(columns, rows, smooth=True)
        if mask is not None and mask.area:
            inside = mask.whole(self.image_rgb.shape)[np.ix_(rows, columns)]
        else:
            x1, y1, x2, y2 = box_xyxy
            inside = np.outer((rows >= y1) & (rows < y2), (columns >= x1) & (columns < x2))
        spacing_rad = step / self.camera.fx
        surfaces = self._surfaces_among(points_m[~inside & np.isfinite(points_m[..., 2])])
        own = _object_samples(points_m, inside, surfaces, spacing_rad, is_masked=mask is not None)
        if own.sum() < max(MIN_POINTS, 0.05 * inside.sum()):
            return None
        colours_rgb = self.image_rgb[np.ix_(rows, columns)][own]
        support = self._support(points_m[own], box_xyxy, surfaces)
        return Solid(self._box(points_m[own], support, spacing_rad), points_m[own], colours_rgb)

    def _grid(self, start: Array, end: Array, step: float) -> tuple[Array, Array]:
        limits = self.camera.width, self.camera.height
        columns, rows = (
            np.arange(max(first, 0), min(last, limit), step).astype(int)
            for first, last, limit in zip(start, end, limits, strict=True)
        )
        return columns, rows

    def _points_m(self, columns: Array, rows: Array, smooth: bool = False) -> Array:
        height, width = self.depth_m.shape
        down = height / self.camera.height
        across = width / self.camera.width
        cells = np.ix_(((rows + 0.5) * down).astype(int), ((columns + 0.5) * across).astype(int))
        depth_m = measured(self.depth_m[cells])
        if smooth:
            depth_m = measured(cv2.medianBlur(np.nan_to_num(depth_m), 3))
        return self.camera.points_m(columns[None], rows[:, None], depth_m)

    @cached_property
    def _surfaces(self) -> list[_Surface]:
        """The tables and walls, the largest first."""
        size = np.array([self.camera.width, self.camera.height])
        points_m = self._points_m(*self._grid(0 * size, size, max(size.max() / PLANE_GRID_SIDE, 1)))
        surfaces: list[_Surface] = []
        for plane in background_planes(points_m):
            own_m = points_m[plane.pixels]
            if len(own_m) and not any(_lies_on(each.plane, plane, own_m) for each in surfaces):
                error_m = float(np.median(np.abs(plane.heights_m(own_m))))
                surfaces.append(_Surface(plane, 0.002 + 3 * error_m))
        return surfaces

    def _surfaces_among(self, around_m: Array) -> list[_Surface]:
        """The planes seen round the object. Planes are endless, so others might slice it."""
        seen = []
        remaining_m = around_m
        for surface in self._surfaces:
            on_surface = surface.contains(remaining_m)
            if on_surface.sum() > MIN_SURROUNDING_SHARE * len(around_m):
                seen.append(surface)
            remaining_m = remaining_m[~on_surface]
        return seen or self._surfaces[:1]

    def _box(self, points_m: Array, support: Plane | None, spacing_rad: float) -> UprightBox:
        level = [plane.normal for plane, _ in self._surfaces if plane.normal @ PICTURE_UP > 0.5]
        up = self.up
        is_up_known = self.up is not None or bool(support or level)
        if support and (up is None or up @ support.normal < PARALLEL_COSINE):
            up = support.normal  # the target frame may be tilted, as a camera's own is
        elif up is None:
            up = level[0] if level else PICTURE_UP
        floor_m = None
        if support:
            centre_m = points_m.mean(axis=0)
            floor_m = float(up @ (centre_m - support.heights_m(centre_m) * support.normal))
        return upright.fit(points_m, up, floor_m, spacing_rad, is_up_known)

    def _support(self, points_m: Array, box_xyxy: Array, surfaces: list[_Surface]) -> Plane | None:
        """The most level of the planes that the object touches.

        From above its sides are not seen, but then it hides the spot on which it stands, which a
        thing in the air does not.
        """
        centre_m = points_m.mean(axis=0)
        width_m = np.ptp(points_m, axis=0).max()
        touched = []
        for plane, thickness_m in surfaces:
            gap_m = np.percentile(plane.heights_m(points_m), 2)
            foot = self.camera.pixel(centre_m - plane.heights_m(centre_m) * plane.normal)
            hides_foot = (box_xyxy[:2] < foot).all() and (foot < box_xyxy[2:]).all()
            tolerance_m = thickness_m + noise_m(centre_m[2])
            touches = gap_m < tolerance_m or (hides_foot and gap_m < 3 * width_m)
            if touches and gap_m > -tolerance_m:
                touched.append(plane)
        up, min_cosine = (PICTURE_UP, -0.2) if self.up is None else (self.up, 0.3)
        level = [plane for plane in touched if plane.normal @ up > min_cosine]
        return max(level, key=lambda plane: plane.normal @ up, default=None)


def _lies_on(larger: Plane, plane: Plane, points_m: Array) -> bool:
    """Whether a plane, with these points, is only clutter: books can look like a second table."""
    gap_m = np.median(np.abs(larger.heights_m(points_m)))
    return bool(larger.normal @ plane.normal > PARALLEL_COSINE and gap_m < MAX_CLUTTER_HEIGHT_M)


def _object_samples(
    points_m: Array, inside: Array, surfaces: list[_Surface], spacing_rad: float, is_masked: bool
) -> Array:
    """A mask of the object's samples: off the table, not flying, and in its main component."""
    depth_m = points_m[..., 2]
    known = inside & np.isfinite(depth_m)
    standing = known.copy()
    for surface in surfaces:
        standing &= ~surface.contains(points_m)
    is_flat = standing.sum() < 0.2 * known.sum()  # such as a card, which lies in the table's plane
    kept = (known if is_flat else standing) & ~_flying_pixels(depth_m, spacing_rad)
    if not kept.any():
        return kept
    labels = label_components(kept)
    centre_weights = np.outer(*(np.hanning(side + 2)[1:-1] ** 2 for side in kept.shape))
    weights = np.bincount(labels[kept], centre_weights[kept])
    chosen = weights.argmax()
    if not is_masked:  # the fullest may be the wall seen through it
        filled = np.flatnonzero(weights >= 0.5 * weights.max())
        chosen = min(filled, key=lambda label: np.median(depth_m[labels == label]))
    main = labels == chosen
    # A rim, a handle or a hole in the depth splits one object's samples.
    near_m, far_m = np.percentile(depth_m[main], (2, 98))
    reach_m = (0.6 if is_masked else 0.25) * spacing_rad * near_m * max(kept.shape)
    beside = kept & (depth_m > near_m - reach_m) & (depth_m < far_m + reach_m)
    sizes = np.bincount(labels[beside], minlength=len(weights))
    whole = sizes > 0.9 * np.bincount(labels[kept])
    belongs = whole & (sizes > 0.03 * main.sum())
    if not is_masked:  # what goes on outside the box is a neighbour
        outside = dilated(~inside & np.isfinite(depth_m))
        belongs &= np.bincount(labels[kept], outside[kept]) < 0.05 * sizes
    return main | belongs[labels] & kept


def _flying_pixels(depth_m: Array, spacing_rad: float) -> Array:
    """Samples that differ from a neighbour by more than a steep surface would."""
    farthest_m = cv2.dilate(np.nan_to_num(depth_m, nan=0), KERNEL_3X3)
    nearest_m = cv2.erode(np.nan_to_num(depth_m, nan=1e3), KERNEL_3X3)
    jump_m = np.maximum(farthest_m - depth_m, depth_m - nearest_m)
    return jump_m > np.maximum(MAX_SLOPE * spacing_rad * depth_m, noise_m(depth_m) / 2)
