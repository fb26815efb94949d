"""The foreground of a depth map, which is what remains once its planes are removed."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.perception.depth import masks
from fewshot_detection_ros.perception.depth.planes import Plane, background_planes, noise_m

MAX_STEP_SHARE = 0.03  # of the depth: neighbours that differ by more are on different surfaces
MAX_CRACK_PX = 4  # the widest band of unknown pixels within one surface, as a highlight leaves
MAX_BLIND_SHARE = 0.09  # of the longer side: the widest band at an edge that a camera misses


class Edges(NamedTuple):
    """Which of the view's edges a shape reaches."""

    left: bool
    top: bool
    right: bool
    bottom: bool


@dataclass(frozen=True, eq=False)
class Foreground:
    camera: Camera
    points_m: Array  # (height, width, 3), planes included, and NaN where unknown
    known: Array  # (height, width) True where the camera measured a depth
    planes: list[Plane]
    depth_m: Array  # with its cracks filled, and infinite on planes and where unknown
    surfaces: Array  # each pixel's unbroken surface, numbered from 1, and 0 outside
    rims: Array  # (4, height, width) bool: the view's left, top, right and bottom edges

    @classmethod
    def of(cls, depth_m: Array, camera: Camera) -> "Foreground":
        """Builds it from a small depth map, which is NaN where unknown."""
        rows = np.arange(camera.height)[:, None]
        columns = np.arange(camera.width)
        points_m = camera.points_m(columns, rows, depth_m).astype(np.float32)
        planes = background_planes(points_m)
        unknown = np.isnan(depth_m)
        far_m = np.where(unknown, np.float32(np.inf), depth_m)
        for plane in planes:
            far_m[plane.pixels] = np.inf
        filled_m = np.where(unknown, _close_cracks(far_m), far_m)
        # Cutting on the far side of each step leaves the nearer surface its whole outline.
        smooth = filled_m / (1 + MAX_STEP_SHARE) < cv2.erode(filled_m, masks.KERNEL_3X3)
        surfaces = masks.label_components(smooth)
        return cls(camera, points_m, ~unknown, planes, filled_m, surfaces, _rims(unknown))

    def edges_reached(self, mask: Array) -> Edges:
        return Edges(*(bool((rim & mask).any()) for rim in self.rims))

    def surfaces_under(self, mask: Array) -> Array:
        """A mask of the whole of every surface that this mask lies on."""
        return masks.labels_touching(self.surfaces, mask)

    def is_supported(self, mask: Array) -> bool:
        """Whether the mask comes down to a table or floor that is seen beside it."""
        around = masks.dilated(mask, MAX_CRACK_PX)
        own_m = self.points_m[mask]
        for plane in self.planes:
            is_side_wall = abs(plane.normal[0]) > 0.5
            if is_side_wall or not (plane.pixels & around).any():
                continue
            if (np.abs(plane.heights_m(own_m)) < 3 * noise_m(own_m[:, 2])).any():
                return True
        return False


def free_share(mask: Array, depth_m: Array, drop_m: float = 0.0) -> float:
    """The share of the mask's outline behind which the depth drops away or is unknown."""
    around = masks.outer_ring(mask)
    own_m = np.where(mask, depth_m, np.float32(0))
    outline_m = cv2.dilate(own_m, masks.KERNEL_3X3, iterations=3)[around]
    level = depth_m[around] < outline_m + np.maximum(noise_m(outline_m), drop_m)
    return float((~level).sum() / max(len(level), 1))


def _close_cracks(far_m: Array) -> Array:
    """Fills each narrow gap with the farther of the depths at its two sides."""
    nearest_m = cv2.erode(far_m, masks.KERNEL_3X3, iterations=MAX_CRACK_PX // 2)
    closed_m = cv2.dilate(nearest_m, masks.KERNEL_3X3, iterations=MAX_CRACK_PX // 2)
    return np.where(closed_m < 1e3, closed_m, np.float32(np.inf))  # OpenCV clips infinity


def _rims(unknown: Array) -> Array:
    """A mask for each edge: the pixels that the camera is blind to, and the first two it sees."""
    widest = round(MAX_BLIND_SHARE * max(unknown.shape))
    rims = []
    for turns in range(4):
        turned = np.rot90(unknown, turns)  # this edge is now the left one
        blind = np.logical_and.accumulate(turned[:, :widest], axis=1).sum(axis=1)
        # A row that is unknown further in shows a dark or distant thing, and not the rim.
        width = np.median(blind[blind < widest]) if (blind < widest).any() else 0
        rim = np.arange(turned.shape[1]) < np.minimum(blind, 2 * width)[:, None] + 2
        rims.append(np.rot90(rim, -turns))
    return np.array(rims)
