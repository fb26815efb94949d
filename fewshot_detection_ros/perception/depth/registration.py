"""Registration: one camera's depth map, as another camera beside it would have measured it."""

import math

import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.camera import Camera, measured

MAX_COLUMNS = 480  # a wider map is thinned first, which keeps a frame to a few milliseconds
# The result is a little coarser than its source, so that no pixel falls between two points.
RESOLUTION_RATIO = 0.8


def registered(depth_m: Array, own: Camera, other: Camera, other_from_own: Array) -> Array:
    """A depth map of `other`'s whole view, with NaN where `own` sees nothing.

    `other_from_own` is the (4, 4) matrix between their optical frames. The map's size follows from
    the detail that `depth_m` has, and is at most `other`'s.
    """
    height, width = depth_m.shape
    own = own.resized(width, height)
    step = math.ceil(width / MAX_COLUMNS)
    thinned_m = measured(depth_m[::step, ::step])
    rows, columns = np.nonzero(~np.isnan(thinned_m))
    points_m = own.points_m(columns * step, rows * step, thinned_m[rows, columns])
    points_m = points_m @ other_from_own[:3, :3].T + other_from_own[:3, 3]

    scale = min(RESOLUTION_RATIO * own.fx / step / other.fx, 1.0)
    view = other.resized(math.ceil(other.width * scale), math.ceil(other.height * scale))
    return _z_buffer(points_m[points_m[:, 2] > 0], view)


def _z_buffer(points_m: Array, view: Camera) -> Array:
    """Projects (N, 3) points to a depth map. Of those on one pixel, the nearest hides the rest."""
    x, y, z = points_m.T
    columns = np.rint(view.fx * x / z + view.cx)
    rows = np.rint(view.fy * y / z + view.cy)
    seen = (columns >= 0) & (columns < view.width) & (rows >= 0) & (rows < view.height)
    pixels = (rows[seen] * view.width + columns[seen]).astype(np.intp)
    nearest_m = np.full(view.height * view.width, np.inf, np.float32)
    np.minimum.at(nearest_m, pixels, z[seen].astype(np.float32))
    return measured(nearest_m.reshape(view.height, view.width))
