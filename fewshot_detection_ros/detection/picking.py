"""Which thing a teacher means, by pointing at it."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import log_expit

from fewshot_detection_ros.core.boxes import Array, areas, centres, clip
from fewshot_detection_ros.core.errors import FewshotError

if TYPE_CHECKING:  # it brings torch
    from fewshot_detection_ros.perception.networks import Networks


def pick(networks: "Networks", image_rgb: Array, point_xy: tuple[float, float]) -> Array:
    """(4,) the likeliest region: people point near a thing's middle, and a large one by chance."""
    regions = networks(image_rgb)
    boxes_xyxy = clip(regions.boxes_xyxy.cpu().numpy(), *image_rgb.shape[1::-1])
    half_sides = np.maximum((boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]) / 2, 0.5)
    offsets = (point_xy - centres(boxes_xyxy)) / half_sides
    under = (np.abs(offsets) <= 1).all(axis=1) & (areas(boxes_xyxy) > 1)
    if not under.any():
        raise FewshotError("nothing stands out at that point; draw a box round it")
    log_odds = log_expit(regions.objectness.cpu().numpy())
    log_odds -= (offsets**2).sum(axis=1) + np.log(half_sides.prod(axis=1)) / 2
    return np.asarray(boxes_xyxy[under][log_odds[under].argmax()])
