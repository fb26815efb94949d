"""A correlation filter that finds one box again in the next picture.

With X the spectra of the learnt patch's channels, Y that of a sharp peak and Z those of a new
patch, ridge regression over every shift of the patch answers with

    F⁻¹( Y · Σ conj(X) Z / (Σ |X|² + λ) )

whose peak lies where the object has moved to. X and Σ |X|² are running means over past frames.
Cells count for as much as their colours are the object's and not its surroundings', which keeps
the filter from holding on to a still background or leaving with something that passes in front.
"""

import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.tracking.patches import (
    CELLS,
    SHADES,
    Patch,
    box_sides,
    cell_sides,
    halved,
)

RIDGE = 1.0  # λ, as a share of the mean power
FILTER_RATE = 0.06  # slow, so that the box does not drift
COLOUR_RATE = 0.1
# A recent look, so that turning is not taken for vanishing; a settled one; and the first.
LOOK_RATES = np.array([0.3, FILTER_RATE, 0], np.float32)
FOREIGN = 0.1  # the weight of a cell whose colours are found only round the object
ZOOM = 1.05

_OFFSETS = np.abs(np.arange(CELLS, dtype=np.float32) - (CELLS - 1) / 2)
_SHIFTS = np.fft.fftfreq(CELLS, 1 / CELLS)
_PEAK = np.fft.rfft2(np.exp(-(_SHIFTS[:, None] ** 2 + _SHIFTS**2) / 2)).real.astype(np.float32)
_TAPER = np.cos(np.pi * _OFFSETS / CELLS) ** 0.5
_SEARCH_WINDOW = np.outer(_TAPER, _TAPER)


class CorrelationFilter:
    """One object's appearance."""

    def __init__(self, image_rgb: Array, box_xyxy: Array) -> None:
        half_cells = box_sides(box_xyxy) / cell_sides(box_xyxy) / 2
        across, down = _OFFSETS / half_cells[:, None]  # 1 at the box's edge
        self._window = np.outer(_fade(down, 1.8), _fade(across, 1.8))
        inside = np.outer(_fade(down, 1.1), _fade(across, 1.1))
        zones = np.stack([inside, np.maximum(across, down[:, None]) > 1.1])
        zones = zones.repeat(2, axis=1).repeat(2, axis=2).reshape(2, -1)
        self._zones = zones / zones.sum(axis=1, keepdims=True)  # the object and its surroundings

        patch = Patch.around(image_rgb, box_xyxy)
        self._histograms = self._count_colours(patch)
        self._looks = np.stack([patch.channels] * len(LOOK_RATES))
        self._spectra = self._transform(patch, self._window)
        self._power = _power(self._spectra)

    def find(self, image_rgb: Array, near_xyxy: Array) -> Patch:
        """The best box of the same size, up to about its own width from `near_xyxy`."""
        spectra = self._transform(Patch.around(image_rgb, near_xyxy), _SEARCH_WINDOW)
        response = np.fft.irfft2(self._gain() * (self._spectra.conj() * spectra).sum(axis=0))
        shift = _peak_offset(response) * cell_sides(near_xyxy)
        return Patch.around(image_rgb, near_xyxy + np.tile(shift, 2))

    def resize(self, image_rgb: Array, patch: Patch) -> Patch:
        """The patch, or one a little larger or smaller if that fits better."""
        half = box_sides(patch.box_xyxy) / 2
        boxes = (patch.box_xyxy + np.r_[-half, half] * (zoom - 1) for zoom in (ZOOM, 1 / ZOOM))
        return max(patch, *(Patch.around(image_rgb, box) for box in boxes), key=self._fit)

    def similarity(self, patch: Patch) -> float:
        """About 0 for something unrelated, and 1 or more for the object as it was learnt.

        Colours add only as far as they tell the object from its surroundings, so that for a
        monochrome camera the pattern decides.
        """
        own, other = np.sqrt(self._count_colours(patch)[0] * self._histograms).sum(axis=1)
        return self._correlation(patch) + 0.5 * float(own - other)

    def learn(self, patch: Patch, colours_too: bool) -> None:
        spectra = self._transform(patch, self._window)
        self._spectra += FILTER_RATE * (spectra - self._spectra)
        self._power += FILTER_RATE * (_power(spectra) - self._power)
        if colours_too:
            self._histograms += COLOUR_RATE * (self._count_colours(patch) - self._histograms)
        self._looks += LOOK_RATES[:, None, None, None] * (patch.channels - self._looks)

    def _correlation(self, patch: Patch) -> float:
        """The patch's best correlation with one of the object's looks."""
        weights = (self._window * self._ownership(patch)).ravel()
        maps = np.concatenate([patch.channels[None], self._looks]).reshape(
            -1, len(patch.channels), CELLS**2
        )
        # Any two textures share their channels' means, so those say nothing.
        means = maps @ weights / weights.sum()
        patterns = ((maps - means[..., None]) * weights).reshape(len(maps), -1)
        products = patterns @ patterns.T
        lengths = np.sqrt(products.diagonal()) + 1e-6
        return float((products[0, 1:] / lengths[1:]).max() / lengths[0])

    def _gain(self) -> Array:
        return _PEAK / (self._power + RIDGE * self._power.mean() + 1e-9)

    def _fit(self, patch: Patch) -> float:
        """The filter's answer for no shift, for a patch of unit strength."""
        spectra = self._transform(patch, self._window)
        gain = self._gain()
        answer = (gain * (self._spectra.conj() * spectra).real).sum()
        return answer / np.sqrt((gain * _power(spectra)).sum() + 1e-9)

    def _transform(self, patch: Patch, window: Array) -> Array:
        return np.fft.rfft2(patch.channels * (window * self._ownership(patch)))

    def _count_colours(self, patch: Patch) -> Array:
        return np.stack([np.bincount(patch.colours.ravel(), z, SHADES**3) for z in self._zones])

    def _ownership(self, patch: Patch) -> Array:
        """(CELLS, CELLS) weights, up to 1 where the colours are the object's alone."""
        own, other = self._histograms + 1e-4
        shares = (FOREIGN + (1 - FOREIGN) * own / (own + other)).astype(np.float32)
        return halved(shares[patch.colours])


def _fade(distances: Array, end: float) -> Array:
    """1 in the middle, falling smoothly to 0 at `end`, but never quite 0, for the thinnest box."""
    return (np.clip(1 - (distances / end) ** 2, 0, 1) + 1e-4).astype(np.float32)


def _power(spectra: Array) -> Array:
    return (spectra.real**2 + spectra.imag**2).sum(axis=0)


def _peak_offset(response: Array) -> Array:
    """(x, y) of a cyclic response's peak in cells, refined by a parabola through its neighbours."""
    row, column = np.unravel_index(response.argmax(), response.shape)
    offsets = []
    for line, index in (response[row], column), (response[:, column], row):
        before = line[index - 1]
        peak = line[index]
        after = line[(index + 1) % CELLS]
        offsets.append(_SHIFTS[index] + (after - before) / (2 * (2 * peak - before - after) + 1e-9))
    return np.array(offsets)
