"""Boxes in the picture, placed in space by a depth map."""

import numpy as np

from fewshot_detection_ros.core.boxes import Array, centres, clip
from fewshot_detection_ros.perception.camera import Camera, measured

SAMPLES_PER_SIDE = 24  # of a box, so that the cost does not grow with it
MIN_MEASURED_SHARE = 0.1  # of a box's samples: fewer are more likely its surroundings, or noise


def locate(
    boxes_xyxy: Array, depth_m: Array, camera: Camera, image_size: tuple[int, int]
) -> tuple[Array, Array]:
    """(N, 3) centres and (N, 3) sizes in metres, in the optical frame; NaN rows without depth.

    The boxes are in a picture of `image_size` (width, height). The depth map and the camera show
    the same view, at any size. Along z, a 3D box spans the surface that the camera sees.
    """
    camera = camera.resized(*image_size)
    centres_m, sizes_m = np.full((2, len(boxes_xyxy), 3), np.nan)
    for index, box in enumerate(clip(boxes_xyxy, *image_size)):
        sides = box[2:] - box[:2]
        if not (sides > 0).all():
            continue
        sides_at_one_metre = sides / (camera.fx, camera.fy)
        samples_m = _sample(depth_m, box / np.tile(image_size, 2))
        if len(samples_m) < MIN_MEASURED_SHARE * SAMPLES_PER_SIDE**2:
            continue
        near_m, far_m = _extent_m(samples_m, sides_at_one_metre.mean())
        middle_m = (near_m + far_m) / 2
        column, row = centres(box) - 0.5
        centres_m[index] = camera.points_m(column, row, np.asarray(middle_m))
        sizes_m[index] = *(sides_at_one_metre * middle_m), max(far_m - near_m, 0.01)
    return centres_m, sizes_m


def _sample(depth_m: Array, box_shares: Array) -> Array:
    """Sorted depths in a box given as shares of the picture, without its rim of background."""
    steps = np.linspace(0.15, 0.85, SAMPLES_PER_SIDE)
    x1, y1, x2, y2 = box_shares * np.tile(depth_m.shape[::-1], 2)
    rows = (y1 + steps * (y2 - y1)).astype(int)
    columns = (x1 + steps * (x2 - x1)).astype(int)
    samples_m = measured(depth_m[np.ix_(rows, columns)])
    return np.sort(samples_m[~np.isnan(samples_m)])


def _extent_m(samples_m: Array, width_at_one_metre: float) -> tuple[float, float]:
    """The object's nearest and farthest depth.

    An object is about as deep as it is wide. Of the layers of that thickness, it is the nearest
    that is well filled: the fullest may be the wall seen through a handle, and the very nearest
    a leaf in front.
    """
    ends = np.searchsorted(samples_m, samples_m * (1 + max(0.75 * width_at_one_metre, 0.03)))
    counts = ends - np.arange(len(samples_m))
    first = int(np.argmax(counts >= 0.5 * counts.max()))
    start = first + int(np.argmax(counts[first : ends[first]]))
    near_m, far_m = np.percentile(samples_m[start : ends[start]], (3, 97))
    return near_m, far_m
