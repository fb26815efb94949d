"""From the views of taught objects to what a head learns them from."""

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import box_iou

from fewshot_detection_ros.boxes import iou
from fewshot_detection_ros.heads.interface import Positives, Refinements, Supports
from fewshot_detection_ros.heads.offsets import apply_offsets, offsets_between
from fewshot_detection_ros.learning.recall import Recall, Sight
from fewshot_detection_ros.perception.regions import Regions

LOOSE = 0.5  # the median IoU with their regions, under which an object's boxes say only where it is
REFINED_FROM = 0.3  # IoU
REFINED_A_VIEW = 8
SUPPORT_REGIONS = 8


def shown_objects(recall: Recall) -> tuple[Positives, Refinements, Supports]:
    """A positive and a support for each view, in the order of `recall.shown`."""
    shown, targets = recall.shown, _tightened(recall.shown)
    around, near = {}, {}
    for frame, sights in recall.shown_by_frame().items():
        regions = recall.packed_regions(frame)
        for sight in sights:
            around[sight], near[sight] = _around(regions, sight), _near(regions, targets[sight])
    classes = torch.tensor([recall.labels.index(sight.box.label) for sight in shown])
    positives, supports = _views(shown, [around[sight] for sight in shown], classes)

    counts = torch.tensor([len(near[sight]) for sight in shown])
    refined = Regions.join([near[sight] for sight in shown]).unpacked()
    targets_xyxy = torch.stack([targets[sight] for sight in shown]).repeat_interleave(counts, dim=0)
    offsets = offsets_between(refined.boxes_xyxy, targets_xyxy)
    refinements = Refinements(refined.features, classes.repeat_interleave(counts), offsets)
    return positives, refinements, supports


def _around(regions: Regions, sight: Sight) -> Regions:
    """The likeliest regions, and the object's own whatever its rank."""
    last = SUPPORT_REGIONS - 1
    return regions[torch.tensor([*range(last), max(sight.region, last)])]


def _near(regions: Regions, target_xyxy: Tensor) -> Regions:
    fits = iou(regions.boxes_xyxy.numpy(), target_xyxy.numpy()[None])
    return regions[torch.from_numpy(np.flatnonzero(fits >= REFINED_FROM)[:REFINED_A_VIEW])]


def _views(
    sights: list[Sight], around: list[Regions], classes: Tensor
) -> tuple[Positives, Supports]:
    regions, shape = Regions.join(around).unpacked(), (len(sights), SUPPORT_REGIONS)
    places = torch.tensor([min(sight.region, SUPPORT_REGIONS - 1) for sight in sights])
    own = regions[SUPPORT_REGIONS * torch.arange(len(sights)) + places]
    pictures = torch.tensor([sight.box.frame for sight in sights])
    masks = torch.vmap(box_iou)(own.boxes_xyxy[:, None], regions.boxes_xyxy.view(*shape, 4))[:, 0]
    features, objectness = regions.features.unflatten(0, shape), regions.objectness.view(shape)
    return (
        Positives(own.features, own.objectness, classes, torch.ones(len(sights)), pictures),
        Supports(features, objectness, masks, classes),
    )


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
