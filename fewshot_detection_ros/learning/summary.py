"""What a lesson showed: for each box, the region that the teacher meant.

Teachers are sloppy. A box takes in the hand, jitters, or lands on the wrong thing for a while. The
object is what looks like an object, fits the box, and is there again in the other frames.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

import torch
from safetensors.torch import load, save
from torch import Tensor
from torchvision.ops import box_iou

from fewshot_detection_ros.boxes import Array
from fewshot_detection_ros.heads.interface import Rows
from fewshot_detection_ros.learning.memory import Box, Lesson
from fewshot_detection_ros.perception.appearance import colours, sharpness
from fewshot_detection_ros.perception.regions import Regions, pack, unpack

CANDIDATES = 6  # regions that each box might mean
FIT = 4.0  # what log IoU with the box counts, against 1 for the objectness logit
AGREEMENT = 10.0  # and what the cosine to the other frames' choices counts
PEERS = 200
FEWEST_TO_JUDGE = 5  # with fewer views, none can be called odd
BLURRED = 0.4  # of the lesson's median sharpness
ODD = 1.6  # times the lesson's median distance between a view and its peers


@dataclass(frozen=True, eq=False)
class Sights(Rows):
    """Boxes of a lesson that are fit to learn from."""

    boxes: Tensor  # (V,) ids in the memory
    regions: Tensor  # (V,) the row in its frame's regions that stands for the box
    packed: Tensor  # (V, channels) that region's features
    colours: Tensor  # (V, 2, bins)
    scenes: Tensor  # (V, channels) packed

    def to_bytes(self) -> bytes:
        return save({name: column.contiguous() for name, column in vars(self).items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Sights":
        return cls(**load(data))


@dataclass(frozen=True, eq=False)
class _Candidates(Rows):
    boxes: Tensor  # (V,)
    sharpness: Tensor  # (V,)
    scenes: Tensor  # (V, channels)
    regions: Tensor  # (V, CANDIDATES), as are the first two axes of the rest
    merits: Tensor
    packed: Tensor
    colours: Tensor


def summarise(lesson: Lesson, read: Callable[[int], tuple[Array, Regions]]) -> Sights | None:
    """`read` gives a frame's picture and regions. A lesson without boxes has no summary."""
    by_label = defaultdict(list)
    shown = (box for box in lesson.boxes if not box.ignored)
    for frame, boxes in groupby(shown, lambda box: box.frame):
        image_rgb, regions = read(frame)
        for box in boxes:
            by_label[box.label].append(_candidates(box, image_rgb, regions))
    sights = [_choose(_Candidates.join(views), lesson.correction) for views in by_label.values()]
    return Sights.join(sights) if sights else None


def _candidates(box: Box, image_rgb: Array, regions: Regions) -> _Candidates:
    overlaps = box_iou(regions.boxes_xyxy, torch.tensor([box.xyxy]))[:, 0]
    merits, rows = (regions.objectness + FIT * overlaps.clamp(min=1e-9).log()).topk(CANDIDATES)
    boxes_xyxy = regions.boxes_xyxy[rows].numpy()
    return _Candidates(
        torch.tensor([box.id]),
        torch.tensor([sharpness(image_rgb, boxes_xyxy[0])]),
        pack(regions.scene()[None]),
        rows[None],
        merits[None],
        pack(regions.features[rows])[None],
        colours(image_rgb, boxes_xyxy)[None].half(),
    )


def _choose(views: _Candidates, keep_all: bool) -> Sights:
    """One candidate for each box of one object, then only the sharp views that fit the rest."""
    every = torch.arange(len(views))
    chosen = torch.zeros_like(every)
    if len(views) < FEWEST_TO_JUDGE or keep_all:
        sound = torch.ones(len(views), dtype=torch.bool)
    else:
        for _ in range(2):
            agreement = _agreement(views.packed, views.packed[every, chosen])
            chosen = (views.merits + AGREEMENT * agreement).argmax(dim=1)
        picked = views.packed[every, chosen]
        distances = (1 - _agreement(picked[:, None], picked)[:, 0]).clamp(min=0.05)
        sound = distances <= ODD * distances.median()
        sound &= views.sharpness >= BLURRED * views.sharpness[sound].median()
    columns = views.regions, views.packed, views.colours
    return Sights(views.boxes, *(column[every, chosen] for column in columns), views.scenes)[sound]


def _agreement(candidates: Tensor, picked: Tensor) -> Tensor:
    """(V, candidates) mean cosine to the closest third of the other frames' choices."""
    peers = torch.linspace(0, len(picked) - 1, min(len(picked), PEERS)).round().long()
    theirs, itself = unpack(picked[peers]), torch.arange(len(picked))[:, None] == peers
    cosines = torch.stack([unpack(packed) @ theirs.T for packed in candidates.unbind(dim=1)], dim=1)
    closest = cosines.masked_fill(itself[:, None], -1).topk(max(len(peers) // 3, 2), dim=2)
    return closest.values.mean(dim=2)
