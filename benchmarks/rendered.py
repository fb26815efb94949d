"""Boxes and cylinders of known size on a table, as a depth camera would see them."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.perception.depth.masks import bounding_box_xyxy

CAMERA = Camera(600.0, 600.0, 319.5, 239.5, 640, 480)
FARTHEST_M = 4.0


@dataclass(frozen=True)
class Thing:
    size_m: tuple[float, float, float]
    place_m: tuple[float, float, float] = (0, 0, 0)  # of the middle of its base; the table is z = 0
    yaw: float = 0.0
    is_round: bool = False

    @property
    def centre_m(self) -> Array:
        return np.add(self.place_m, (0, 0, self.size_m[2] / 2))


@dataclass(frozen=True, eq=False)
class Rendering:
    depth_m: Array
    masks: list[Array]
    pose: Array  # (4, 4) from the optical frame to the table's

    @property
    def boxes_xyxy(self) -> Array:
        return np.array([bounding_box_xyxy(mask) for mask in self.masks], np.float32)


def render(things: list[Thing], pitch: float, distance_m: float, seed: int = 0) -> Rendering:
    """The camera looks along x at the table's origin, `pitch` degrees down.

    Its noise is a stereo camera's: 2 mm at a metre, in blotches, with flying pixels and holes.
    """
    pose = np.eye(4)
    level = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
    pose[:3, :3] = Rotation.from_euler("y", pitch, degrees=True).as_matrix() @ level
    pose[:3, 3] = -distance_m * pose[:3, 2]
    rows, columns = np.indices((CAMERA.height, CAMERA.width))
    rays = CAMERA.points_m(columns, rows, np.ones(rows.shape)) @ pose[:3, :3].T
    table_m = np.where(rays[..., 2] < -1e-6, -pose[2, 3] / rays[..., 2].clip(max=-1e-6), np.inf)
    layers_m = np.stack(
        [table_m.clip(max=FARTHEST_M), *(_hit(t, pose[:3, 3], rays) for t in things)]
    )
    true_m, nearest = layers_m.min(axis=0), layers_m.argmin(axis=0)

    chance = np.random.default_rng(seed)
    blotches = cv2.resize(chance.normal(size=(120, 160)), rows.shape[::-1])
    depth_m = np.where(chance.random(rows.shape) < 0.5, cv2.blur(true_m, (3, 3)), true_m)
    depth_m += 0.002 * true_m**2 * (blotches + 0.7 * chance.normal(size=rows.shape))
    depth_m[cv2.resize(chance.random((120, 160)), rows.shape[::-1]) < 0.08] = np.nan
    masks = [nearest == number + 1 for number in range(len(things))]
    return Rendering(depth_m.round(3).astype(np.float32), masks, pose)


def random_thing(chance: np.random.Generator, is_round: bool) -> Thing:
    length_m, width_m, height_m = chance.uniform((0.07, 0.04, 0.04), (0.18, 0.1, 0.2))
    size_m = width_m if is_round else max(length_m, width_m), width_m, height_m
    return Thing(size_m, (*chance.uniform(-0.08, 0.08, 2), 0), chance.uniform(0, np.pi), is_round)


def _hit(thing: Thing, origin_m: Array, rays: Array) -> Array:
    """The depth at which each ray enters it, or infinity."""
    turn = Rotation.from_euler("z", thing.yaw).as_matrix()
    half_m = np.divide(thing.size_m, 2)
    start, steps = (origin_m - thing.centre_m) @ turn / half_m, rays @ turn / half_m + 1e-12
    first, second = (-1 - start) / steps, (1 - start) / steps
    enter, leave = np.minimum(first, second).max(axis=2), np.maximum(first, second).min(axis=2)
    if thing.is_round:
        square = (steps[..., :2] ** 2).sum(axis=2)
        middle = -(steps[..., :2] @ start[:2]) / square
        room = middle**2 - (start[:2] @ start[:2] - 1) / square
        half = np.sqrt(room.clip(0))
        enter, leave = np.maximum(enter, middle - half), np.minimum(leave, middle + half)
    return np.where((enter < leave) & (enter > 0), enter, np.inf)
