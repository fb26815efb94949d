"""What the networks were trained to ignore, and we need: colour, light and sharpness."""

import cv2
import numpy as np
import torch
from torch import Tensor

from fewshot_detection_ros.boxes import Array

SAMPLES = 12  # along each side of a box
BINS = 14  # along each axis of chromaticity
_ALONG = (np.arange(SAMPLES) + 0.5) / SAMPLES
_BELL = np.exp(-0.5 * ((_ALONG - 0.5) / 0.2) ** 2)
_CENTRE_WEIGHTS = torch.tensor(np.outer(_BELL, _BELL).ravel(), dtype=torch.float32)
_GRID = torch.linspace(-0.65, 0.65, BINS)


def light(image_rgb: Array) -> Tensor:
    """(3,) the picture's mean colour, never zero."""
    return torch.tensor(cv2.mean(image_rgb[::8, ::8])[:3]) + 1


def colours(image_rgb: Array, boxes_xyxy: Array) -> Tensor:
    """(N, 2, BINS²) unit roots of chromaticity histograms, which exposure does not change.

    The first is of the colours as seen, and holds in another room under the same light. The second
    is relative to the picture's mean colour, and holds in the same room under another light.
    """
    height, width = image_rgb.shape[:2]
    xs, ys = (
        (boxes_xyxy[:, i, None] * (1 - _ALONG) + boxes_xyxy[:, i + 2, None] * _ALONG).astype(int)
        for i in (0, 1)
    )
    pixels = image_rgb[ys.clip(0, height - 1)[:, :, None], xs.clip(0, width - 1)[:, None, :]]
    seen = torch.from_numpy(pixels).flatten(1, 2).float()
    mean = light(image_rgb)
    return torch.stack([_histograms(seen), _histograms(seen * (mean.mean() / mean))], dim=1)


def colour_match(first: Tensor, second: Tensor) -> Tensor:
    """(N, M) in [0, 1]: the Bhattacharyya coefficient of whichever histograms agree better."""
    return torch.einsum("nkb,mkb->knm", first, second).amax(dim=0)


def _histograms(rgb: Tensor) -> Tensor:
    rgb = rgb + 0.05 * rgb.mean(dim=(1, 2), keepdim=True) + 1  # near black, hue is only noise
    brightness = rgb.sum(dim=2, keepdim=True)
    red, green, blue = (rgb / brightness).split(1, dim=2)
    first, second = (
        (1 - (axis - _GRID).abs() / (1.5 * (_GRID[1] - _GRID[0]))).clamp_(min=0)
        for axis in ((red - green) / 2**0.5, (red + green - 2 * blue) / 6**0.5)
    )
    histograms = (first * (brightness * _CENTRE_WEIGHTS[:, None])).mT @ second
    return torch.nn.functional.normalize(histograms.flatten(1).sqrt())


def sharpness(image_rgb: Array, box_xyxy: Array) -> float:
    """The fine edges in a box against the coarse ones, so that contrast and exposure cancel."""
    x1, y1, x2, y2 = np.maximum(box_xyxy, 0).astype(int)
    crop = image_rgb[y1 : y2 + 1, x1 : x2 + 1]
    if not crop.size:
        return 0.0
    grey = cv2.resize(crop.mean(axis=2, dtype=np.float32), (64, 64), interpolation=cv2.INTER_AREA)
    fine = cv2.Laplacian(grey, cv2.CV_32F).std()
    coarse = cv2.Laplacian(cv2.GaussianBlur(grey, (0, 0), 2), cv2.CV_32F).std()
    return float(fine / (coarse + 1e-3))
