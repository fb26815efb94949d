"""From recalled views to a head's `Examples`."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor
from torchvision.ops import box_iou, nms

from fewshot_detection_ros.heads.interface import Negatives, Positives, Rows, Supports
from fewshot_detection_ros.heads.offsets import offsets_between
from fewshot_detection_ros.learning.recall import Recall, Sight
from fewshot_detection_ros.perception.regions import Regions

ON_OBJECT = 0.6  # IoU
OFF_OBJECT = 0.4
TRUSTED_BOX = 0.8  # a box that fits its region worse may hold a hand, which refinement would learn
SUPPORT_REGIONS = 8
POINTED_OUT = 30.0  # the weight of a negative that the teacher pointed at
DENIED_IN_A_ROOM = 8
BACKGROUND_FRAMES = 120
BACKGROUND_REGIONS = 12_000


@dataclass(frozen=True, eq=False)
class Background(Rows):
    """Regions of taught frames that lie off every box."""

    features: Tensor
    objectness: Tensor
    boxes_xyxy: Tensor
    pictures: Tensor
    cleared: Tensor  # (N, classes) True where the teacher vouched for its frame

    def negatives(self, against: Tensor) -> Negatives:
        return Negatives(self.features, self.objectness, against.float(), self.pictures)


def shown_objects(recall: Recall) -> tuple[Positives, Supports]:
    by_frame = defaultdict(list)
    for order, sight in enumerate(recall.shown):
        by_frame[sight.box.frame].append((order, sight))
    views = {}
    for frame, sights in by_frame.items():
        regions = recall.regions(frame)
        for order, sight in sights:
            views[order] = _view(sight, regions, recall.labels.index(sight.box.label))
    ordered = [views[order] for order in sorted(views)]
    positives, supports = zip(*ordered, strict=True)
    return Positives.join(list(positives)), Supports.join(list(supports))


def _view(sight: Sight, regions: Regions, label: int) -> tuple[Positives, Supports]:
    overlaps = box_iou(regions.boxes_xyxy, regions.boxes_xyxy[sight.region][None])[:, 0]
    on = regions[sight.region : sight.region + 1]
    taught = torch.tensor([sight.box.xyxy])
    offsets = offsets_between(on.boxes_xyxy, taught)
    offsets[box_iou(on.boxes_xyxy, taught)[:, 0] < TRUSTED_BOX] = torch.nan
    positives = Positives(
        on.features,
        on.objectness,
        torch.tensor([label]),
        torch.ones(1),
        offsets,
        torch.tensor([sight.box.frame]),
    )
    rows = torch.arange(SUPPORT_REGIONS)
    rows[-1] = max(sight.region, SUPPORT_REGIONS - 1)
    seen = regions[rows]
    support = seen.features, seen.objectness, overlaps[rows], torch.tensor(label)
    return positives, Supports(*(column[None] for column in support))


def background(recall: Recall) -> Background:
    """A bounded sample, in a random order.

    A frame vouches only for the labels boxed in it: any other object may be lying about.
    """
    in_use: dict[int, list[Sight]] = defaultdict(list)
    for sight in recall.shown:
        in_use[sight.box.frame].append(sight)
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
        regions, boxes = recall.regions(frame), recall.boxes.get(frame, [])
        objects = [box.xyxy for box in boxes]
        objects += [tuple(regions.boxes_xyxy[sight.region].tolist()) for sight in in_use[frame]]
        overlaps = box_iou(regions.boxes_xyxy[:count], torch.tensor(objects).reshape(-1, 4))
        rows = torch.where((overlaps < OFF_OBJECT).all(dim=1))[0]
        vouched = {sight.box.label for sight in in_use[frame]} or recall.labels
        cleared = torch.tensor([label in vouched for label in recall.labels]).expand(len(rows), -1)
        off = regions[rows]
        pictures = torch.full_like(rows, frame)
        parts.append(Background(off.features, off.objectness, off.boxes_xyxy, pictures, cleared))
    joined = Background.join(parts)
    return joined[torch.randperm(len(joined), generator=torch.Generator().manual_seed(0))]


def _spread(frames: list[int]) -> list[int]:
    return frames[:: len(frames) // (BACKGROUND_FRAMES // 2) + 1]


def denied_objects(recall: Recall, views: Positives) -> list[Negatives]:
    """What the teacher said is not a taught object.

    "That is not the mug" says nothing about any other object. "None of these are mine" denies
    whatever in the room looks most like a taught view.
    """
    classes = torch.eye(len(recall.labels))
    denied = []
    for sight in recall.denied:
        region = recall.regions(sight.box.frame)[sight.region : sight.region + 1]
        denied.append(
            (sight.box.frame, region, classes[recall.labels.index(sight.box.label)][None])
        )
    for frame in _spread(recall.empty_frames):
        regions = recall.regions(frame)
        cosines, nearest = (regions.features @ views.features.T).max(dim=1)
        rows = nms(regions.boxes_xyxy, cosines, ON_OBJECT)[:DENIED_IN_A_ROOM]
        denied.append((frame, regions[rows], classes[views.classes[nearest[rows]]]))
    return [
        Negatives(r.features, r.objectness, POINTED_OUT * against, torch.full((len(r),), frame))
        for frame, r, against in denied
    ]
