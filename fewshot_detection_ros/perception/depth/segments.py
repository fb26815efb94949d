"""Finds the segments of a depth map that someone could be showing."""

from dataclasses import dataclass

import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.perception.depth import masks, people
from fewshot_detection_ros.perception.depth.blobs import Blob, find_blobs
from fewshot_detection_ros.perception.depth.foreground import MAX_CRACK_PX, Foreground, free_share
from fewshot_detection_ros.perception.depth.planes import MAX_OBJECT_WIDTH_M, noise_m

MIN_AREA_SHARE = 0.002  # of the picture: 25 pixels square at 640x480. Less is speckle
MAX_OBJECT_SIZE_M = MAX_OBJECT_WIDTH_M, 1.1, MAX_OBJECT_WIDTH_M  # along x, y and z
MIN_FREE_SHARE = 0.65  # of an object's outline, behind which the depth falls away
MIN_FREE_SHARE_IN_HANDS = 0.5  # two hands may cover the rest
MAX_SURFACES = 6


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
    blobs = find_blobs(foreground, max_distance_m + people.MAX_REACH_M)
    body = people.heads_and_torsos(blobs, foreground)

    standing = _standing_surfaces(foreground, body, max_distance_m)
    candidates = [
        blob
        for blob in blobs
        if _has_own_outline(blob, foreground)
        and not any((surface & blob.core).any() for surface in standing)
        and not people.is_body_part(blob, body, foreground)
    ]

    shapes = [(surface, False) for surface in standing]
    for blob in candidates:
        if foreground.is_supported(blob.mask):
            shapes.append((blob.mask, False))
        elif not people.is_arm(blob, candidates, foreground):
            shapes.append((blob.mask, people.is_carried(blob, body, foreground)))
    segments = [
        _segment(mask, foreground, carried)
        for mask, carried in shapes
        if _could_be_shown(mask, foreground)
    ]
    return [segment for segment in segments if segment.distance_m <= max_distance_m]


def _has_own_outline(blob: Blob, foreground: Foreground) -> bool:
    """False for a mere swelling on a larger surface, such as a shoulder."""
    if blob.free_share >= MIN_FREE_SHARE:
        return True
    return blob.free_share >= MIN_FREE_SHARE_IN_HANDS and not foreground.is_supported(blob.mask)


def _standing_surfaces(
    foreground: Foreground, body: list[Blob], max_distance_m: float
) -> list[Array]:
    """Objects that stand alone on a table or floor. They have no limb to lose, so stay whole."""
    labels = foreground.surfaces
    depth_m = foreground.depth_m
    areas = np.bincount(labels[foreground.known & (depth_m <= max_distance_m)], minlength=1)
    surfaces = [labels == n for n in np.flatnonzero(areas >= MIN_AREA_SHARE * labels.size) if n]
    surfaces.sort(key=lambda mask: depth_m[mask].min())
    bodies = np.zeros(labels.shape, bool)
    for part in body:
        bodies |= foreground.surfaces_under(part.core)
    beside_people = masks.dilated(bodies, MAX_CRACK_PX)
    return [
        mask
        for mask in surfaces[:MAX_SURFACES]
        if not (mask & beside_people).any()
        and not any(foreground.edges_reached(mask))
        and np.ptp(foreground.points_m[mask & foreground.known, 1]) < people.MIN_TORSO_HEIGHT_M
        and foreground.is_supported(mask)
        and free_share(mask, depth_m) >= MIN_FREE_SHARE
    ]


def _segment(mask: Array, foreground: Foreground, carried: bool) -> Segment:
    left, top, right, bottom = foreground.edges_reached(mask)
    cut_off = left or top or right
    distance_m = float(np.percentile(foreground.depth_m[mask], 5))
    box_xyxy = masks.bounding_box_xyxy(mask & foreground.known)
    return Segment(box_xyxy, distance_m, cut_off, held=carried and not (cut_off or bottom))


def _could_be_shown(mask: Array, foreground: Foreground) -> bool:
    """False for a speck, a sliver, furniture, or what only peeps in at a corner or the bottom."""
    seen = mask & foreground.known
    if seen.mean() < MIN_AREA_SHARE or masks.eroded(masks.filled(mask)).sum() < 0.15 * mask.sum():
        return False
    left, top, right, bottom = foreground.edges_reached(mask)
    if (left or right) and (top or bottom):
        return False
    if bottom and 2 * mask.any(axis=1).sum() < mask.any(axis=0).sum():
        return False
    if (np.ptp(foreground.points_m[seen], axis=0) > MAX_OBJECT_SIZE_M).any():
        return False
    return _stands_out(seen, foreground)


def _stands_out(mask: Array, foreground: Foreground) -> bool:
    """False for a table's edge, or a bump in a wall."""
    around = masks.outer_ring(mask)
    own_m = foreground.points_m[mask]
    for plane in foreground.planes:
        if (plane.pixels & around).sum() > 0.15 * around.sum():
            heights = plane.heights_m(own_m) / noise_m(own_m[:, 2])
            if np.percentile(heights, 90) < 2:
                return False
    return free_share(mask, foreground.points_m[..., 2]) > 0.3  # here the planes keep their depth
