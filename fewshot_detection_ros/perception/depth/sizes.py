"""Measures from depth how large the thing in a box is, and how far from flat."""

from typing import NamedTuple

import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.camera import Camera, DepthMap, measured

SAMPLE_POSITIONS = np.linspace(-0.1, 1.1, 25)  # in box sides; two at each end lie outside the box
MIDDLE = np.s_[5:-5, 5:-5]
RIMS = np.s_[:2, 5:-5], np.s_[-2:, 5:-5], np.s_[5:-5, :2], np.s_[5:-5, -2:]
MIN_MEASURED_SHARE = 0.3  # of the middle's samples
MAX_DEPTH_SHARE = 0.6  # of its diagonal: how deep a thing may be and still have one distance


class Size(NamedTuple):
    """Bounds on a box's diagonal, since not all in a box is at one distance, and its flatness."""

    least_m: float = np.nan
    most_m: float = np.nan  # infinite if part of it may be hidden
    relief_m: float = np.nan  # how far its own surface strays from a plane
    unevenness_m: float = np.nan  # the same, with what is round it


def size_of(box_xyxy: Array, depth: DepthMap, shape: tuple[int, ...]) -> Size:
    """Measures one box. The result is all NaN without a calibration or enough depth."""
    if depth.camera is None:
        return Size()
    camera = depth.camera.resized(shape[1], shape[0])
    points_m = _sample_points_m(box_xyxy, depth.depth_m, camera)
    distances_m = points_m[MIDDLE][..., 2]
    if np.isfinite(distances_m).mean() < MIN_MEASURED_SHARE:
        return Size()
    near_m, far_m = np.nanpercentile(distances_m, (10, 60))
    diagonal = float(np.hypot(*(box_xyxy[2:] - box_xyxy[:2]) / (camera.fx, camera.fy)))
    layer_m = MAX_DEPTH_SHARE * diagonal * near_m
    in_front = points_m[..., 2] < near_m - layer_m / 2
    is_cut = (box_xyxy[:2] < 2).any() or (box_xyxy[2:] > (shape[1] - 2, shape[0] - 2)).any()
    is_hidden = is_cut or any(in_front[rim].mean() > 0.3 for rim in RIMS)
    own_m = points_m[MIDDLE][np.abs(distances_m - near_m) < layer_m]
    return Size(
        diagonal * near_m,
        np.inf if is_hidden else diagonal * far_m,
        _plane_deviation_m(own_m),
        _plane_deviation_m(points_m[np.isfinite(points_m[..., 2])]),
    )


def taught_sizes_m(boxes_xyxy: Array, depth: DepthMap, shape: tuple[int, ...]) -> Array:
    """(N, 2) each box's diagonal and relief, or NaN where depth leaves them in doubt."""
    sizes_m = np.full((len(boxes_xyxy), 2), np.nan)
    for row, box_xyxy in enumerate(boxes_xyxy):
        size = size_of(box_xyxy, depth, shape)
        if size.most_m < (1 + MAX_DEPTH_SHARE / 2) * size.least_m:
            sizes_m[row] = (size.least_m + size.most_m) / 2, size.relief_m
    return sizes_m


def _sample_points_m(box_xyxy: Array, depth_m: Array, camera: Camera) -> Array:
    x1, y1, x2, y2 = box_xyxy
    columns = (x1 + SAMPLE_POSITIONS * (x2 - x1)).clip(0, camera.width - 1)
    rows = (y1 + SAMPLE_POSITIONS * (y2 - y1)).clip(0, camera.height - 1)
    across = depth_m.shape[1] / camera.width
    down = depth_m.shape[0] / camera.height
    samples_m = measured(depth_m[np.ix_((rows * down).astype(int), (columns * across).astype(int))])
    return camera.points_m(columns[None] - 0.5, rows[:, None] - 0.5, samples_m)


def _plane_deviation_m(points_m: Array) -> float:
    if len(points_m) < 4:
        return np.nan
    spread_m = points_m - points_m.mean(axis=0)
    normal = np.linalg.eigh(spread_m.T @ spread_m)[1][:, 0]
    return float(np.ptp(np.percentile(spread_m @ normal, (5, 95))))
