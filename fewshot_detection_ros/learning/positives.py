"""From the views of taught objects to what a head learns them from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import torch
from torch import Tensor
from torchvision.ops import box_iou

from fewshot_detection_ros.heads.interface import Positives, Refinements, Supports
from fewshot_detection_ros.heads.offsets import apply_offsets, offsets_between
from fewshot_detection_ros.learning.recall import Recall, Sight
from fewshot_detection_ros.perception.regions import Regions, unpack

Part = TypeVar("Part", Positives, Refinements, Supports)

LOOSE = 0.5  # the median IoU with their regions, under which an object's boxes say only where it is
REFINED_FROM = 0.3  # IoU
REFINED_A_VIEW = 8
SUPPORT_REGIONS = 8


def shown_objects(recall: Recall) -> tuple[Positives, Refinements, Supports]:
    """A positive and a support for each view, in the order of `recall.shown`."""
    targets = _tightened(recall.shown)
    seen: dict[Sight, tuple[Positives, Refinements, Supports]] = {}
    for frame, sights in recall.shown_by_frame().items():
        regions = recall.packed_regions(frame)
        for sight in sights:
            seen[sight] = _view(
                sight, regions, recall.labels.index(sight.box.label), targets[sight]
            )
    views, refinements, supports = zip(*(seen[sight] for sight in recall.shown), strict=True)
    return _joined(views), _joined(refinements), _joined(supports)


def _joined(parts: Sequence[Part]) -> Part:
    whole = type(parts[0]).join(parts)
    return replace(whole, features=unpack(whole.features))


def _tightened(sights: list[Sight]) -> dict[Sight, Tensor]:
    """The taught boxes without the teacher's habit, such as always taking in the hand.

    The habit is an object's median offset from its regions to its boxes. What is left, such as the
    hidden half of a half-hidden object, is worth learning, unless the boxes are loose throughout.
    """
    tightened: dict[Sight, Tensor] = {}
    for label in {sight.box.label for sight in sights}:
        own = [sight for sight in sights if sight.box.label == label]
        found = torch.stack([sight.region_xyxy for sight in own])
        taught = torch.tensor([sight.box.xyxy for sight in own])
        offsets = offsets_between(found, taught)
        offsets -= offsets.quantile(0.5, dim=0)
        offsets *= box_iou(found, taught).diagonal().median() >= LOOSE
        tightened.update(zip(own, apply_offsets(found, offsets), strict=True))
    return tightened


def _view(
    sight: Sight, regions: Regions, label: int, target_xyxy: Tensor
) -> tuple[Positives, Refinements, Supports]:
    own = regions[torch.tensor([sight.region])]
    classes, picture = torch.tensor([label]), torch.tensor([sight.box.frame])
    positive = Positives(own.features, own.objectness, classes, torch.ones(1), picture)

    fits = box_iou(regions.boxes_xyxy, target_xyxy[None])[:, 0]
    near = regions[torch.where(fits >= REFINED_FROM)[0][:REFINED_A_VIEW]]
    offsets = offsets_between(near.boxes_xyxy, target_xyxy)
    refinements = Refinements(near.features, classes.expand(len(near)), offsets)

    last = SUPPORT_REGIONS - 1  # the likeliest regions, and the object's own whatever its rank
    around = regions[torch.tensor([*range(last), max(sight.region, last)])]
    mask = box_iou(own.boxes_xyxy, around.boxes_xyxy)
    support = Supports(around.features[None], around.objectness[None], mask, classes)
    return positive, refinements, support
