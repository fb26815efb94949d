"""Blobs: the thick parts of the foreground, such as a head, a torso or an object in a hand.

They are the prominent peaks of a distance transform, as a palm is found in hand tracking.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.depth import masks
from fewshot_detection_ros.perception.depth.foreground import Foreground, free_share

BLOB_DEPTH_M = 0.07  # what lies further than this behind a point is in another blob
SWEEP_STEP_M = 0.03  # beyond a metre it grows with the depth, as noise does
MIN_EDGE_DROP_M = 0.03  # less than this, just outside an outline, is a slope and not an edge
MAX_NECK_SHARE = 0.8  # of a blob's own width: anything thicker is joined to it by less
MIN_RADIUS_PX = 2.5
MIN_LIMB_M = 0.2  # what reaches further than this from a blob is a limb, and not a part of it
MAX_BLOBS = 10


@dataclass(frozen=True, eq=False)
class Blob:
    mask: Array  # (height, width) bool, as are `core` and `limbs`
    core: Array  # where the centre of a disc nearly as wide as the blob can lie
    limbs: Array  # the start of whatever is joined to it
    row: float  # the core's centre
    column: float
    depth_m: float  # the core's median
    radius_m: float  # of the largest disc that fits
    free_share: float  # the share of its outline behind which the depth falls away


def find_blobs(foreground: Foreground, max_distance_m: float) -> list[Blob]:
    """Finds the nearest few blobs, nearest first.

    A plane sweeps away from the camera. Each blob is outlined when the plane is just behind it,
    and so before the body that it stands in front of has come into the silhouette.
    """
    depth_m = foreground.depth_m
    blobs: list[Blob] = []
    taken = np.zeros(depth_m.shape, bool)
    front_m = float(depth_m.min())
    while front_m <= max_distance_m and len(blobs) < MAX_BLOBS:
        step_m = SWEEP_STEP_M * max(front_m, 1.0)
        silhouette = depth_m < front_m + step_m + BLOB_DEPTH_M
        radii_px = masks.distances_from(~silhouette).clip(max=max(depth_m.shape))
        layer = (depth_m >= front_m - step_m) & (depth_m < front_m + step_m)
        for core in _cores(radii_px, layer & ~taken):
            radius_px = float(radii_px[core].max())
            seen = core & (depth_m > front_m - step_m - BLOB_DEPTH_M)
            blobs.append(_blob(seen, radius_px, silhouette, foreground))
            taken |= blobs[-1].mask
        front_m = float(depth_m.min(where=depth_m >= front_m + step_m, initial=np.inf))
    return blobs


def _cores(radii_px: Array, searched: Array) -> Iterator[Array]:
    """Yields the top of each peak that a neck separates from every higher one."""
    is_local_maximum = radii_px >= cv2.dilate(radii_px, masks.KERNEL_3X3)
    peaks = searched & is_local_maximum & (radii_px >= MIN_RADIUS_PX)
    while peaks.any():
        peak = np.unravel_index(np.argmax(radii_px * peaks), radii_px.shape)
        labels = masks.label_components(radii_px >= MAX_NECK_SHARE * radii_px[peak])
        top = labels == labels[peak]
        if radii_px[top].max() == radii_px[peak]:
            yield top
        peaks &= ~top


def _blob(core: Array, radius_px: float, silhouette: Array, foreground: Foreground) -> Blob:
    """Grows a core into all that its discs cover, with corners and handles but without limbs."""
    depth_m = float(np.median(foreground.depth_m[core]))
    pixel_m = depth_m / foreground.camera.fx
    not_in_front = foreground.depth_m > depth_m - 2 * BLOB_DEPTH_M
    at_depth = masks.components_touching(silhouette & not_in_front, core)
    from_core = masks.distances_from(core)
    discs = at_depth & (from_core <= radius_px)

    limb_ends = (from_core > radius_px + MIN_LIMB_M / pixel_m) | foreground.rims.any(axis=0)
    limb_ends |= masks.dilated(foreground.surfaces_under(at_depth) & ~at_depth)
    limbs = masks.components_touching(at_depth & ~discs, limb_ends)
    row, column = np.mean(np.nonzero(core), axis=1)
    mask = at_depth & ~limbs
    free = free_share(mask, foreground.depth_m, MIN_EDGE_DROP_M)
    return Blob(mask, core, limbs, row, column, depth_m, radius_px * pixel_m, free)
