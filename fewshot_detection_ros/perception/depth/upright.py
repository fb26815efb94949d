"""`UprightBox`: the box that stands round an object, fitted to the side that a camera sees."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from fewshot_detection_ros.core.boxes import Array

YAWS = np.radians(np.arange(0, 90, 2))
VOTERS = 400
TRIM = 0.2  # per cent of the points at each end, which may be strays
THINNEST_M = 0.005
TOP_SEEN = np.sin(np.radians(8))  # from lower than this, a top face shows nothing of its depth
FACING = np.cos(np.radians(15))
ANY_YAW = np.radians(90) / np.sqrt(12)  # the deviation of a yaw that could be anything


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
    points_m: Array, up: Array, floor_m: float | None, spacing: float, is_up_known: bool
) -> UprightBox:
    """For points in the optical frame, `spacing` radians apart. `floor_m` lies along `up`."""
    axes, yaw_deviation = _axes(points_m, up)
    distance_m = float(np.linalg.norm(points_m.mean(axis=0)))
    low_m, high_m = np.percentile(points_m @ axes, (TRIM, 100 - TRIM), axis=0)
    low_m = low_m - spacing * distance_m / 2
    high_m = high_m + spacing * distance_m / 2
    if floor_m is not None:
        low_m[2] = floor_m
        high_m[2] = max(high_m[2], floor_m + THINNEST_M)

    guessed_m = np.zeros(3)
    view = axes.T @ points_m.mean(axis=0) / distance_m
    ahead = int(np.abs(view[:2]).argmax())
    if -high_m[2] < TOP_SEEN * distance_m and abs(view[ahead]) > FACING * np.hypot(*view[:2]):
        # Seen from the front, a round thing shows half its depth. Its back is taken to match.
        deep_m, wide_m = (high_m - low_m)[[ahead, 1 - ahead]]
        extra_m = float(np.clip(wide_m - deep_m, 0, deep_m))
        (high_m if view[ahead] > 0 else low_m)[ahead] += np.sign(view[ahead]) * extra_m
        guessed_m[ahead] = wide_m / 4

    size_m = np.maximum(high_m - low_m, THINNEST_M)
    tilt = np.radians(2) if is_up_known else ANY_YAW
    sensor_m = 0.001 + 0.003 * distance_m**2
    deviations = *(sensor_m + 0.03 * size_m + guessed_m), tilt, tilt, yaw_deviation
    pose = np.eye(4)
    pose[:3, 3] = (low_m + high_m) / 2
    box = UprightBox(pose, size_m, np.diag(np.square(deviations)))
    return _lengthwise(box.transformed(block_diag(axes, 1)))


def _axes(points_m: Array, up: Array) -> tuple[Array, float]:
    """Three columns, and the yaw's deviation. From above, the upright faces are a box's edges.

    The smallest rectangle would lie askew where only two faces are seen, so the points' nearness to
    the edges decides.
    """
    across = np.cross(up, np.eye(3)[np.abs(up).argmin()])
    across /= np.linalg.norm(across)
    firsts = np.outer(np.cos(YAWS), across) + np.outer(np.sin(YAWS), np.cross(up, across))
    seconds = np.cross(up, firsts)
    along_m = np.stack([firsts, seconds]) @ points_m[:: len(points_m) // VOTERS + 1].T
    low_m, high_m = np.percentile(along_m, (1, 99), axis=2, keepdims=True)
    off_edge_m = np.minimum(np.abs(along_m - low_m), np.abs(high_m - along_m)).min(axis=0)
    costs_m = off_edge_m.mean(axis=1) + 0.1 * (high_m - low_m).sum(axis=(0, 2))
    best = costs_m.argmin()
    has_corners = costs_m[best] < 0.85 * costs_m.max()
    return np.column_stack([firsts[best], seconds[best], up]), (
        np.radians(4) if has_corners else ANY_YAW
    )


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
