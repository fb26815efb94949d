"""Making depth maps that are aligned with a picture: from a stereo pair, or another sensor."""

import math

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.perception.camera import Camera, measured

MATCHING_WIDTH_PX = 320  # the cost grows with the cube of this, and a box needs no more
MIN_DEPTH_M = 0.2
BLOCK_PX = 5
SUBPIXELS = 16  # OpenCV counts disparity in sixteenths, and searches in multiples of 16 pixels

MAX_COLUMNS = 480  # a wider map is thinned first, which keeps a frame to a few milliseconds
# The result is a little coarser than its source, so that no pixel falls between two points.
RESOLUTION_RATIO = 0.8


def stereo_depth_m(
    left_rgb: Array, right_rgb: Array, camera: Camera, baseline_m: float, offset_px: float = 0.0
) -> Array:
    """The left picture's depth, Z = fx·baseline / (disparity + offset), and NaN where unsure.

    `offset_px` is the right camera's cx minus the left's, in `camera`'s pixels.
    """
    height, width = left_rgb.shape[:2]
    if right_rgb.shape != left_rgb.shape:
        raise FewshotError(
            f"the left picture has {width}x{height} pixels "
            f"and the right {right_rgb.shape[1]}x{right_rgb.shape[0]}"
        )
    if not 0 < baseline_m < math.inf:
        raise FewshotError(f"the stereo baseline must be positive, not {baseline_m} m")
    if not abs(offset_px) < camera.width / 2:
        raise FewshotError(f"the cameras' principal points are {offset_px} pixels apart")

    columns = min(width, MATCHING_WIDTH_PX)
    size = columns, max(round(height * columns / width), BLOCK_PX)
    left, right = (
        cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
        for image in (left_rgb, right_rgb)
    )
    scale = columns / camera.width
    disparity_at_1m = camera.fx * baseline_m * scale
    offset = offset_px * scale
    span = min(disparity_at_1m / MIN_DEPTH_M, 0.4 * columns)
    parallax = _disparity(left, right, math.floor(-offset), span) + offset
    depth_m = disparity_at_1m / np.where(parallax > 0, parallax, np.nan)
    return cv2.resize(depth_m, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def _disparity(left: Array, right: Array, min_disparity: int, span: float) -> Array:
    """How much further left each point lies in `right`, searched over `span` pixels."""
    count = SUBPIXELS * math.ceil(span / SUBPIXELS)
    matcher = cv2.StereoSGBM.create(
        minDisparity=min_disparity,
        numDisparities=count,
        blockSize=BLOCK_PX,
        P1=8 * BLOCK_PX**2,
        P2=32 * BLOCK_PX**2,
        disp12MaxDiff=1,
        uniquenessRatio=10,
        speckleWindowSize=100,
        speckleRange=1,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    # The matcher skips columns whose whole range does not fit: a third of the picture, unpadded.
    before = max(min_disparity + count, 0)
    after = max(-min_disparity, 0) + BLOCK_PX
    padded = [np.pad(image, ((0, 0), (before, after)), "edge") for image in (left, right)]
    disparity = matcher.compute(*padded)[:, before:-after].astype(np.float32) / SUBPIXELS
    right_column = np.arange(left.shape[1]) - disparity
    seen = (disparity >= min_disparity) & (right_column >= 0) & (right_column < left.shape[1])
    return np.where(seen, disparity, np.float32(np.nan))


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
