"""What a head learns from: the exemplars of taught objects, and the lessons' background."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from fewshot_detection_ros.core.boxes import iou, share_inside
from fewshot_detection_ros.core.tensors import Rows, box_iou
from fewshot_detection_ros.heads.interface import (
    Negatives,
    Positives,
    Refinements,
    Supports,
    apply_offsets,
    offsets_between,
)
from fewshot_detection_ros.perception.regions import Regions, unpack
from fewshot_detection_ros.training.assignment import WITHIN
from fewshot_detection_ros.training.training_set import Exemplar, TrainingSet

LOOSE = 0.5  # the median IoU with their regions, under which an object's boxes say only where it is
REFINED_FROM = 0.3  # IoU
REFINED_A_VIEW = 8
OBJECTNESS_POWER = 2.0  # of the odds by which those regions are weighted
SUPPORT_REGIONS = 8
FEWEST_FOR_FRAMING = 4  # views
STEADY_IOU = 0.7  # of their boxes, with where the framing puts them

OFF_OBJECT = 0.4  # IoU
PART = 0.8  # the share of a region that lies in a box
BACKGROUND_FRAMES = 120
BACKGROUND_REGIONS = 12_000


def taught_examples(training_set: TrainingSet) -> tuple[Positives, Refinements, Supports]:
    """A positive and a support for each exemplar, and the regions that should be moved onto it."""
    exemplars = training_set.exemplars
    targets = _regression_targets(training_set)
    own = {}
    around = {}
    near = {}
    for frame, in_frame in training_set.exemplars_by_frame().items():
        regions = training_set.regions(frame)
        for exemplar in in_frame:
            own[exemplar] = regions[torch.tensor([exemplar.region_row])]
            around[exemplar] = _support_regions(regions, exemplar)
            near[exemplar] = _overlapping(regions, targets[exemplar])

    classes = torch.tensor([training_set.labels.index(each.box.label) for each in exemplars])
    assigned = Regions.join([own[each] for each in exemplars]).unpacked()
    positives = Positives(
        features=assigned.features,
        objectness=assigned.objectness,
        classes=classes,
        weights=torch.ones(len(exemplars)),
        frames=torch.tensor([each.frame for each in exemplars]),
        ranks=torch.arange(len(exemplars)),
    )
    targets_xyxy = torch.stack([targets[each] for each in exemplars])
    return (
        positives,
        _refinements([near[each] for each in exemplars], targets_xyxy, classes),
        _supports([around[each] for each in exemplars], assigned.boxes_xyxy, classes),
    )


def _support_regions(regions: Regions, exemplar: Exemplar) -> Regions:
    """The likeliest regions, and the object's own whatever its rank."""
    last = SUPPORT_REGIONS - 1
    return regions[torch.tensor([*range(last), max(exemplar.region_row, last)])]


def _overlapping(regions: Regions, target_xyxy: Tensor) -> Regions:
    overlaps = iou(regions.boxes_xyxy.numpy(), target_xyxy.numpy()[None])
    return regions[torch.from_numpy(np.flatnonzero(overlaps >= REFINED_FROM)[:REFINED_A_VIEW])]


def _refinements(near: list[Regions], targets_xyxy: Tensor, classes: Tensor) -> Refinements:
    """Most regions on an object are parts of it. With equal weights, every box would grow."""
    regions = Regions.join(near).unpacked()
    counts = torch.tensor([len(each) for each in near])
    shares = [(OBJECTNESS_POWER * each.objectness).softmax(dim=0) for each in near]
    return Refinements(
        features=regions.features,
        classes=classes.repeat_interleave(counts),
        offsets=offsets_between(regions.boxes_xyxy, targets_xyxy.repeat_interleave(counts, dim=0)),
        weights=torch.cat(shares) * counts.repeat_interleave(counts),
    )


def _supports(around: list[Regions], objects_xyxy: Tensor, classes: Tensor) -> Supports:
    regions = Regions.join(around).unpacked()
    shape = (len(around), SUPPORT_REGIONS)
    overlaps = box_iou(objects_xyxy[:, None], regions.boxes_xyxy.view(*shape, 4))
    return Supports(
        features=regions.features.unflatten(0, shape),
        objectness=regions.objectness.view(shape),
        masks=overlaps[:, 0],
        classes=classes,
    )


