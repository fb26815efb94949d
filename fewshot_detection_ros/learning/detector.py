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
OBJECTNESS_POWER = 0.25
PART_PENALTY = 0.7
MOSTLY = 0.8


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
        except (ArithmeticError, LookupError, TypeError, ValueError, RuntimeError) as error:
            raise FewshotError(f"the model is malformed: {error}") from error

    def detect(
        self, image_rgb: Array, threshold: float = DetectionSettings.threshold
    ) -> Detections:
        """The objects in a picture, best first."""
        if not self.model.labels:
            return Detections.empty()
        found = self.name(image_rgb, self.networks(image_rgb))
        return found[found.scores >= threshold]

    @torch.no_grad()
    def name(self, image_rgb: Array, regions: Regions) -> Detections:
        scores = self._head.scores(regions.features, regions.objectness)
        merits = scores * regions.objectness.sigmoid()[:, None] ** OBJECTNESS_POWER
        rows, classes = _distinct(regions.boxes_xyxy, merits)
        offsets = self._head.offsets(regions.features[rows], classes)
        boxes_xyxy = apply_offsets(regions.boxes_xyxy[rows], offsets).cpu().numpy()

        chosen, scene = regions[rows].cpu(), regions.scene().cpu()
        scores, merits, classes = (
            x.cpu() for x in (scores[rows, classes], merits[rows, classes], classes)
        )
        merits, unrivalled = _among_rivals(chosen.boxes_xyxy.numpy(), classes, merits)
        seen = colours(image_rgb, chosen.boxes_xyxy.numpy())
        accepted = unrivalled & self._familiarity.accepts(chosen, seen, scene, classes, scores)
        scores = self._familiarity.on_one_scale(merits, classes, accepted)

        height, width = image_rgb.shape[:2]
        labels = [self.model.labels[index] for index in classes.tolist()]
        found = Detections.of(clip(boxes_xyxy, width, height), labels, scores.numpy())
        found = found[areas(found.boxes_xyxy) > 0]
        return found[np.argsort(-found.scores, kind="stable")]

    def _try_out(self) -> None:
        """Runs every class once, so that a model whose parts do not fit is refused on arrival."""
        count, device = len(self.model.labels), self.networks.device
        classes = torch.arange(count + 1, device=device) % count  # one row would hide broadcasting
        features = torch.zeros(len(classes), sum(self.networks.layout), device=device)
        shapes = (
            self._head.scores(features, features[:, 0]).shape,
            self._head.offsets(features, classes).shape,
            self._familiarity.bars.shape,
            self._familiarity.typical.shape,
        )
        if shapes != ((count + 1, count), (count + 1, 4), (count,), (count,)):
            raise ValueError("its parts and its labels differ in number")
        boxes_xyxy = (classes[:, None] + features.new_tensor([0, 0, 1, 1])).float()
        self.name(np.zeros((9, 9, 3), np.uint8), Regions(boxes_xyxy, features[:, 0], features))


def _distinct(boxes_xyxy: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """The rows and classes of the best scores that survive non-maximum suppression."""
    best, cells = scores.flatten().topk(min(CANDIDATES, scores.numel()))
    rows, classes = cells // scores.shape[1], cells % scores.shape[1]
    kept = batched_nms(boxes_xyxy[rows], best, classes, SAME_OBJECT)[:MOST_DETECTIONS]
    return rows[kept], classes[kept]


def _among_rivals(boxes_xyxy: Array, classes: Tensor, merits: Tensor) -> tuple[Tensor, Tensor]:
    """Marks down the parts of likelier boxes, and says which are neither parts nor second names."""
    likelier, same_class = merits > merits[:, None], classes == classes[:, None]
    inside = torch.from_numpy(share_inside(boxes_xyxy, boxes_xyxy))
    part = (inside * (likelier & same_class)).amax(dim=1)
    same_thing = torch.from_numpy(iou(boxes_xyxy, boxes_xyxy)) > SAME_THING
    second_name = (same_thing & likelier).any(dim=1)
    return merits * (1 - PART_PENALTY * part**2), (part < MOSTLY) & ~second_name
