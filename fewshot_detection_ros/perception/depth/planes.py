"""Finds the tables, floors and walls in a depth map, which nobody can be showing."""

from dataclasses import dataclass

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.depth.masks import borders_touched, dilated, largest_component

MAX_PLANES = 5
RANSAC_TRIALS = 48
RANSAC_POINTS = 600
MIN_PLANE_SHARE = 0.03  # of the picture
MIN_NORMAL_COSINE = 0.8  # between a plane's normal and its pixels' own
MAX_OBJECT_WIDTH_M = 0.7  # anything wider or deeper is furniture


@dataclass(frozen=True, eq=False)
class Plane:
    """The points p for which normal·p + distance_m is 0. The normal faces the camera."""

    normal: Array
    distance_m: float
    pixels: Array  # (height, width) bool

    def heights_m(self, points_m: Array) -> Array:
        """How far (..., 3) points lie on the camera's side."""
        return points_m @ self.normal + self.distance_m


def noise_m(depth_m: Array) -> Array:
    """A depth camera's typical error at this depth. Triangulation's error grows with depth²."""
    return 0.008 + 0.008 * depth_m**2


def background_planes(points_m: Array) -> list[Plane]:
    """The supports and walls among (height, width, 3) points, which are NaN where unknown."""
    normals = _normals(points_m)
    tolerance_m = noise_m(points_m[..., 2])
    lacks_normal = np.isnan(normals[..., 0])
    unassigned = ~lacks_normal
    random = np.random.default_rng(0)  # the same depth map always gives the same planes
    planes = []
    for _ in range(MAX_PLANES):
        candidates = np.flatnonzero(unassigned)
        if len(candidates) < MIN_PLANE_SHARE * unassigned.size:
            break
        sampled = np.unravel_index(random.choice(candidates, RANSAC_POINTS), unassigned.shape)
        normal, distance_m = _fit_plane(points_m[sampled], normals[sampled])
        on_plane = np.abs(points_m @ normal + distance_m) < tolerance_m
        surface = on_plane & unassigned & (normals @ normal > MIN_NORMAL_COSINE)
        unassigned &= ~surface
        if _is_background(surface, points_m, normal):
            # Normals are unknown or bent beside holes and edges. Elsewhere, what merely passes
            # through the plane's extension is kept.
            pixels = on_plane & (dilated(surface, 4) | lacks_normal)
            planes.append(Plane(normal, distance_m, pixels))
    return planes


def _normals(points_m: Array) -> Array:
    """Unit normals that face the camera, from neighbours two pixels to each side."""
    padded = cv2.copyMakeBorder(points_m, 2, 2, 2, 2, cv2.BORDER_REPLICATE)
    normals = np.cross(padded[4:, 2:-2] - padded[:-4, 2:-2], padded[2:-2, 4:] - padded[2:-2, :-4])
    lengths = np.sqrt(np.einsum("ijk,ijk->ij", normals, normals))
    return normals / np.maximum(lengths, 1e-12)[..., None]


def _fit_plane(points_m: Array, normals: Array) -> tuple[Array, float]:
    """The plane that most of these random points lie on: RANSAC, then least squares."""
    tolerance_m = noise_m(points_m[:, 2])

    def agreeing(normal: Array, through_m: Array) -> Array:
        heights_m = normal @ points_m.T - (normal * through_m).sum(-1, keepdims=True)
        return (np.abs(heights_m) < tolerance_m) & (normal @ normals.T > MIN_NORMAL_COSINE)

    votes = agreeing(normals[:RANSAC_TRIALS], points_m[:RANSAC_TRIALS])
    best = votes.sum(axis=1).argmax()
    inliers = votes[best]
    normal = normals[best]
    centre_m = points_m[best]
    for _ in range(3):
        if inliers.sum() < 3:
            break
        weights = tolerance_m[inliers] ** -2
        centre_m = np.average(points_m[inliers], axis=0, weights=weights)
        spread = points_m[inliers] - centre_m
        normal = np.linalg.eigh((spread.T * weights) @ spread)[1][:, 0]
        normal = -normal if normal @ centre_m > 0 else normal
        inliers = agreeing(normal, centre_m)
    return normal, float(-normal @ centre_m)


def _is_background(surface: Array, points_m: Array, normal: Array) -> bool:
    """Tells furniture from a card or book, which is small, and faces us or is wholly in view."""
    if surface.mean() < MIN_PLANE_SHARE:
        return False
    largest = largest_component(surface, gap=6)
    if largest.mean() < MIN_PLANE_SHARE:
        return False
    low_m, high_m = np.percentile(points_m[largest][::4], (1, 99), axis=0)
    across_m, _, ahead_m = high_m - low_m  # a standing person is tall and flat, but no wall
    if max(across_m, ahead_m) > MAX_OBJECT_WIDTH_M:
        return True
    edges = borders_touched(dilated(largest, 3))
    if abs(normal[1]) > 0.65:  # a table or floor
        return edges >= 1
    if abs(normal[2]) < 0.75:  # a side wall, unlike a chest that is turned aside
        return edges >= 2
    return edges >= 3 and bool(largest.any(axis=0).mean() > 0.5)