def framings(training_set: TrainingSet) -> Tensor:
    """(classes, 4) offsets from the region to the box, for a part that has no region of its own.

    A box that holds its region is only loose. One that always cuts it in one way is meant.
    """
    framings = []
    for own in training_set.exemplars_by_label():
        regions_xyxy, taught_xyxy = _regions_and_boxes(own)
        inside = share_inside(regions_xyxy.numpy(), taught_xyxy.numpy()).diagonal()
        habit = offsets_between(regions_xyxy, taught_xyxy).quantile(0.5, dim=0)
        fits = box_iou(apply_offsets(regions_xyxy, habit), taught_xyxy).diagonal()
        is_steady = len(fits) >= FEWEST_FOR_FRAMING and fits.median() > STEADY_IOU
        framings.append(habit * bool(is_steady and np.median(inside) < WITHIN))
    return torch.stack(framings)


def _regions_and_boxes(own: list[Exemplar]) -> tuple[Tensor, Tensor]:
    return torch.stack([e.region_xyxy for e in own]), torch.tensor([e.box.xyxy for e in own])


def _regression_targets(training_set: TrainingSet) -> dict[Exemplar, Tensor]:
    """The taught boxes without the teacher's habit, such as always taking in the hand.

    The habit is an object's median offset from its regions to its boxes. What is left, such as the
    hidden half of a half-hidden object, is worth learning, unless the boxes are loose throughout.
    """
    targets: dict[Exemplar, Tensor] = {}
    for own in training_set.exemplars_by_label():
        regions_xyxy, taught_xyxy = _regions_and_boxes(own)
        offsets = offsets_between(regions_xyxy, taught_xyxy)
        offsets -= offsets.quantile(0.5, dim=0)
        offsets *= box_iou(regions_xyxy, taught_xyxy).diagonal().median() >= LOOSE
        targets.update(zip(own, apply_offsets(regions_xyxy, offsets), strict=True))
    return targets


@dataclass(frozen=True, eq=False, kw_only=True)
class Background(Rows):
    """Regions of taught frames that lie off every box."""

    features: Tensor
    objectness: Tensor
    boxes_xyxy: Tensor
    frames: Tensor
    outside_boxes: Tensor  # (N,) False for what is most likely a part of a boxed object
    apart: Tensor  # (N,) True for what hardly touches any boxed object
    vouched: Tensor  # (N, classes) True where the frame's boxes show where that class is
    ranks: Tensor  # (N,) a random order

    def negatives(self, against: Tensor) -> Negatives:
        return Negatives(
            features=self.features,
            objectness=self.objectness,
            against=against,
            frames=self.frames,
            ranks=self.ranks,
        )


def sample_background(training_set: TrainingSet) -> Background:
    """A bounded sample, from a bounded number of frames."""
    by_frame = training_set.exemplars_by_frame()
    frames = list(islice(by_frame, max(BACKGROUND_FRAMES, 2 * len(training_set.labels))))
    frames += training_set.empty_frames + training_set.background_frames
    count = BACKGROUND_REGIONS // len(frames)
    joined = Background.join(
        [_background_of(frame, count, by_frame[frame], training_set) for frame in frames]
    )
    shuffled = joined[torch.randperm(len(joined), generator=torch.Generator().manual_seed(0))]
    return replace(shuffled, features=unpack(shuffled.features), ranks=torch.arange(len(joined)))


def _background_of(
    frame: int, count: int, exemplars: list[Exemplar], training_set: TrainingSet
) -> Background:
    """Of the frame's `count` likeliest regions. Their features stay packed."""
    objects = [box.xyxy for box in training_set.frames[frame].boxes]
    objects += [tuple(exemplar.region_xyxy.tolist()) for exemplar in exemplars]
    objects_xyxy = np.array(objects, np.float32).reshape(-1, 4)
    regions = training_set.regions(frame)[:count]
    is_off = (iou(regions.boxes_xyxy.numpy(), objects_xyxy) < OFF_OBJECT).all(axis=1)
    regions = regions[torch.from_numpy(np.flatnonzero(is_off))]
    outside = (share_inside(regions.boxes_xyxy.numpy(), objects_xyxy) < PART).all(axis=1)
    covers = share_inside(objects_xyxy, regions.boxes_xyxy.numpy()).T
    apart = outside & (covers < OFF_OBJECT).all(axis=1)

    # Any object that is not boxed may be lying about, but a frame with no boxes shows none.
    boxed_labels = {exemplar.box.label for exemplar in exemplars}
    boxed = [label in boxed_labels for label in training_set.labels]
    vouched = torch.tensor(boxed if exemplars else training_set.absent_from(frame))
    return Background(
        features=regions.features,
        objectness=regions.objectness,
        boxes_xyxy=regions.boxes_xyxy,
        frames=torch.full((len(regions),), frame),
        outside_boxes=torch.from_numpy(outside),
        apart=torch.from_numpy(apart),
        vouched=vouched.expand(len(regions), -1),
        ranks=torch.arange(len(regions)),
    )
