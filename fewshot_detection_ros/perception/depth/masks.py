"""Shapes, as (height, width) arrays of bool."""

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array

NEIGHBOURS = np.ones((3, 3), np.uint8)


def grown(mask: Array, pixels: int = 1) -> Array:
    return cv2.dilate(mask.astype(np.uint8), NEIGHBOURS, iterations=pixels) > 0


def shrunk(mask: Array) -> Array:
    return ~grown(~mask)


def solid(mask: Array) -> Array:
    """The mask with its cracks and holes filled."""
    closed = shrunk(grown(mask)).astype(np.uint8)
    outlines, _ = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(closed, outlines, -1, (1,), cv2.FILLED) > 0


def ring(mask: Array) -> Array:
    """A band round the mask, clear of the mixed pixels at its very edge."""
    beside = grown(solid(mask))
    return grown(beside, 2) & ~beside


def parts(mask: Array) -> Array:
    """Each pixel's part, numbered from 1, and 0 outside. A corner does not join two parts."""
    # The algorithm is named because the default one crashes in OpenCV 4.5.5.
    return cv2.connectedComponentsWithAlgorithm(mask.astype(np.uint8), 4, cv2.CV_32S, cv2.CCL_WU)[1]


def largest_part(mask: Array, gap: int) -> Array:
    """Of a mask that is not empty. Pieces up to `gap` pixels apart are one part."""
    numbers = parts(grown(mask, gap // 2))
    return mask & (numbers == np.bincount(numbers[mask]).argmax())


def distances_from(mask: Array) -> Array:
    """Each pixel's distance from the nearest of the mask's."""
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3)


def borders_touched(mask: Array) -> int:
    """How many of the picture's four edges a mask reaches, give or take a few pixels."""
    rim = max(max(mask.shape) // 32, 1)
    return sum(bool(edge.any()) for edge in (mask[:rim], mask[-rim:], mask.T[:rim], mask.T[-rim:]))


def bounding_box_xyxy(mask: Array) -> Array:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.array([x, y, x + width, y + height])


def parts_meeting(mask: Array, seeds: Array) -> Array:
    """The parts of a mask that hold one of the seeds."""
    numbers = parts(mask)
    met = np.zeros(numbers.max() + 1, bool)
    met[numbers[seeds & mask]] = True
    return met[numbers]
