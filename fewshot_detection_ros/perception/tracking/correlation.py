"""A correlation filter that finds one box again in the next picture.

With X the spectra of the learnt patch's channels, Y that of a sharp peak and Z those of a new
patch, ridge regression over every shift of the patch responds with

    F⁻¹( Y · Σ conj(X) Z / (Σ |X|² + λ) )

whose peak lies where the object has moved to. X and Σ |X|² are running means over past frames.
Cells count for as much as their colours are the object's and not its surroundings', which keeps
the filter from holding on to a still background or leaving with something that passes in front.
"""

import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.tracking import patches

RIDGE = 1.0  # λ, as a share of the mean power
FILTER_RATE = 0.06  # slow, so that the box does not drift
COLOUR_RATE = 0.1
# Three appearances are kept: recent, so that turning is not taken for vanishing; settled; first.
APPEARANCE_RATES = np.array([0.3, FILTER_RATE, 0], np.float32)[:, None, None, None]
BACKGROUND_WEIGHT = 0.1  # the weight of a cell whose colours are found only round the object
SCALE_STEP = 1.05  # by which a box may grow or shrink at once

_OFFSETS = np.abs(np.arange(patches.CELLS, dtype=np.float32) - (patches.CELLS - 1) / 2)
_SHIFTS = np.fft.fftfreq(patches.CELLS, 1 / patches.CELLS)
_TARGET = np.exp(-(_SHIFTS[:, None] ** 2 + _SHIFTS**2) / 2)  # the sharp peak
_TARGET_SPECTRUM = np.fft.rfft2(_TARGET).real.astype(np.float32)
_TAPER = np.cos(np.pi * _OFFSETS / patches.CELLS) ** 0.5
_SEARCH_WINDOW = np.outer(_TAPER, _TAPER)


class CorrelationFilter:
    """Learns one object's appearance, and searches for it near a given box."""

    def __init__(self, image_rgb: Array, box_xyxy: Array) -> None:
        half_cells = patches.box_sides(box_xyxy) / patches.cell_sides(box_xyxy) / 2
        across, down = _OFFSETS / half_cells[:, None]  # 1 at the box's edge
        self._window = np.outer(_fade(down, 1.8), _fade(across, 1.8))
        inside = np.outer(_fade(down, 1.1), _fade(across, 1.1))
        zones = np.stack([inside, np.maximum(across, down[:, None]) > 1.1])
        zones = zones.repeat(2, axis=1).repeat(2, axis=2).reshape(2, -1)
        self._zones = zones / zones.sum(axis=1, keepdims=True)  # the object and its surroundings

        patch = patches.Patch.around(image_rgb, box_xyxy)
        self._histograms = self._count_colours(patch)
        self._appearances = np.stack([patch.channels] * len(APPEARANCE_RATES))
        self._spectra = self._transform(patch, self._window)
        self._power = _power(self._spectra)

    def find(self, image_rgb: Array, near_xyxy: Array) -> patches.Patch:
        """The best box of the same size, up to about its own width from `near_xyxy`."""
        spectra = self._transform(patches.Patch.around(image_rgb, near_xyxy), _SEARCH_WINDOW)
        response = np.fft.irfft2(self._gain() * (self._spectra.conj() * spectra).sum(axis=0))
        shift = _peak_offset(response) * patches.cell_sides(near_xyxy)
        return patches.Patch.around(image_rgb, near_xyxy + np.tile(shift, 2))

    def resize(self, image_rgb: Array, patch: patches.Patch) -> patches.Patch:
        """The patch, or one a little larger or smaller if that fits better."""
        half = patches.box_sides(patch.box_xyxy) / 2
        margins = (np.r_[-half, half] * (scale - 1) for scale in (SCALE_STEP, 1 / SCALE_STEP))
        resized = (patches.Patch.around(image_rgb, patch.box_xyxy + margin) for margin in margins)
        return max(patch, *resized, key=self._centred_response)

    def similarity(self, patch: patches.Patch) -> float:
        """Scores a patch: about 0 if it is unrelated, and 1 or more for the object as learnt.

        Colours add only as far as they tell the object from its surroundings, so that for a
        monochrome camera the pattern decides.
        """
        own, other = np.sqrt(self._count_colours(patch)[0] * self._histograms).sum(axis=1)
        return self._correlation(patch) + 0.5 * float(own - other)

    def learn(self, patch: patches.Patch, colours_too: bool) -> None:
        spectra = self._transform(patch, self._window)
        self._spectra += FILTER_RATE * (spectra - self._spectra)
        self._power += FILTER_RATE * (_power(spectra) - self._power)
        if colours_too:
            self._histograms += COLOUR_RATE * (self._count_colours(patch) - self._histograms)
        self._appearances += APPEARANCE_RATES * (patch.channels - self._appearances)

    def _correlation(self, patch: patches.Patch) -> float:
        """The patch's best correlation with one of the kept appearances."""
        weights = (self._window * self._foreground_weights(patch)).ravel()
        maps = np.concatenate([patch.channels[None], self._appearances])
        maps = maps.reshape(-1, len(patch.channels), patches.CELLS**2)
        # Any two textures share their channels' means, so those say nothing.
        means = maps @ weights / weights.sum()
        patterns = ((maps - means[..., None]) * weights).reshape(len(maps), -1)
        products = patterns @ patterns.T
        lengths = np.sqrt(products.diagonal()) + 1e-6
        return float((products[0, 1:] / lengths[1:]).max() / lengths[0])

    def _gain(self) -> Array:
        return _TARGET_SPECTRUM / (self._power + RIDGE * self._power.mean() + 1e-9)

    def _centred_response(self, patch: patches.Patch) -> float:
        """The filter's response at zero shift, normalised by the patch's strength."""
        spectra = self._transform(patch, self._window)
        gain = self._gain()
        response = (gain * (self._spectra.conj() * spectra).real).sum()
        return response / np.sqrt((gain * _power(spectra)).sum() + 1e-9)

    def _transform(self, patch: patches.Patch, window: Array) -> Array:
        return np.fft.rfft2(patch.channels * (window * self._foreground_weights(patch)))

    def _count_colours(self, patch: patches.Patch) -> Array:
        colours = patch.colours.ravel()
        return np.stack(
            [np.bincount(colours, zone, patches.COLOUR_LEVELS**3) for zone in self._zones]
        )

    def _foreground_weights(self, patch: patches.Patch) -> Array:
        """(CELLS, CELLS) weights, up to 1 where the colours are the object's alone."""
        own, other = self._histograms + 1e-4
        shares = BACKGROUND_WEIGHT + (1 - BACKGROUND_WEIGHT) * own / (own + other)
        return patches.halved(shares.astype(np.float32)[patch.colours])


def _fade(distances: Array, end: float) -> Array:
    """A window that falls smoothly from 1 to nearly 0 at `end`. The floor is for thin boxes."""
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
        after = line[(index + 1) % patches.CELLS]
        offsets.append(_SHIFTS[index] + (after - before) / (2 * (2 * peak - before - after) + 1e-9))
    return np.array(offsets)
