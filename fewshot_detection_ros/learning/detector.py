"""Picture → regions → scores → boxes."""

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import batched_nms

from fewshot_detection_ros.boxes import Array, Detections, areas, clip, iou, share_inside
from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.heads.offsets import apply_offsets
from fewshot_detection_ros.learning.model import Model
from fewshot_detection_ros.perception.appearance import colours
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.perception.regions import Regions
from fewshot_detection_ros.settings import DetectionSettings

CANDIDATES = 300
MOST_DETECTIONS = 100
SAME_OBJECT = 0.4  # IoU of two boxes with one label
SAME_THING = 0.7  # and of two with different labels
OBJECTNESS_POWER = 0.3
PART_PENALTY = 0.7


class Detector:
    def __init__(self, networks: Networks, model: Model) -> None:
        self.networks, self.model = networks, model
        if not model.labels:
            return
        if model.networks != networks.identity:
            raise FewshotError(
                "the model was trained on other networks: give the learner and the detector the "
                "same region_network and detail_network"
            )
        try:
            self._head, self._familiarity = model.head(networks.device), model.familiarity()
            self._try_out()
        except (KeyError, IndexError, TypeError, ValueError, RuntimeError) as error:
            raise FewshotError(f"the model is malformed: {error}") from error

    def detect(
        self, image_rgb: Array, threshold: float = DetectionSettings.threshold
    ) -> Detections:
        """The objects in a picture, best first."""
        if not self.model.labels:
            return Detections.empty()
        found = self.name(image_rgb, self.networks(image_rgb))
        return found[found.scores >= threshold][:MOST_DETECTIONS]

    @torch.no_grad()
    def name(self, image_rgb: Array, regions: Regions) -> Detections:
        scores = self._head.scores(regions.features, regions.objectness)
        scores = scores * regions.objectness.sigmoid()[:, None] ** OBJECTNESS_POWER
        rows, classes = _distinct(regions.boxes_xyxy, scores)
        regions, scores = regions[rows], scores[rows, classes]
        boxes_xyxy = apply_offsets(
            regions.boxes_xyxy, self._head.offsets(regions.features, classes)
        )

        seen = colours(image_rgb, regions.boxes_xyxy.cpu().numpy())
        scores = self._familiarity(scores.cpu(), regions.features.cpu(), seen, classes.cpu())
        height, width = image_rgb.shape[:2]
        labels = [self.model.labels[index] for index in classes.tolist()]
        found = Detections.of(clip(boxes_xyxy.cpu().numpy(), width, height), labels, scores.numpy())
        return _mark_down_rivals(found[areas(found.boxes_xyxy) > 0])

    def _try_out(self) -> None:
        """Runs every class once, so that a model whose parts do not fit is refused on arrival."""
        count, device = len(self.model.labels), self.networks.device
        features = torch.zeros(count, self.networks.channels, device=device)
        if self._head.scores(features, features[:, 0]).shape != (count, count):
            raise ValueError("its head and its labels differ in number")
        self._head.offsets(features, torch.arange(count, device=device))
        boxes_xyxy = torch.tensor([[0.0, 0, 1, 1]], device=device).expand(count, 4)
        self.name(np.zeros((1, 1, 3), np.uint8), Regions(boxes_xyxy, features[:, 0], features))


def _distinct(boxes_xyxy: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """The rows and classes of the best scores that survive non-maximum suppression."""
    best, cells = scores.flatten().topk(min(CANDIDATES, scores.numel()))
    rows, classes = cells // scores.shape[1], cells % scores.shape[1]
    kept = batched_nms(boxes_xyxy[rows], best, classes, SAME_OBJECT)
    return rows[kept], classes[kept]


def _mark_down_rivals(found: Detections) -> Detections:
    """A part of a likelier box of its label loses score. A second name for a thing gets under 0.5."""
    boxes, scores = found.boxes_xyxy, found.scores
    likelier = scores[None] > scores[:, None]
    same_label = found.labels[None] == found.labels[:, None]
    part = (share_inside(boxes, boxes) * (likelier & same_label)).max(axis=1, initial=0)
    renamed = ((iou(boxes, boxes) > SAME_THING) & likelier & ~same_label).any(axis=1)
    scores = scores * (1 - PART_PENALTY * part**2) * np.where(renamed, 0.499, 1)
    return Detections.of(boxes, found.labels, scores)[np.argsort(-scores, kind="stable")]
