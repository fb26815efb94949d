"""`Reuse`: the networks for one camera, which mostly looks at what it has just seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fewshot_detection_ros.boxes import Array, iou
from fewshot_detection_ros.perception.changes import Glance
from fewshot_detection_ros.perception.crops import BoxedPicture
from fewshot_detection_ros.perception.networks.interface import Describer
from fewshot_detection_ros.perception.regions import Regions

SAME_BOX = 0.9  # IoU; a still thing's region moves a little when anything else in the picture does


class _Picture(NamedTuple):
    glance: Glance
    regions: Regions


class _Crop(NamedTuple):
    glance: Glance  # of the picture that it was cut from, so that slow changes add up
    box_xyxy: Array
    feature: Tensor


class Reuse:
    """For one pass. No picture, tile or crop that is as it was in the `last` is described."""

    def __init__(self, networks: Describer, last: "Reuse | None") -> None:
        self._networks = networks
        self._old_pictures: list[_Picture] = last._pictures if last else []
        self._old_crops: list[_Crop] = last._crops if last else []
        self._pictures: list[_Picture] = []
        self._crops: list[_Crop] = []

    def __call__(self, image_rgb: Array) -> Regions:
        glance = Glance(image_rgb)
        known = next((each for each in self._old_pictures if glance.is_like(each.glance)), None)
        self._pictures.append(known or _Picture(glance, self._networks(image_rgb)))
        return self._pictures[-1].regions

    def describe_crops(self, boxed: Sequence[BoxedPicture]) -> Tensor:
        """All of one picture."""
        if not boxed:
            return self._networks.describe_crops([])
        glance = Glance(boxed[0][0])
        known = [self._known_crop(glance, box_xyxy) for _, box_xyxy in boxed]
        changed = [each for each, crop in zip(boxed, known, strict=True) if crop is None]
        features = iter(self._networks.describe_crops(changed))
        self._crops = [
            crop or _Crop(glance, box_xyxy, next(features))
            for (_, box_xyxy), crop in zip(boxed, known, strict=True)
        ]
        return torch.stack([crop.feature for crop in self._crops])

    def _known_crop(self, glance: Glance, box_xyxy: Array) -> _Crop | None:
        if not self._old_crops:
            return None
        overlaps = iou(box_xyxy[None], np.array([each.box_xyxy for each in self._old_crops]))[0]
        nearest = self._old_crops[overlaps.argmax()]
        is_same = overlaps.max() > SAME_BOX and glance.is_like(nearest.glance, nearest.box_xyxy)
        return nearest if is_same else None
