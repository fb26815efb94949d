"""Which bulks are a person's own, and which are carried by one."""

import math

import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.perception.depth.bulks import Bulk
from fewshot_detection_ros.perception.depth.foreground import Foreground
from fewshot_detection_ros.perception.depth.masks import distances_from, parts_meeting

HEAD_RADIUS_M = 0.05, 0.15  # from a child's face without its hair, to a hood
TORSO_RADIUS_M = 0.12  # at least, seen from the front
TORSO_HEIGHT_M = 0.4  # at least
BUST_M = 0.3  # the least height of a person who is partly in view
SIDE_M = 0.35  # how far an idle hand may be to one side of the spine
LEAN_M = 0.12  # how far a face may be in front of the neck, and the neck of the chest
ARM_M = 0.6  # from the shoulder to the wrist
REACH_M = 0.9  # how far a held object may be from the head or the torso


def heads_and_torsos(bulks: list[Bulk], foreground: Foreground) -> list[Bulk]:
    necked = [bulk for bulk in bulks if _sits_on_shoulders(bulk, foreground)]
    # An object in two hands can look like a head on shoulders, but the real head is above it.
    heads = [
        bulk
        for bulk in necked
        if not any(_is_under(bulk, other, foreground.camera) for other in necked)
    ]
    return heads + [bulk for bulk in bulks if bulk not in heads and _is_torso(bulk, foreground)]


def is_body_part(bulk: Bulk, body: list[Bulk], foreground: Foreground) -> bool:
    """A head or torso, what hangs or lies against one, or the edge of someone out of view."""
    above = [part for part in body if _is_under(bulk, part, foreground.camera)]
    if bulk in body or any(part.depth_m < bulk.depth_m + LEAN_M for part in above):
        return True
    surface = foreground.surfaces_under(bulk.core)
    if _height_m(surface, bulk.depth_m, foreground.camera) < BUST_M:
        return False
    leans_on_desk = bool(above) and bulk.limbs.any() and foreground.is_supported(bulk.mask)
    return bool(leans_on_desk) or _is_edge_of_person(bulk, surface, foreground)


def is_arm(bulk: Bulk, others: list[Bulk], foreground: Foreground) -> bool:
    """Whether the bulk is joined to another that is more like an object at the end of the limb."""
    joined = bulk.mask | bulk.limbs | foreground.surfaces_under(bulk.core)
    return any(
        _prominence(other, foreground.camera) > _prominence(bulk, foreground.camera)
        and other.depth_m < bulk.depth_m + 2 * LEAN_M
        and (joined & other.mask).any()
        and not foreground.edges_reached(other.mask).bottom  # a lap is thicker than any object
        for other in others
    )


def is_carried(bulk: Bulk, body: list[Bulk], foreground: Foreground) -> bool:
    """Within the nearest person's reach or, if none is seen, on something that leaves the view."""
    if not body:
        within_reach = np.abs(foreground.depth_m - bulk.depth_m) < REACH_M
        return any(foreground.edges_reached(parts_meeting(within_reach, bulk.core)))
    # With its arm in view, an object may be out to one side, or a little behind the chest.
    margin_m = 2 * LEAN_M if bulk.limbs.any() else -LEAN_M
    if bulk.depth_m > min(part.depth_m for part in body) + margin_m:
        return False
    return any(_distance_m(bulk, part, foreground.camera) < REACH_M for part in body)


def _sits_on_shoulders(bulk: Bulk, foreground: Foreground) -> bool:
    """Head-sized, with a neck and then something wider below it, at about its own depth."""
    if not HEAD_RADIUS_M[0] < bulk.radius_m < HEAD_RADIUS_M[1]:
        return False
    radius = bulk.radius_m * foreground.camera.fx / bulk.depth_m
    rows, columns = np.ogrid[: foreground.camera.height, : foreground.camera.width]
    down = (rows - bulk.row) / radius
    across = np.abs(columns - bulk.column) / radius
    behind_m = foreground.depth_m - bulk.depth_m

    neck = (down > 1) & (down < 2.5) & (across < 0.5) & foreground.known
    # A chin may jut out and hide the neck. Between two raised arms, the same drop is a gap.
    has_arms = bulk.limbs.sum() > bulk.mask.sum() / 4
    deepest_neck_m = LEAN_M if has_arms else 2 * LEAN_M
    if (behind_m[neck] > deepest_neck_m).sum() > neck.sum() / 2:
        return False
    chest = (down > 2) & (down < 4.5) & (across < 2)
    insets = distances_from(behind_m > 2 * LEAN_M)
    return bool((insets[chest] > 1.2 * radius).any())


def _is_torso(bulk: Bulk, foreground: Foreground) -> bool:
    """Broad and tall, and with limbs or else leaving the view, unlike a carton."""
    height_m = _height_m(bulk.mask, bulk.depth_m, foreground.camera)
    if bulk.radius_m < TORSO_RADIUS_M or height_m < TORSO_HEIGHT_M:
        return False
    return bool(bulk.limbs.any()) or any(foreground.edges_reached(bulk.mask))


def _is_edge_of_person(bulk: Bulk, surface: Array, foreground: Foreground) -> bool:
    """On a tall surface: a lap at the bottom of the view, or a shoulder at its side."""
    edges = foreground.edges_reached(bulk.mask)
    if edges.bottom and not edges.top:
        return True
    is_held_out = np.median(foreground.depth_m[surface]) > bulk.depth_m + LEAN_M
    return (edges.left or edges.right) and not is_held_out


def _prominence(bulk: Bulk, camera: Camera) -> float:
    """Beside an elbow, a held object tends to be thick, free on most sides, near and high."""
    down_m = (bulk.row - camera.cy) * bulk.depth_m / camera.fy
    return bulk.radius_m * bulk.free_share**2 * math.exp(-(bulk.depth_m + down_m) / ARM_M)


def _is_under(bulk: Bulk, part: Bulk, camera: Camera) -> bool:
    """Below a head or a torso's middle, and neither far to one side of it nor far behind."""
    aside_m = abs(bulk.column - part.column) * part.depth_m / camera.fx
    below_m = (bulk.row - part.row) * part.depth_m / camera.fy
    behind_m = bulk.depth_m - part.depth_m
    return below_m > part.radius_m and aside_m < SIDE_M and behind_m < 2 * LEAN_M


def _distance_m(bulk: Bulk, part: Bulk, camera: Camera) -> float:
    centres = np.array([(each.column, each.row, each.depth_m) for each in (bulk, part)])
    first_m, second_m = camera.points_m(*centres.T)
    return float(np.linalg.norm(first_m - second_m))


def _height_m(mask: Array, depth_m: float, camera: Camera) -> float:
    return float(mask.any(axis=1).sum() * depth_m / camera.fy)
