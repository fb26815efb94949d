"""The thick parts of the foreground: a head, a torso, or an object at the end of an arm.

They are the prominent peaks of a distance transform, as a palm is found in hand tracking.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.depth.foreground import Foreground, free_share
from fewshot_detection_ros.perception.depth.masks import (
    NEIGHBOURS,
    distances_from,
    grown,
    parts,
    parts_meeting,
)

RELIEF_M = 0.07  # what lies further than this behind a point is not part of the same bulk
SWEEP_M = 0.03  # a step of the sweep. Beyond a metre it grows with the depth, as noise does
DROP_M = 0.03  # less than this, just outside an outline, is a slope and not an edge
NECK = 0.8  # a bulk is joined to anything thicker by less than this share of its own width
LEAST_RADIUS = 2.5  # pixels
LIMB_M = 0.2  # what reaches further than this from a bulk is a limb, and not a part of it
MOST_BULKS = 10


@dataclass(frozen=True, eq=False)
class Bulk:
    mask: Array
    core: Array  # where the centre of a disc nearly as wide as the bulk can lie
    limbs: Array  # the start of whatever is joined to it
    row: float  # the core's centre
    column: float
    depth_m: float  # the core's median
    radius_m: float  # of the largest disc that fits
    free_share: float  # of its outline, where the depth falls away


def find_bulks(foreground: Foreground, max_distance_m: float) -> list[Bulk]:
    """The nearest few, nearest first.

    A plane sweeps away from the camera. Each bulk is outlined when the plane is just behind it,
    and so before the body that it stands in front of has come into the silhouette.
    """
    depth_m = foreground.depth_m
    bulks: list[Bulk] = []
    taken = np.zeros(depth_m.shape, bool)
    front_m = float(depth_m.min())
    while front_m <= max_distance_m and len(bulks) < MOST_BULKS:
        step_m = SWEEP_M * max(front_m, 1.0)
        silhouette = depth_m < front_m + step_m + RELIEF_M
        insets = distances_from(~silhouette).clip(max=max(depth_m.shape))
        layer = (depth_m >= front_m - step_m) & (depth_m < front_m + step_m)
        for core in _cores(insets, layer & ~taken):
            radius = float(insets[core].max())
            seen = core & (depth_m > front_m - step_m - RELIEF_M)
            bulks.append(_bulk(seen, radius, silhouette, foreground))
            taken |= bulks[-1].mask
        front_m = float(depth_m.min(where=depth_m >= front_m + step_m, initial=np.inf))
    return bulks


def _cores(insets: Array, searched: Array) -> Iterator[Array]:
    """The top of each peak that a neck parts from every higher one."""
    peaks = searched & (insets >= cv2.dilate(insets, NEIGHBOURS)) & (insets >= LEAST_RADIUS)
    while peaks.any():
        peak = np.unravel_index(np.argmax(insets * peaks), insets.shape)
        numbers = parts(insets >= NECK * insets[peak])
        top = numbers == numbers[peak]
        if insets[top].max() == insets[peak]:
            yield top
        peaks &= ~top


def _bulk(core: Array, radius: float, silhouette: Array, foreground: Foreground) -> Bulk:
    """All that the core's discs cover, with its corners and handles but without its limbs."""
    depth_m = float(np.median(foreground.depth_m[core]))
    pixel_m = depth_m / foreground.camera.fx
    level = parts_meeting(silhouette & (foreground.depth_m > depth_m - 2 * RELIEF_M), core)
    from_core = distances_from(core)
    discs = level & (from_core <= radius)

    leads_on = (from_core > radius + LIMB_M / pixel_m) | foreground.rims.any(axis=0)
    leads_on |= grown(foreground.surfaces_under(level) & ~level)
    limbs = parts_meeting(level & ~discs, leads_on)
    row, column = np.mean(np.nonzero(core), axis=1)
    mask = level & ~limbs
    free = free_share(mask, foreground.depth_m, DROP_M)
    return Bulk(mask, core, limbs, row, column, depth_m, radius * pixel_m, free)
