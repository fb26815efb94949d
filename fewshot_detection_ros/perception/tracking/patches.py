"""What a tracker sees: a box and its surroundings on a fixed grid, whatever the box's size."""

from dataclasses import dataclass

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array

WORKING_SIDE = 640  # larger pictures are shrunk to this
CELLS = 24  # along each side of a patch
CELL = 4  # pixels along each side of a cell
DIRECTIONS = 8
SHADES = 8  # of each of red, green and blue
MARGIN = 2.5  # a patch is wider than its box by this many mean sides

_CELL_OF_PIXEL = np.kron(np.arange(CELLS**2).reshape(CELLS, CELLS), np.ones((CELL, CELL), int))
_SAME = np.eye(DIRECTIONS, dtype=np.float32)
_SPILL = _SAME + (np.roll(_SAME, 1, 0) + np.roll(_SAME, -1, 0)) / 2  # into neighbouring directions


@dataclass(frozen=True, eq=False)
class Patch:
    box_xyxy: Array  # (4,)
    channels: Array  # (DIRECTIONS + 3, CELLS, CELLS) edges and tints, each with a mean of 0
    colours: Array  # (2 CELLS, 2 CELLS) indices below SHADES³

    @classmethod
    def around(cls, image_rgb: Array, box_xyxy: Array) -> "Patch":
        pixels = resampled(image_rgb, box_xyxy, CELLS * CELL, cell_sides(box_xyxy) / CELL)
        half = halved(pixels)
        channels = np.concatenate([_edges(pixels), _tints(halved(half))])
        red, green, blue = (half // (256 // SHADES)).transpose(2, 0, 1).astype(np.intp)
        colours = (red * SHADES + green) * SHADES + blue
        return cls(box_xyxy, channels - channels.mean(axis=(1, 2), keepdims=True), colours)


def working_copy(image_rgb: Array) -> tuple[Array, Array]:
    """The picture at no more than the working size, and the (4,) factors that take boxes to it."""
    height, width = image_rgb.shape[:2]
    scale = min(WORKING_SIDE / max(height, width), 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    return cv2.resize(image_rgb, size), np.tile(np.divide(size, (width, height)), 2)


def halved(pixels: Array) -> Array:
    """Means of 2x2 pixels, for which OpenCV has a path much faster than for other factors."""
    return cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def box_sides(box_xyxy: Array) -> Array:
    """(width, height), but no less than can be tracked."""
    return np.maximum(box_xyxy[2:] - box_xyxy[:2], 8.0)


def cell_sides(box_xyxy: Array) -> Array:
    """(width, height) in pixels of one cell of the patch round a box."""
    sides = box_sides(box_xyxy)
    return (sides + MARGIN * np.sqrt(sides.prod())) / CELLS


def resampled(image_rgb: Array, box_xyxy: Array, side: int, step: Array) -> Array:
    """A square of samples about the box's centre, `step` pixels apart across and down."""
    corner = (box_xyxy[:2] + box_xyxy[2:]) / 2 - 0.5 - step * (side - 1) / 2
    return cv2.warpAffine(
        image_rgb,
        np.column_stack([np.diag(step), corner]),
        (side, side),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


def _edges(pixels_rgb: Array) -> Array:
    """Each cell's histogram of gradient directions, relative to the contrast nearby."""
    grey = cv2.cvtColor(pixels_rgb, cv2.COLOR_RGB2GRAY)
    across, down = cv2.spatialGradient(grey)
    strength, angle = cv2.cartToPolar(across.astype(np.float32), down.astype(np.float32))
    direction = (angle * (DIRECTIONS / np.pi) + 0.5).astype(np.int32) % DIRECTIONS
    bins = direction * CELLS**2 + _CELL_OF_PIXEL
    edges = np.bincount(bins.ravel(), strength.ravel(), DIRECTIONS * CELLS**2).astype(np.float32)
    edges = (_SPILL @ edges.reshape(DIRECTIONS, -1)).reshape(DIRECTIONS, CELLS, CELLS)
    contrast = np.sqrt(cv2.blur((edges**2).sum(axis=0), (3, 3)).clip(0))
    return np.sqrt(edges / (contrast + 10 * CELL**2))


def _tints(cells_rgb: Array) -> Array:
    """Opponent colours of each cell, as logarithms, so that a change of light only adds to them."""
    red, green, blue = np.log(cells_rgb.astype(np.float32) + 20).transpose(2, 0, 1)
    return 0.7 * np.stack([red - green, (red + green) / 2 - blue, (red + green + blue) / 6])
