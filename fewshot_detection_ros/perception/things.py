"""The separate things in a depth map that someone could be showing."""

from dataclasses import dataclass

import cv2
import numpy as np

from fewshot_detection_ros.boxes import Array
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.perception.masks import (
    NEIGHBOURS,
    borders_touched,
    distances_from,
    grown,
    largest_part,
    parts,
    shrunk,
    solid,
)
from fewshot_detection_ros.perception.planes import (
    LARGEST_OBJECT_M,
    Plane,
    background_planes,
    noise_m,
)

LEAST_SHARE = 0.002  # of the picture: 25 pixels square at 640x480. Anything smaller is speckle
STEP = 0.03  # neighbours whose depths differ by more than this share are on different things
THICKNESS_M = 0.15  # what lies further behind a small thing's front is the arm that holds it
CRACK = 4  # the widest band of unknown pixels within one thing, such as a highlight leaves
MOST_THINGS = 6


@dataclass(frozen=True, eq=False)
class Thing:
    box_xyxy: Array  # (4,) in the depth map's pixels
    distance_m: float  # the depth of its front
    cut_off: bool  # by the picture's left, right or top edge


def find_things(depth_m: Array, camera: Camera, max_distance_m: float) -> list[Thing]:
    """The nearest few things in a small depth map, which is NaN where unknown."""
    rows, columns = np.arange(camera.height)[:, None], np.arange(camera.width)
    points_m = camera.points_m(columns, rows, depth_m).astype(np.float32)
    planes = background_planes(points_m)
    background = np.zeros(depth_m.shape, bool)
    for plane in planes:
        background |= plane.pixels

    things: list[Thing] = []
    for distance_m, surface in _surfaces(depth_m, background):
        if distance_m > max_distance_m or len(things) == MOST_THINGS:
            break
        front = _front(surface, depth_m - distance_m, pixel_m=distance_m / camera.fx)
        held = _without_arm(front, behind=surface & ~front)
        if _could_be_shown(held, points_m) and _stands_out(held, points_m, planes):
            x, y, width, height = cv2.boundingRect(held.astype(np.uint8))
            cut_off = min(x, y, camera.width - x - width) <= 1
            box = np.array([x, y, x + width, y + height], np.float32)
            things.append(Thing(box, distance_m, cut_off))
    return things


def _surfaces(depth_m: Array, background: Array) -> list[tuple[float, Array]]:
    """Each unbroken surface's distance and mask, nearest first."""
    known = ~np.isnan(depth_m) & ~background
    far_m = np.where(known, depth_m, np.float32(np.inf))
    # Cracks take the nearest depth beside them, so that they do not divide a thing.
    filled_m = np.where(known, depth_m, cv2.erode(far_m, NEIGHBOURS, iterations=CRACK // 2))
    # Cutting on the far side of each step leaves the nearer thing its whole outline.
    smooth = filled_m / (1 + STEP) < cv2.erode(filled_m, NEIGHBOURS)
    numbers = parts(smooth & ~background) * known
    large = np.flatnonzero(np.bincount(numbers.ravel()) >= LEAST_SHARE * numbers.size)
    masks = [numbers == number for number in large if number]
    surfaces = [(float(np.percentile(depth_m[mask], 5)), mask) for mask in masks]
    return sorted(surfaces, key=lambda surface: surface[0])


def _front(surface: Array, behind_m: Array, pixel_m: float) -> Array:
    """The nearest part of a surface, taken to be about as deep as it is wide."""
    face = largest_part(surface & (behind_m < THICKNESS_M), CRACK)
    width_m = np.sqrt(face.sum()) * pixel_m
    thickness_m = np.clip(width_m, THICKNESS_M, 2 * THICKNESS_M)
    return largest_part(surface & (behind_m < thickness_m), CRACK)


def _without_arm(mask: Array, behind: Array) -> Array:
    """The mask less any limb that is thinner than the rest and leads out of view or to a body."""
    if not borders_touched(mask) and not behind.any():
        return mask
    whole = solid(mask)
    inset = distances_from(~np.pad(whole, 1))[1:-1, 1:-1]
    radius = 0.75 * inset.max()
    bulk = distances_from(inset >= radius) <= radius + 1  # where a disc of that radius fits
    limbs = parts(whole & ~bulk)
    body = grown(behind)
    for limb in (limbs == number for number in range(1, limbs.max() + 1)):
        if limb.sum() > radius**2 and (borders_touched(limb) or (limb & body).any()):
            mask = mask & ~limb
    return mask


def _could_be_shown(mask: Array, points_m: Array) -> bool:
    """Not a speck, a sliver, furniture, or someone who fills the picture from top to bottom."""
    if mask.mean() < LEAST_SHARE or borders_touched(mask) >= 3:
        return False
    if shrunk(solid(mask)).sum() < 0.15 * mask.sum():
        return False
    sides_m = np.ptp(points_m[mask], axis=0)
    is_teacher = mask[:2].any() and mask[-2:].any() and sides_m[1] > 0.5
    return bool((sides_m <= LARGEST_OBJECT_M).all() and not is_teacher)


def _stands_out(mask: Array, points_m: Array, planes: list[Plane]) -> bool:
    """Not a table's edge, a bump in a wall, or what is left of some larger surface."""
    beside, own_m = grown(solid(mask)), points_m[mask]
    around = grown(beside, 2) & ~beside
    for plane in planes:
        if (plane.pixels & around).sum() > 0.15 * around.sum():
            heights = plane.heights_m(own_m) / noise_m(own_m[:, 2])
            if np.percentile(heights, 90) < 2:
                return False
    depth_m = points_m[..., 2]
    outline_m = cv2.dilate(np.where(mask, depth_m, np.float32(0)), np.ones((7, 7), np.uint8))
    level = depth_m[around] < outline_m[around] + noise_m(outline_m[around])  # False if unknown
    return bool(level.sum() < 0.7 * len(level))
