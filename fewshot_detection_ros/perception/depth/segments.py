"""The segments of a depth map that someone could be showing."""

from dataclasses import dataclass

import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.perception.depth.bulks import Bulk, find_bulks
from fewshot_detection_ros.perception.depth.foreground import CRACK, Foreground, free_share
from fewshot_detection_ros.perception.depth.masks import (
    bounding_box_xyxy,
    grown,
    ring,
    shrunk,
    solid,
)
from fewshot_detection_ros.perception.depth.people import (
    REACH_M,
    TORSO_HEIGHT_M,
    heads_and_torsos,
    is_arm,
    is_body_part,
    is_carried,
)
from fewshot_detection_ros.perception.depth.planes import WIDEST_OBJECT_M, noise_m

LEAST_SHARE = 0.002  # of the picture: 25 pixels square at 640x480. Anything smaller is speckle
LARGEST_OBJECT_M = WIDEST_OBJECT_M, 1.1, WIDEST_OBJECT_M  # across, down and ahead
LEAST_FREE = 0.65  # of an object's outline has the depth fall away behind it
LEAST_FREE_IN_HANDS = 0.5  # two hands may cover the rest
MOST_SURFACES = 6


@dataclass(frozen=True, eq=False)
class Segment:
    box_xyxy: Array  # (4,) in the depth map's pixels
    distance_m: float  # the depth of its front
    cut_off: bool  # by the picture's left, right or top edge
    held: bool  # in the air, at the end of a limb or within a person's reach


def find_segments(depth_m: Array, camera: Camera, max_distance_m: float) -> list[Segment]:
    """The nearest few objects in a small depth map, which is NaN where unknown."""
    foreground = Foreground.of(depth_m, camera)
    # The person may be further off than what they hold.
    bulks = find_bulks(foreground, max_distance_m + REACH_M)
    body = heads_and_torsos(bulks, foreground)

    standing = _standing_surfaces(foreground, body, max_distance_m)
    candidates = [
        bulk
        for bulk in bulks
        if _has_own_outline(bulk, foreground)
        and not any((surface & bulk.core).any() for surface in standing)
        and not is_body_part(bulk, body, foreground)
    ]

    shapes = [(surface, False) for surface in standing]
    for bulk in candidates:
        if foreground.is_supported(bulk.mask):
            shapes.append((bulk.mask, False))
        elif not is_arm(bulk, candidates, foreground):
            shapes.append((bulk.mask, is_carried(bulk, body, foreground)))
    segments = [
        _segment(mask, foreground, carried)
        for mask, carried in shapes
        if _could_be_shown(mask, foreground)
    ]
    return [segment for segment in segments if segment.distance_m <= max_distance_m]


def _has_own_outline(bulk: Bulk, foreground: Foreground) -> bool:
    """Not a swelling on some larger surface, as a shoulder is."""
    if bulk.free_share >= LEAST_FREE:
        return True
    return bulk.free_share >= LEAST_FREE_IN_HANDS and not foreground.is_supported(bulk.mask)


def _standing_surfaces(
    foreground: Foreground, body: list[Bulk], max_distance_m: float
) -> list[Array]:
    """Objects that stand alone on a table or floor. They have no limb to lose, so stay whole."""
    numbers = foreground.surfaces
    depth_m = foreground.depth_m
    areas = np.bincount(numbers[foreground.known & (depth_m <= max_distance_m)], minlength=1)
    masks = [numbers == n for n in np.flatnonzero(areas >= LEAST_SHARE * numbers.size) if n]
    masks.sort(key=lambda mask: depth_m[mask].min())
    people = np.zeros(numbers.shape, bool)
    for part in body:
        people |= foreground.surfaces_under(part.core)
    beside_people = grown(people, CRACK)
    return [
        mask
        for mask in masks[:MOST_SURFACES]
        if not (mask & beside_people).any()
        and not any(foreground.edges_reached(mask))
        and np.ptp(foreground.points_m[mask & foreground.known, 1]) < TORSO_HEIGHT_M
        and foreground.is_supported(mask)
        and free_share(mask, depth_m) >= LEAST_FREE
    ]


def _segment(mask: Array, foreground: Foreground, carried: bool) -> Segment:
    left, top, right, bottom = foreground.edges_reached(mask)
    cut_off = left or top or right
    distance_m = float(np.percentile(foreground.depth_m[mask], 5))
    return Segment(
        bounding_box_xyxy(mask & foreground.known),
        distance_m,
        cut_off,
        carried and not (cut_off or bottom),
    )


def _could_be_shown(mask: Array, foreground: Foreground) -> bool:
    """Not a speck, a sliver, furniture, or what only peeps in at a corner or the bottom."""
    seen = mask & foreground.known
    if seen.mean() < LEAST_SHARE or shrunk(solid(mask)).sum() < 0.15 * mask.sum():
        return False
    left, top, right, bottom = foreground.edges_reached(mask)
    if (left or right) and (top or bottom):
        return False
    if bottom and 2 * mask.any(axis=1).sum() < mask.any(axis=0).sum():
        return False
    if (np.ptp(foreground.points_m[seen], axis=0) > LARGEST_OBJECT_M).any():
        return False
    return _stands_out(seen, foreground)


def _stands_out(mask: Array, foreground: Foreground) -> bool:
    """Not a table's edge, or a bump in a wall."""
    around = ring(mask)
    own_m = foreground.points_m[mask]
    for plane in foreground.planes:
        if (plane.pixels & around).sum() > 0.15 * around.sum():
            heights = plane.heights_m(own_m) / noise_m(own_m[:, 2])
            if np.percentile(heights, 90) < 2:
                return False
    return free_share(mask, foreground.points_m[..., 2]) > 0.3  # here the planes count as level
