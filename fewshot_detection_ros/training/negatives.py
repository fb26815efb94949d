"""What is not a taught object: the lessons' background."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from fewshot_detection_ros.core.boxes import iou, share_inside
from fewshot_detection_ros.core.tensors import Rows
from fewshot_detection_ros.heads.interface import Negatives
from fewshot_detection_ros.perception.features import unpack
from fewshot_detection_ros.training.training_set import Exemplar, TrainingSet

OFF_OBJECT = 0.4  # IoU
PART = 0.8  # the share of a region that lies in a box
BACKGROUND_FRAMES = 120
BACKGROUND_REGIONS = 12_000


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
