"""Measures colour and sharpness, which we need and the networks were trained to ignore."""

import cv2
import numpy as np
import torch
from torch import Tensor

from fewshot_detection_ros.core.boxes import Array

SAMPLES_PER_SIDE = 16  # of a box
_POSITIONS = (np.arange(SAMPLES_PER_SIDE) + 0.5) / SAMPLES_PER_SIDE
_GAUSSIAN = torch.tensor(-0.5 * ((_POSITIONS - 0.5) / 0.2) ** 2).float().softmax(dim=0)
_CENTRE_WEIGHTS = _GAUSSIAN.outer(_GAUSSIAN).view(-1, 1)
_CHROMA_BINS = torch.linspace(-0.4, 0.4, 7)  # along each axis of chromaticity
_SHADE_BINS = torch.linspace(-0.8, 0.8, 4)  # log ratios to the box's mean brightness
BINS = len(_CHROMA_BINS) ** 2 * len(_SHADE_BINS)


def tint(image_rgb: Array) -> Tensor:
    """(3,) the logarithm of the picture's mean colour, less its brightness."""
    logarithms = (torch.tensor(cv2.mean(image_rgb[::8, ::8])[:3]) + 10).log()
    return logarithms - logarithms.mean()


def colours(image_rgb: Array, boxes_xyxy: Array) -> Tensor:
    """(N, BINS) histograms of hue and shade, which exposure does not change.

    They are square roots at unit length, so the product of two is their Bhattacharyya coefficient.
    """
    height, width = image_rgb.shape[:2]
    starts = boxes_xyxy[:, :2, None]
    ends = boxes_xyxy[:, 2:, None]
    xs, ys = (starts * (1 - _POSITIONS) + ends * _POSITIONS).astype(int).swapaxes(0, 1)
    pixels = image_rgb[ys.clip(0, height - 1)[:, :, None], xs.clip(0, width - 1)[:, None, :]]
    return _histograms(torch.from_numpy(pixels).flatten(1, 2).float())


def _histograms(rgb: Tensor) -> Tensor:
    rgb = rgb + 0.05 * rgb.mean(dim=(1, 2), keepdim=True) + 1  # near black, hue is only noise
    brightness = rgb.sum(dim=2, keepdim=True)
    red, green, blue = (rgb / brightness).split(1, dim=2)
    red_green = _soft_bins((red - green) / 2**0.5, _CHROMA_BINS)
    yellow_blue = _soft_bins((red + green - 2 * blue) / 6**0.5, _CHROMA_BINS)
    shades = (brightness + 24).log()
    shades = _soft_bins(shades - (shades * _CENTRE_WEIGHTS).sum(dim=1, keepdim=True), _SHADE_BINS)
    hues = (red_green[..., None] * yellow_blue[..., None, :]).flatten(2)
    histograms = hues.mT @ (shades * _CENTRE_WEIGHTS)
    return torch.nn.functional.normalize(histograms.flatten(1).sqrt())


def _soft_bins(values: Tensor, centres: Tensor) -> Tensor:
    distances = (values.clamp(centres[0], centres[-1]) - centres).abs()
    return (1 - distances / (1.2 * (centres[1] - centres[0]))).clamp(min=0)


def sharpness(image_rgb: Array, box_xyxy: Array) -> float:
    """The ratio of a box's fine edges to its coarse ones, in which contrast and exposure cancel."""
    x1, y1, x2, y2 = np.maximum(box_xyxy, 0).astype(int)
    crop = image_rgb[y1 : y2 + 1, x1 : x2 + 1]
    if not crop.size:
        return 0.0
    grey = cv2.resize(crop.mean(axis=2, dtype=np.float32), (64, 64), interpolation=cv2.INTER_AREA)
    fine = cv2.Laplacian(grey, cv2.CV_32F).std()
    coarse = cv2.Laplacian(cv2.GaussianBlur(grey, (0, 0), 2), cv2.CV_32F).std()
    return float(fine / (coarse + 1e-3))
