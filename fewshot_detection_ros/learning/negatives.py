"""What is not a taught object: the lessons' background, and what the teacher denied."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import nms

from fewshot_detection_ros.boxes import iou, share_inside
from fewshot_detection_ros.heads.interface import Negatives, Positives, Rows
from fewshot_detection_ros.learning.candidates import PART
from fewshot_detection_ros.learning.recall import Recall
from fewshot_detection_ros.perception.regions import unpack

OFF_OBJECT = 0.4  # IoU
ON_OBJECT = 0.6
POINTED_OUT = 30.0  # the weight of a negative that the teacher pointed at
DENIED_IN_A_ROOM = 8
SAME_VIEW = 0.95  # cosine; two look-alikes in one room reach 0.93
BACKGROUND_FRAMES = 120
BACKGROUND_REGIONS = 12_000


@dataclass(frozen=True, eq=False)
class Background(Rows):
    """Regions of taught frames that lie off every box."""

    features: Tensor
    objectness: Tensor
    boxes_xyxy: Tensor
    pictures: Tensor
    apart: Tensor  # (N,) False inside a box, where a region is most likely a part of that object
    cleared: Tensor  # (N, classes) True where the teacher vouched for its frame

    def negatives(self, against: Tensor) -> Negatives:
        return Negatives(self.features, self.objectness, against.float(), self.pictures)


def background(recall: Recall) -> Background:
    """A bounded sample, in a random order.

    A frame vouches only for the labels boxed in it: any other object may be lying about.
    """
    in_use = recall.shown_by_frame()
    unboxed = [
        frame
        for lesson in recall.lessons
        for frame in lesson.frames
        if not lesson.correction and frame not in recall.boxes
    ]
    frames = list(islice(in_use, max(BACKGROUND_FRAMES, 2 * len(recall.labels))))
    frames += _spread(recall.empty_frames) + _spread(unboxed)
    count = BACKGROUND_REGIONS // len(frames)
    parts = []
    for frame in frames:
        regions, boxes = recall.packed_regions(frame)[:count], recall.boxes.get(frame, [])
        objects = [box.xyxy for box in boxes]
        objects += [tuple(sight.region_xyxy.tolist()) for sight in in_use[frame]]
        found, taken = regions.boxes_xyxy.numpy(), np.array(objects, np.float32).reshape(-1, 4)
        rows = torch.from_numpy(np.flatnonzero((iou(found, taken) < OFF_OBJECT).all(axis=1)))
        apart = torch.from_numpy((share_inside(found, taken) < PART).all(axis=1))[rows]
        vouched = {sight.box.label for sight in in_use[frame]} or recall.labels
        cleared = torch.tensor([label in vouched for label in recall.labels]).expand(len(rows), -1)
        off = regions[rows]
        pictures = torch.full_like(rows, frame)
        parts.append(
            Background(off.features, off.objectness, off.boxes_xyxy, pictures, apart, cleared)
        )
    joined = Background.join(parts)
    shuffled = joined[torch.randperm(len(joined), generator=torch.Generator().manual_seed(0))]
    return replace(shuffled, features=unpack(shuffled.features))


def _spread(frames: list[int]) -> list[int]:
    return frames[:: len(frames) // (BACKGROUND_FRAMES // 2) + 1]


def denied_objects(recall: Recall, views: Positives) -> list[Negatives]:
    """What the teacher said is not a taught object.

    "That is not the mug" says nothing about any other object. "None of these are mine" denies
    whatever in the room looks most like a taught view. The teacher's last word counts: to teach
    the same view afterwards takes the denial back.
    """
    classes = torch.eye(len(recall.labels))
    denied = []
    for sight in recall.denied:
        region = recall.regions(sight.box.frame)[torch.tensor([sight.region])]
        denied.append(
            (sight.box.frame, region, classes[recall.labels.index(sight.box.label)][None])
        )
    for frame in _spread(recall.empty_frames):
        regions = recall.regions(frame)
        cosines, nearest = (regions.features @ views.features.T).max(dim=1)
        rows = nms(regions.boxes_xyxy, cosines, ON_OBJECT)[:DENIED_IN_A_ROOM]
        denied.append((frame, regions[rows], classes[views.classes[nearest[rows]]]))
    negatives = (
        Negatives(r.features, r.objectness, POINTED_OUT * against, torch.full((len(r),), frame))
        for frame, r, against in denied
    )
    return [each[~_taught_since(each, views)] for each in negatives]


def _taught_since(denied: Negatives, views: Positives) -> Tensor:
    later = (views.pictures > denied.pictures[:, None]) & (denied.against[:, views.classes] > 0)
    return (later & (denied.features @ views.features.T > SAME_VIEW)).any(dim=1)
