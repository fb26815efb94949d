"""A box seen by itself: its crop for the networks, and its colours and sharpness."""

import cv2
import numpy as np
import torch
from torch import Tensor

from fewshot_detection_ros.core.boxes import Array, scaled_size

SIDE = 112  # of a crop, in pixels
GREY = 120  # the level that pads a crop

BoxedPicture = tuple[Array, Array]  # an RGB picture, and one box in it

SAMPLES_PER_SIDE = 16  # of a box
_POSITIONS = (np.arange(SAMPLES_PER_SIDE) + 0.5) / SAMPLES_PER_SIDE
_GAUSSIAN = torch.tensor(-0.5 * ((_POSITIONS - 0.5) / 0.2) ** 2).float().softmax(dim=0)
_CENTRE_WEIGHTS = _GAUSSIAN.outer(_GAUSSIAN).view(-1, 1)
_CHROMA_BINS = torch.linspace(-0.4, 0.4, 7)  # along each axis of chromaticity
_SHADE_BINS = torch.linspace(-0.8, 0.8, 4)  # log ratios to the box's mean brightness
BINS = len(_CHROMA_BINS) ** 2 * len(_SHADE_BINS)


def crop(image_rgb: Array, box_xyxy: Array) -> BoxedPicture:
    """Scales the box's pixels into the middle of a grey square, keeping their aspect ratio."""
    last = np.array(image_rgb.shape[1::-1]) - 1
    x1, y1 = first = np.clip(np.round(box_xyxy[:2]), 0, last).astype(int)
    x2, y2 = np.clip(np.round(box_xyxy[2:]), first + 1, last + 1).astype(int)
    scale = SIDE / max(x2 - x1, y2 - y1)
    picture, (left, top, right, bottom) = centred(image_rgb[y1:y2, x1:x2], scale, SIDE)
    square = np.full((SIDE, SIDE, 3), GREY, np.uint8)
    square[top:bottom, left:right] = picture
    return square, np.array([left, top, right, bottom], np.float32)


def centred(image_rgb: Array, scale: float, side: int) -> tuple[Array, tuple[int, int, int, int]]:
    """Resizes the picture, and gives the box that it would fill in the middle of a square."""
    width, height = scaled_size(image_rgb.shape, scale)
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    left = (side - width) // 2
    top = (side - height) // 2
    resized = cv2.resize(image_rgb, (width, height), interpolation=interpolation)
    return resized, (left, top, left + width, top + height)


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
