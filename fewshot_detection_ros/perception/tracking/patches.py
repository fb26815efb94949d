"""What trackers compare: a box and its surroundings on a fixed grid, whatever the box's size."""

from dataclasses import dataclass

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array, centres, scaled_size

WORKING_SIDE_PX = 640  # larger pictures are shrunk to this
CELLS = 24  # along each side of a patch
CELL_PX = 4  # along each side of a cell
ORIENTATIONS = 8  # bins of a gradient histogram
COLOUR_LEVELS = 8  # of each of red, green and blue
CONTEXT_SIDES = 2.5  # a patch is wider than its box by this many mean sides

TEMPLATE_SIDE = 20  # samples along the box
TEMPLATE_MARGIN = 10  # samples beyond each of its edges, which are searched
MIN_TEMPLATE_CORRELATION = 0.7

_CELL_OF_PIXEL = np.arange(CELLS**2).reshape(CELLS, CELLS).repeat(CELL_PX, 0).repeat(CELL_PX, 1)
# Each orientation's bin spills into its two neighbours.
_OWN_BIN = np.eye(ORIENTATIONS, dtype=np.float32)
_BIN_SMOOTHING = _OWN_BIN + (np.roll(_OWN_BIN, 1, 0) + np.roll(_OWN_BIN, -1, 0)) / 2


@dataclass(frozen=True, eq=False)
class Patch:
    box_xyxy: Array  # (4,)
    channels: Array  # (ORIENTATIONS + 3, CELLS, CELLS) gradients and colours, each of mean 0
    colours: Array  # (2 CELLS, 2 CELLS) colour bins, below COLOUR_LEVELS³

    @classmethod
    def around(cls, image_rgb: Array, box_xyxy: Array) -> "Patch":
        pixels = resampled(image_rgb, box_xyxy, CELLS * CELL_PX, cell_sides(box_xyxy) / CELL_PX)
        half = halved(pixels)
        channels = np.concatenate([_gradient_histograms(pixels), _opponent_colours(halved(half))])
        red, green, blue = (half // (256 // COLOUR_LEVELS)).transpose(2, 0, 1).astype(np.intp)
        colours = (red * COLOUR_LEVELS + green) * COLOUR_LEVELS + blue
        return cls(box_xyxy, channels - channels.mean(axis=(1, 2), keepdims=True), colours)


def working_copy(image_rgb: Array) -> tuple[Array, Array]:
    """The picture at no more than the working size, and the (4,) factors that take boxes to it."""
    size = scaled_size(image_rgb.shape, min(WORKING_SIDE_PX / max(image_rgb.shape[:2]), 1))
    return cv2.resize(image_rgb, size), np.tile(np.divide(size, image_rgb.shape[1::-1]), 2)


def halved(pixels: Array) -> Array:
    """Averages 2x2 pixels, for which OpenCV has a path much faster than for other factors."""
    return cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def box_sides(box_xyxy: Array) -> Array:
    """A box's (width, height), raised to the smallest that can be tracked."""
    return np.maximum(box_xyxy[2:] - box_xyxy[:2], 8.0)


def cell_sides(box_xyxy: Array) -> Array:
    """(width, height) in pixels of one cell of the patch round a box."""
    sides = box_sides(box_xyxy)
    return (sides + CONTEXT_SIDES * np.sqrt(sides.prod())) / CELLS


def resampled(image_rgb: Array, box_xyxy: Array, side: int, step: Array) -> Array:
    """A square of samples about the box's centre, `step` pixels apart across and down."""
    corner = centres(box_xyxy) - 0.5 - step * (side - 1) / 2
    return cv2.warpAffine(
        image_rgb,
        np.column_stack([np.diag(step), corner]),
        (side, side),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


def _gradient_histograms(pixels_rgb: Array) -> Array:
    """Each cell's histogram of gradient directions, relative to the contrast nearby."""
    grey = cv2.cvtColor(pixels_rgb, cv2.COLOR_RGB2GRAY)
    across, down = cv2.spatialGradient(grey)
    strength, angle = cv2.cartToPolar(across.astype(np.float32), down.astype(np.float32))
    orientation = (angle * (ORIENTATIONS / np.pi) + 0.5).astype(np.int32) % ORIENTATIONS
    bins = orientation * CELLS**2 + _CELL_OF_PIXEL
    edges = np.bincount(bins.ravel(), strength.ravel(), ORIENTATIONS * CELLS**2).astype(np.float32)
    edges = (_BIN_SMOOTHING @ edges.reshape(ORIENTATIONS, -1)).reshape(ORIENTATIONS, CELLS, CELLS)
    contrast = np.sqrt(cv2.blur((edges**2).sum(axis=0), (3, 3)).clip(0))
    return np.sqrt(edges / (contrast + 10 * CELL_PX**2))


def _opponent_colours(cells_rgb: Array) -> Array:
    """Opponent colours of each cell, as logarithms, so that a change of light only adds to them."""
    red, green, blue = np.log(cells_rgb.astype(np.float32) + 20).transpose(2, 0, 1)
    return 0.7 * np.stack([red - green, (red + green) / 2 - blue, (red + green + blue) / 6])


class Template:
    """A box's own pixels, found again by template matching.

    It is never updated, so it cannot drift, and it is lost once the object turns.
    """

    def __init__(self, image_rgb: Array, box_xyxy: Array) -> None:
        self._samples = _grey_samples(image_rgb, box_xyxy, 0)

    def find(self, image_rgb: Array, near_xyxy: Array) -> Array | None:
        """Finds the box up to half its size from `near_xyxy`, unless it is too plain to match."""
        if self._samples.std() < 2:
            return None
        around = _grey_samples(image_rgb, near_xyxy, TEMPLATE_MARGIN)
        correlations = cv2.matchTemplate(around, self._samples, cv2.TM_CCOEFF_NORMED)
        _, best, _, place = cv2.minMaxLoc(correlations)
        shift = np.subtract(place, TEMPLATE_MARGIN) * box_sides(near_xyxy) / TEMPLATE_SIDE
        return near_xyxy + np.tile(shift, 2) if best > MIN_TEMPLATE_CORRELATION else None


def _grey_samples(image_rgb: Array, box_xyxy: Array, margin: int) -> Array:
    """Samples a box and a margin, twice as finely as needed and then halved, against aliasing."""
    side = 2 * (TEMPLATE_SIDE + 2 * margin)
    step = box_sides(box_xyxy) / TEMPLATE_SIDE / 2
    return cv2.cvtColor(halved(resampled(image_rgb, box_xyxy, side, step)), cv2.COLOR_RGB2GRAY)
