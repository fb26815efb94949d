"""From scores for every region and class to a short list of distinct boxes."""

import torch
from torch import Tensor

from fewshot_detection_ros.detection.calibration import Signals
from fewshot_detection_ros.tensor_boxes import box_area, box_iou, survivors

REGIONS = 150  # on the short list
NAMES_A_REGION = 3
MOST_BOXES = 100
SAME_REGION = 0.7  # IoU
SAME_OBJECT = 0.45  # IoU of two boxes with one label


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
