"""From a head's scores for every region and class to a short list of distinct, refined boxes."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision.ops import batched_nms, box_area, box_iou

from fewshot_detection_ros.heads.interface import Head, Rows
from fewshot_detection_ros.heads.offsets import apply_offsets
from fewshot_detection_ros.perception.regions import Regions

CONSIDERED = 300
MOST = 100
OBJECTNESS_POWER = 0.2
SAME_OBJECT = 0.45  # IoU of two boxes with one label
SAME_THING = 0.7  # and of two with different labels
PART = 0.8  # the share of a box that lies inside a likelier one with its label
PART_PENALTY = 0.6


@dataclass(frozen=True, eq=False)
class Candidates(Rows):
    regions_xyxy: Tensor  # (N, 4) as the network gave them
    boxes_xyxy: Tensor  # (N, 4) refined
    features: Tensor  # (N, channels)
    classes: Tensor
    scores: Tensor  # the head's own
    merits: Tensor  # for ranking: less for what is not like an object, or is part of one
    unrivalled: Tensor  # False for a part of a likelier box, or a second name for it


@torch.no_grad()
def candidates(head: Head, regions: Regions) -> Candidates:
    """Works on the regions' device, and answers on the CPU."""
    scores = head.scores(regions.features, regions.objectness)
    merits = scores * regions.objectness.sigmoid()[:, None] ** OBJECTNESS_POWER
    best, cells = merits.flatten().topk(min(CONSIDERED, merits.numel()))
    rows, classes = cells // merits.shape[1], cells % merits.shape[1]
    kept = batched_nms(regions.boxes_xyxy[rows], best, classes, SAME_OBJECT)[:MOST]
    chosen, classes, best = regions[rows[kept]], classes[kept], best[kept]

    boxes_xyxy, likelier = chosen.boxes_xyxy, best > best[:, None]
    overlaps, areas = box_iou(boxes_xyxy, boxes_xyxy).nan_to_num(), box_area(boxes_xyxy)
    shared = overlaps * (areas + areas[:, None]) / (1 + overlaps)
    part = (shared * (likelier & (classes == classes[:, None]))).amax(dim=1) / areas.clamp(min=1e-9)
    second_name = ((overlaps > SAME_THING) & likelier).any(dim=1)
    return Candidates(
        boxes_xyxy,
        apply_offsets(boxes_xyxy, head.offsets(chosen.features, classes)),
        chosen.features,
        classes,
        scores[rows[kept], classes],
        best * (1 - PART_PENALTY * part.clamp(max=1) ** 2),
        (part < PART) & ~second_name,
    ).to(torch.device("cpu"))
