"""`UprightBox`: the box that stands round an object, fitted to the side that a camera sees."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from fewshot_detection_ros.core.boxes import Array

YAWS = np.radians(np.arange(0, 90, 2))
MAX_YAW_POINTS = 400
TRIM_PERCENT = 0.2  # of the points at each end, which may be outliers
MIN_SIZE_M = 0.005
TOP_VISIBLE_SINE = np.sin(np.radians(8))  # from lower, a top face shows nothing of its depth
FRONTAL_COSINE = np.cos(np.radians(15))  # a view this square to one face shows no other
UNIFORM_YAW_STD = np.radians(90) / np.sqrt(12)  # of a yaw that could be anything


@dataclass(frozen=True, eq=False)
class UprightBox:
    pose: Array  # (4, 4) from its centre: z is up, and x runs along the longer level side
    size_m: Array  # (3,) along those
    covariance: Array  # (6, 6) of the position, and of turns about the frame's axes

    @property
    def centre_m(self) -> Array:
        return self.pose[:3, 3]

    def transformed(self, matrix: Array) -> "UprightBox":
        turn = block_diag(matrix[:3, :3], matrix[:3, :3])
        return UprightBox(matrix @ self.pose, self.size_m, turn @ self.covariance @ turn.T)


def fit(
    points_m: Array, up: Array, floor_m: float | None, spacing_rad: float, is_up_known: bool
) -> UprightBox:
    """Fits a box to points in the optical frame. `floor_m` is its support's height along `up`."""
    axes, yaw_std = _axes(points_m, up)
    distance_m = float(np.linalg.norm(points_m.mean(axis=0)))
    low_m, high_m = np.percentile(points_m @ axes, (TRIM_PERCENT, 100 - TRIM_PERCENT), axis=0)
    low_m = low_m - spacing_rad * distance_m / 2
    high_m = high_m + spacing_rad * distance_m / 2
    if floor_m is not None:
        low_m[2] = floor_m
        high_m[2] = max(high_m[2], floor_m + MIN_SIZE_M)

    guessed_m = np.zeros(3)
    view = axes.T @ points_m.mean(axis=0) / distance_m
    ahead = int(np.abs(view[:2]).argmax())
    is_top_hidden = -high_m[2] < TOP_VISIBLE_SINE * distance_m
    if is_top_hidden and abs(view[ahead]) > FRONTAL_COSINE * np.hypot(*view[:2]):
        # Seen from the front, a round thing shows half its depth. Its back is taken to match.
        deep_m, wide_m = (high_m - low_m)[[ahead, 1 - ahead]]
        extra_m = float(np.clip(wide_m - deep_m, 0, deep_m))
        (high_m if view[ahead] > 0 else low_m)[ahead] += np.sign(view[ahead]) * extra_m
        guessed_m[ahead] = wide_m / 4

    size_m = np.maximum(high_m - low_m, MIN_SIZE_M)
    tilt = np.radians(2) if is_up_known else UNIFORM_YAW_STD
    sensor_m = 0.001 + 0.003 * distance_m**2
    deviations = *(sensor_m + 0.03 * size_m + guessed_m), tilt, tilt, yaw_std
    pose = np.eye(4)
    pose[:3, 3] = (low_m + high_m) / 2
    box = UprightBox(pose, size_m, np.diag(np.square(deviations)))
    return _lengthwise(box.transformed(block_diag(axes, 1)))


def _axes(points_m: Array, up: Array) -> tuple[Array, float]:
    """The box's axes as three columns, and the standard deviation of its yaw.

    From above, the upright faces are a rectangle's edges. The smallest rectangle would lie askew
    where only two faces are seen, so the points' nearness to the edges decides.
    """
    across = np.cross(up, np.eye(3)[np.abs(up).argmin()])
    across /= np.linalg.norm(across)
    x_axes = np.outer(np.cos(YAWS), across) + np.outer(np.sin(YAWS), np.cross(up, across))
    y_axes = np.cross(up, x_axes)
    along_m = np.stack([x_axes, y_axes]) @ points_m[:: len(points_m) // MAX_YAW_POINTS + 1].T
    low_m, high_m = np.percentile(along_m, (1, 99), axis=2, keepdims=True)
    off_edge_m = np.minimum(np.abs(along_m - low_m), np.abs(high_m - along_m)).min(axis=0)
    costs_m = off_edge_m.mean(axis=1) + 0.1 * (high_m - low_m).sum(axis=(0, 2))
    best = costs_m.argmin()
    has_corners = costs_m[best] < 0.85 * costs_m.max()
    yaw_std = np.radians(4) if has_corners else UNIFORM_YAW_STD
    return np.column_stack([x_axes[best], y_axes[best], up]), yaw_std


def _lengthwise(box: UprightBox) -> UprightBox:
    """The same box, with x along its longer side and towards the picture's right."""
    pose = box.pose.copy()
    size_m = box.size_m
    if size_m[1] > size_m[0]:
        pose[:3, :2] = pose[:3, [1, 0]] * (1, -1)
        size_m = size_m[[1, 0, 2]]
    if pose[0, 0] < 0:
        pose[:3, :2] *= -1
    return UprightBox(pose, size_m, box.covariance)
