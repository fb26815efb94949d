"""A correlation filter that finds one box again in the next picture, in under a millisecond.

With X the spectra of the taught patch's channels, Y that of a sharp peak and Z those of a new
patch, ridge regression over every shift of the patch answers with

    F⁻¹( Y · Σ conj(X) Z / (Σ |X|² + λ) )

whose peak lies where the object has moved to. Both sums are running means over recent frames.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from fewshot_detection_ros.boxes import Array

WORKING_SIDE = 640  # larger pictures are shrunk to this
CELLS = 24  # along each side of a patch
CELL = 4  # pixels along each side of a cell
DIRECTIONS = 8
MARGIN = 1.5  # a patch is wider than its box by this many mean sides
LEARNING_RATE = 0.06
RIDGE = 0.1  # λ, as a share of the mean power

_OFFSETS = np.arange(CELLS, dtype=np.float32) - (CELLS - 1) / 2
_SHIFTS = np.fft.fftfreq(CELLS, 1 / CELLS)
_PEAK = np.fft.rfft2(np.exp(-(_SHIFTS[:, None] ** 2 + _SHIFTS**2) / 2)).real.astype(np.float32)
_TAPER = np.cos(np.pi * _OFFSETS / CELLS) ** 0.5
_SEARCH_WINDOW = np.outer(_TAPER, _TAPER)
_CELL_OF_PIXEL = np.kron(np.arange(CELLS**2).reshape(CELLS, CELLS), np.ones((CELL, CELL), int))


@dataclass(frozen=True, eq=False)
class Match:
    box_xyxy: Array  # (4,)
    likeness: float  # the correlation of what is in the box with the object: 1 is the same
    channels: Array  # the patch round the box


class CorrelationFilter:
    """One object's appearance."""

    def __init__(self, image_rgb: Array, box_xyxy: Array) -> None:
        sides, patch = _sides(box_xyxy), _patch_sides(box_xyxy)
        across, down = (
            np.abs(_OFFSETS) / (CELLS / 2 * sides / patch)[:, None]
        )  # 1 at the box's edge
        # Learning little beyond the box keeps the filter from holding on to a still background.
        self._window = np.outer(_fade(down, 1.8), _fade(across, 1.8))
        self._inside = np.outer(_fade(down, 1.1), _fade(across, 1.1))
        self._appearance = _channels(image_rgb, box_xyxy)
        self._spectra = np.fft.rfft2(self._appearance * self._window)
        self._power = _power(self._spectra)

    def find(self, image_rgb: Array, near_xyxy: Array) -> Match:
        """The best box of the same size, up to about its own width from `near_xyxy`."""
        spectra = np.fft.rfft2(_channels(image_rgb, near_xyxy) * _SEARCH_WINDOW)
        shared = (self._spectra.conj() * spectra).sum(axis=0)
        response = np.fft.irfft2(_PEAK * shared / (self._power + RIDGE * self._power.mean() + 1e-9))
        shift = _peak_offset(response) * _patch_sides(near_xyxy) / CELLS
        return self.compare(image_rgb, near_xyxy + np.tile(shift, 2))

    def compare(self, image_rgb: Array, box_xyxy: Array) -> Match:
        channels = _channels(image_rgb, box_xyxy)
        return Match(box_xyxy, self.likeness(channels), channels)

    def likeness(self, channels: Array) -> float:
        known, seen = self._pattern(self._appearance), self._pattern(channels)
        return float(known @ seen)

    def learn(self, match: Match, rate: float = LEARNING_RATE) -> None:
        spectra = np.fft.rfft2(match.channels * self._window)
        self._appearance = self._appearance + rate * (match.channels - self._appearance)
        self._spectra = self._spectra + rate * (spectra - self._spectra)
        self._power = self._power + rate * (_power(spectra) - self._power)

    def _pattern(self, channels: Array) -> Array:
        """The box's inside as a unit vector, less each channel's mean, which any texture shares."""
        means = channels.reshape(len(channels), -1) @ self._inside.ravel() / self._inside.sum()
        pattern = ((channels - means[:, None, None]) * self._inside).ravel()
        return pattern / (np.linalg.norm(pattern) + 1e-6)


def working_copy(image_rgb: Array) -> tuple[Array, Array]:
    """The picture at no more than the working size, and the (4,) factors that take boxes to it."""
    height, width = image_rgb.shape[:2]
    scale = min(WORKING_SIDE / max(height, width), 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    return cv2.resize(image_rgb, size), np.tile(np.divide(size, (width, height)), 2)


def _channels(image_rgb: Array, box_xyxy: Array) -> Array:
    """(channels, CELLS, CELLS) edge directions and colours round a box, whatever the brightness."""
    patch = _patch(image_rgb, box_xyxy)
    grey = cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY)
    strength, angle = cv2.cartToPolar(*(d.astype(np.float32) for d in cv2.spatialGradient(grey)))
    direction = (angle * (DIRECTIONS / np.pi) + 0.5).astype(np.int32) % DIRECTIONS
    bins = direction * CELLS**2 + _CELL_OF_PIXEL
    edges = np.bincount(bins.ravel(), strength.ravel(), DIRECTIONS * CELLS**2).astype(np.float32)
    edges = edges.reshape(DIRECTIONS, CELLS, CELLS)
    edges = edges + 0.5 * (np.roll(edges, 1, axis=0) + np.roll(edges, -1, axis=0))
    contrast = np.sqrt(cv2.blur((edges**2).sum(axis=0), (3, 3)).clip(0))
    edges = np.sqrt(edges / (contrast + 10 * CELL**2))

    cells = cv2.resize(patch, (CELLS, CELLS), interpolation=cv2.INTER_AREA).astype(np.float32)
    red, green, blue = np.log(cells + 20).transpose(2, 0, 1)
    colours = np.stack([red - green, (red + green) / 2 - blue, (red + green + blue) / 6])
    channels = np.concatenate([edges, colours])
    return channels - channels.mean(axis=(1, 2), keepdims=True)


def _patch(image_rgb: Array, box_xyxy: Array) -> Array:
    side = CELLS * CELL
    step = _patch_sides(box_xyxy) / side
    corner = (box_xyxy[:2] + box_xyxy[2:]) / 2 - 0.5 - step * (side - 1) / 2
    return cv2.warpAffine(
        image_rgb,
        np.column_stack([np.diag(step), corner]),
        (side, side),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


def _sides(box_xyxy: Array) -> Array:
    return np.maximum(box_xyxy[2:] - box_xyxy[:2], 8.0)


def _patch_sides(box_xyxy: Array) -> Array:
    sides = _sides(box_xyxy)
    return sides + MARGIN * np.sqrt(sides.prod())


def _fade(distances: Array, end: float) -> Array:
    """1 in the middle, falling smoothly to 0 at `end`, and never quite 0 for the thinnest box."""
    return (np.clip(1 - (distances / end) ** 2, 0, 1) + 1e-4).astype(np.float32)


def _power(spectra: Array) -> Array:
    return (spectra.real**2 + spectra.imag**2).sum(axis=0)


def _peak_offset(response: Array) -> Array:
    """(x, y) of a cyclic response's peak in cells, refined by a parabola through its neighbours."""
    row, column = np.unravel_index(response.argmax(), response.shape)
    offsets = []
    for line, index in (response[row], column), (response[:, column], row):
        before, peak, after = line[index - 1], line[index], line[(index + 1) % CELLS]
        offsets.append(_SHIFTS[index] + (after - before) / (2 * (2 * peak - before - after) + 1e-9))
    return np.array(offsets)
