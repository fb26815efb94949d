"""Tells the blobs that are part of a person from those that a person carries."""

import math

import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.perception.depth.blobs import Blob
from fewshot_detection_ros.perception.depth.foreground import Foreground
from fewshot_detection_ros.perception.depth.masks import components_touching, distances_from

HEAD_RADIUS_RANGE_M = 0.05, 0.15  # from a child's face without its hair, to a hood
MIN_TORSO_RADIUS_M = 0.12  # seen from the front
MIN_TORSO_HEIGHT_M = 0.4
MIN_VISIBLE_HEIGHT_M = 0.3  # of a person who is partly in view
MAX_HAND_OFFSET_M = 0.35  # how far an idle hand may be to one side of the spine
MAX_LEAN_M = 0.12  # how far a face may be in front of the neck, and the neck of the chest
ARM_LENGTH_M = 0.6  # from the shoulder to the wrist
MAX_REACH_M = 0.9  # how far a held object may be from the head or the torso


def heads_and_torsos(blobs: list[Blob], foreground: Foreground) -> list[Blob]:
    head_like = [blob for blob in blobs if _sits_on_shoulders(blob, foreground)]
    # An object in two hands can look like a head on shoulders, but the real head is above it.
    heads = [blob for blob in head_like if not _parts_above(blob, head_like, foreground.camera)]
    return heads + [blob for blob in blobs if blob not in heads and _is_torso(blob, foreground)]


def is_body_part(blob: Blob, body: list[Blob], foreground: Foreground) -> bool:
    """Whether it is a head or torso, hangs or lies against one, or is someone's visible edge."""
    above = _parts_above(blob, body, foreground.camera)
    if blob in body or any(part.depth_m < blob.depth_m + MAX_LEAN_M for part in above):
        return True
    surface = foreground.surfaces_under(blob.core)
    if _height_m(surface, blob.depth_m, foreground.camera) < MIN_VISIBLE_HEIGHT_M:
        return False
    leans_on_desk = bool(above) and blob.limbs.any() and foreground.is_supported(blob.mask)
    return bool(leans_on_desk) or _is_edge_of_person(blob, surface, foreground)


def is_arm(blob: Blob, others: list[Blob], foreground: Foreground) -> bool:
    """Whether the blob is joined to another that is more like an object at the end of the limb."""
    joined = blob.mask | blob.limbs | foreground.surfaces_under(blob.core)
    return any(
        _prominence(other, foreground.camera) > _prominence(blob, foreground.camera)
        and other.depth_m < blob.depth_m + 2 * MAX_LEAN_M
        and (joined & other.mask).any()
        and not foreground.edges_reached(other.mask).bottom  # a lap is thicker than any object
        for other in others
    )


def is_carried(blob: Blob, body: list[Blob], foreground: Foreground) -> bool:
    """Whether it is in a person's reach or, if none is seen, on something that leaves the view."""
    if not body:
        within_reach = np.abs(foreground.depth_m - blob.depth_m) < MAX_REACH_M
        return any(foreground.edges_reached(components_touching(within_reach, blob.core)))
    # With its arm in view, an object may be out to one side, or a little behind the chest.
    margin_m = 2 * MAX_LEAN_M if blob.limbs.any() else -MAX_LEAN_M
    if blob.depth_m > min(part.depth_m for part in body) + margin_m:
        return False
    return any(_distance_m(blob, part, foreground.camera) < MAX_REACH_M for part in body)


def _sits_on_shoulders(blob: Blob, foreground: Foreground) -> bool:
    """Whether it is head-sized, with a neck and something wider below, at about its own depth."""
    if not HEAD_RADIUS_RANGE_M[0] < blob.radius_m < HEAD_RADIUS_RANGE_M[1]:
        return False
    radius_px = blob.radius_m * foreground.camera.fx / blob.depth_m
    rows, columns = np.ogrid[: foreground.camera.height, : foreground.camera.width]
    down = (rows - blob.row) / radius_px
    across = np.abs(columns - blob.column) / radius_px
    behind_m = foreground.depth_m - blob.depth_m

    neck = (down > 1) & (down < 2.5) & (across < 0.5) & foreground.known
    # A chin may jut out and hide the neck. Between two raised arms, the same drop is a gap.
    has_arms = blob.limbs.sum() > blob.mask.sum() / 4
    deepest_neck_m = MAX_LEAN_M if has_arms else 2 * MAX_LEAN_M
    if (behind_m[neck] > deepest_neck_m).sum() > neck.sum() / 2:
        return False
    chest = (down > 2) & (down < 4.5) & (across < 2)
    radii_px = distances_from(behind_m > 2 * MAX_LEAN_M)
    return bool((radii_px[chest] > 1.2 * radius_px).any())


def _is_torso(blob: Blob, foreground: Foreground) -> bool:
    """Whether it is broad and tall and, unlike a carton, has limbs or leaves the view."""
    height_m = _height_m(blob.mask, blob.depth_m, foreground.camera)
    if blob.radius_m < MIN_TORSO_RADIUS_M or height_m < MIN_TORSO_HEIGHT_M:
        return False
    return bool(blob.limbs.any()) or any(foreground.edges_reached(blob.mask))


def _is_edge_of_person(blob: Blob, surface: Array, foreground: Foreground) -> bool:
    """Whether a blob on a tall surface is a lap at the view's bottom or a shoulder at its side."""
    edges = foreground.edges_reached(blob.mask)
    if edges.bottom and not edges.top:
        return True
    is_held_out = np.median(foreground.depth_m[surface]) > blob.depth_m + MAX_LEAN_M
    return (edges.left or edges.right) and not is_held_out


def _prominence(blob: Blob, camera: Camera) -> float:
    """Scores a held object above an elbow: it tends to be thick, free, near and high."""
    down_m = (blob.row - camera.cy) * blob.depth_m / camera.fy
    return blob.radius_m * blob.free_share**2 * math.exp(-(blob.depth_m + down_m) / ARM_LENGTH_M)


def _parts_above(blob: Blob, body: list[Blob], camera: Camera) -> list[Blob]:
    """The heads or torsos that the blob is below, and neither far beside nor far behind."""
    above = []
    for part in body:
        aside_m = abs(blob.column - part.column) * part.depth_m / camera.fx
        below_m = (blob.row - part.row) * part.depth_m / camera.fy
        behind_m = blob.depth_m - part.depth_m
        if below_m > part.radius_m and aside_m < MAX_HAND_OFFSET_M and behind_m < 2 * MAX_LEAN_M:
            above.append(part)
    return above


def _distance_m(blob: Blob, part: Blob, camera: Camera) -> float:
    centres = np.array([(each.column, each.row, each.depth_m) for each in (blob, part)])
    first_m, second_m = camera.points_m(*centres.T)
    return float(np.linalg.norm(first_m - second_m))


def _height_m(mask: Array, depth_m: float, camera: Camera) -> float:
    return float(mask.any(axis=1).sum() * depth_m / camera.fy)
