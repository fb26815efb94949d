"""`Candidates`: boxes that may be taught objects, and how they are reduced to distinct ones."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from fewshot_detection_ros.core.tensor_boxes import box_area, box_iou, nms
from fewshot_detection_ros.detection.calibration import Calibrator, Signals

CORRECTED_SHARE = 0.05  # what is left of the score of a thing that a teacher has corrected
MOST_BOXES = 100
SAME_OBJECT = 0.45  # IoU of two boxes with one label


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidates:
    boxes_xyxy: Tensor  # (N, 4) refined, and inside the picture
    classes: Tensor
    features: Tensor  # (N, channels) of their regions
    signals: Signals

    def __getitem__(self, rows: Tensor) -> "Candidates":
        return self._mapped(lambda column: column[rows])

    def to(self, device: torch.device) -> "Candidates":
        return self._mapped(lambda column: column.to(device))

    def distinct(self, calibrator: Calibrator) -> "Candidates":
        """One box for each object and class, with the signals of how they overlap."""
        alone = calibrator.alone(self.signals)
        rows = nms(self.boxes_xyxy, alone, SAME_OBJECT, self.classes)[:MOST_BOXES]
        kept = self[rows]
        corrected = kept.signals["corrected"] > 0
        kept.signals.update(overlap_signals(kept.boxes_xyxy, kept.classes, alone[rows], corrected))
        return kept

    def scores(self, calibrator: Calibrator) -> Tensor:
        """For distinct candidates, the probability that each is right."""
        scores = calibrator.overlaps(self.signals).sigmoid()
        return torch.where(self.signals["corrected"] > 0, CORRECTED_SHARE * scores, scores)

    def _mapped(self, change: Callable[[Tensor], Tensor]) -> "Candidates":
        return Candidates(
            boxes_xyxy=change(self.boxes_xyxy),
            classes=change(self.classes),
            features=change(self.features),
            signals={name: change(values) for name, values in self.signals.items()},
        )


def overlap_signals(
    boxes_xyxy: Tensor, classes: Tensor, log_odds: Tensor, corrected: Tensor
) -> Signals:
    """How much each box overlaps likelier ones, since an object should get one box and one name.

    A corrected box still counts against its own parts, but not against another name for it.
    """
    overlaps = box_iou(boxes_xyxy, boxes_xyxy)
    areas = box_area(boxes_xyxy).clamp(min=1e-9)
    shared = overlaps * (areas + areas[:, None]) / (1 + overlaps)
    likelier = (log_odds > log_odds[:, None]) * log_odds.sigmoid()  # [i, j]: j is likelier than i
    same_class = classes == classes[:, None]

    def most(shares: Tensor, among: Tensor) -> Tensor:
        return torch.nn.functional.pad(shares.square() * among * likelier, (0, 1)).amax(dim=1)

    return {
        "alone": log_odds,
        "part": most(shared / areas[:, None], same_class),
        "whole": most(shared / areas, same_class),
        "other_name": most(overlaps, ~same_class & ~corrected),
    }
