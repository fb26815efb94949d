"""What the networks were trained to ignore, and we need: a box's colour and its sharpness."""

import cv2
import numpy as np
import torch
from torch import Tensor

from fewshot_detection_ros.boxes import Array

SAMPLES = 16  # along each side of a box
BINS = 12  # along each axis of chromaticity


def colours(image_rgb: Array, boxes_xyxy: Array) -> Tensor:
    """(N, BINS²) unit vectors."""
    height, width = image_rgb.shape[:2]
    along = (np.arange(SAMPLES) + 0.5) / SAMPLES
    xs, ys = (
        (boxes_xyxy[:, i, None] * (1 - along) + boxes_xyxy[:, i + 2, None] * along).astype(int)
        for i in (0, 1)
    )
    pixels = image_rgb[ys.clip(0, height - 1)[:, :, None], xs.clip(0, width - 1)[:, None, :]]
    rgb = torch.from_numpy(pixels).flatten(1, 2) / 255 + 0.04
    bell = torch.from_numpy(np.exp(-0.5 * ((along - 0.5) / 0.2) ** 2)).float()
    weights = torch.outer(bell, bell).flatten() * rgb.sum(dim=2)
    red, green, blue = (rgb / rgb.sum(dim=2, keepdim=True)).unbind(dim=2)
    grid = torch.linspace(-0.6, 0.6, BINS)
    first, second = (
        (-0.5 * ((axis[..., None] - grid) / 0.07).square().clamp(max=40)).softmax(dim=2)
        for axis in ((red - green) / 2**0.5, (red + green - 2 * blue) / 6**0.5)
    )
    histograms = (first * weights[..., None]).mT @ second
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
