"""A rectified camera: its pinhole model, and the depth of what it sees.

In the optical frame, x is right, y down and z forward.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fewshot_detection_ros.core.boxes import Array


@dataclass(frozen=True)
class Camera:
    """Focal lengths and principal point in pixels, for pictures of `width` by `height`."""

    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int

    @classmethod
    def typical(cls, width: int, height: int) -> "Camera":
        """A stand-in where there is no calibration: 60 degrees across, as most depth cameras."""
        focal = 0.87 * max(width, height)
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2, width, height)

    def resized(self, width: int, height: int) -> "Camera":
        """The same camera for a picture that is resized to `width` by `height`."""
        across = width / self.width
        down = height / self.height
        cx = (self.cx + 0.5) * across - 0.5
        cy = (self.cy + 0.5) * down - 0.5
        return Camera(self.fx * across, self.fy * down, cx, cy, width, height)

    def points_m(self, columns: Array, rows: Array, depth_m: Array) -> Array:
        """Back-projects pixels and their depths, which broadcast together, to (..., 3) points."""
        x = (columns - self.cx) / self.fx
        y = (rows - self.cy) / self.fy
        return np.stack([x * depth_m, y * depth_m, depth_m], axis=-1)

    def pixel(self, point_m: Array) -> Array:
        """Projects a point ahead of the camera to (column, row)."""
        return point_m[:2] / max(point_m[2], 1e-3) * (self.fx, self.fy) + (self.cx, self.cy)


def measured(depth_m: Array) -> Array:
    """A float32 copy with NaN for what no camera measures, such as 0, infinity or 1e38 m."""
    return np.where((depth_m > 1e-3) & (depth_m < 1e3), depth_m, np.nan).astype(np.float32)


@dataclass(frozen=True, eq=False)
class DepthMap:
    depth_m: Array  # the picture's view, at any size; NaN where unknown
    camera: Camera | None  # the picture's, if it is calibrated


ReadDepth = Callable[[], DepthMap]  # decoding or matching takes time, so it waits until needed
