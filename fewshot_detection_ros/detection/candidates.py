"""`Candidates`: boxes that may be taught objects, and how they are reduced to distinct ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fewshot_detection_ros.core.tensor_boxes import box_area, box_iou, survivors
from fewshot_detection_ros.detection.calibration import Calibrator, Signals

NEVER = -1000.0  # log-odds
CORRECTED = 0.05  # what is left of the score of a thing that a teacher has refused

REGIONS = 150  # on the short list
NAMES_A_REGION = 3
MOST_BOXES = 100
SAME_REGION = 0.7  # IoU
SAME_OBJECT = 0.45  # IoU of two boxes with one label


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidates:
    boxes_xyxy: Tensor  # (N, 4) refined, and inside the picture
    classes: Tensor
    features: Tensor  # (N, channels) of their regions
    real: Tensor  # False for rows that only keep the count fixed
    signals: Signals

    def __getitem__(self, rows: Tensor) -> "Candidates":
        return self._mapped(lambda column: column[rows])

    def to(self, device: torch.device) -> "Candidates":
        return self._mapped(lambda column: column.to(device))

    def distinct(self, calibrator: Calibrator) -> "Candidates":
        """One box for each object and class, with the signals of how they overlap."""
        alone = calibrator.alone(self.signals)
        rows, outlast = suppress(self.boxes_xyxy, self.classes, alone.where(self.real, NEVER))
        kept = replace(self[rows], real=self.real[rows] & outlast)
        corrected = kept.signals["corrected"] > 0
        log_odds = alone[rows].where(kept.real, NEVER)
        kept.signals.update(overlap_signals(kept.boxes_xyxy, kept.classes, log_odds, corrected))
        return kept

    def scores(self, calibrator: Calibrator) -> Tensor:
        """For distinct candidates, the probability that each is right."""
        scores = calibrator.overlaps(self.signals).sigmoid()
        return torch.where(self.signals["corrected"] > 0, CORRECTED * scores, scores)

    def _mapped(self, change: Callable[[Tensor], Tensor]) -> "Candidates":
        return Candidates(
            boxes_xyxy=change(self.boxes_xyxy),
            classes=change(self.classes),
            features=change(self.features),
            real=change(self.real),
            signals={name: change(values) for name, values in self.signals.items()},
        )


def best_regions(scores: Tensor, regions_xyxy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of (regions, classes) scores: the best rows, whether each is distinct, and its classes."""
    rows, distinct = survivors(regions_xyxy, scores.amax(dim=1), SAME_REGION)
    classes = scores[rows[:REGIONS]].topk(min(NAMES_A_REGION, scores.shape[1])).indices
    return rows[:REGIONS], distinct[:REGIONS], classes


def suppress(boxes_xyxy: Tensor, classes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """The best rows, and whether each outlasts non-maximum suppression in its class."""
    rows, kept = survivors(boxes_xyxy, scores, SAME_OBJECT, classes)
    return rows[:MOST_BOXES], kept[:MOST_BOXES]


def overlap_signals(
    boxes_xyxy: Tensor, classes: Tensor, log_odds: Tensor, corrected: Tensor
) -> Signals:
    """How far a likelier box accounts for each: one object should get one box and one name.

    A corrected box still accounts for its parts, but leaves the thing free for its right name.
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
