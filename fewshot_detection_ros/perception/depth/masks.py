"""Morphology and connected components for binary masks: (height, width) arrays of bool."""

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array

KERNEL_3X3 = np.ones((3, 3), np.uint8)


def dilated(mask: Array, pixels: int = 1) -> Array:
    return cv2.dilate(mask.astype(np.uint8), KERNEL_3X3, iterations=pixels) > 0


def eroded(mask: Array) -> Array:
    return ~dilated(~mask)


def filled(mask: Array) -> Array:
    """The mask with its cracks and holes filled."""
    closed = eroded(dilated(mask)).astype(np.uint8)
    outlines, _ = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(closed, outlines, -1, (1,), cv2.FILLED) > 0


def outer_ring(mask: Array) -> Array:
    """A band round the mask, clear of the mixed pixels at its very edge."""
    beside = dilated(filled(mask))
    return dilated(beside, 2) & ~beside


def label_components(mask: Array) -> Array:
    """Numbers the 4-connected components from 1. Pixels outside the mask get 0."""
    # The algorithm is named because the default one crashes in OpenCV 4.5.5.
    return cv2.connectedComponentsWithAlgorithm(mask.astype(np.uint8), 4, cv2.CV_32S, cv2.CCL_WU)[1]


def largest_component(mask: Array, gap: int) -> Array:
    """The largest component of a non-empty mask, bridging gaps of up to `gap` pixels."""
    labels = label_components(dilated(mask, gap // 2))
    return mask & (labels == np.bincount(labels[mask]).argmax())


def distances_from(mask: Array) -> Array:
    """The distance transform: each pixel's distance to the nearest pixel of the mask."""
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3)


def borders_touched(mask: Array) -> int:
    """How many of the picture's four edges a mask reaches, give or take a few pixels."""
    rim = max(max(mask.shape) // 32, 1)
    return sum(bool(edge.any()) for edge in (mask[:rim], mask[-rim:], mask.T[:rim], mask.T[-rim:]))


def bounding_box_xyxy(mask: Array) -> Array:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.array([x, y, x + width, y + height])


def labels_touching(labels: Array, seeds: Array) -> Array:
    """A mask of the labelled components that hold a seed pixel. Label 0 is the background."""
    is_touched = np.zeros(labels.max() + 1, bool)
    is_touched[labels[seeds]] = True
    is_touched[0] = False
    return is_touched[labels]


def components_touching(mask: Array, seeds: Array) -> Array:
    return labels_touching(label_components(mask), seeds)
