"""Assignment: for each taught box, the region that the teacher meant.

Teachers are sloppy. A box takes in the hand, jitters, or lands on the wrong thing for a while. The
object is what looks like an object, fits the box, and is there again in the other frames.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

from fewshot_detection_ros.core.boxes import Array, Detections, iou, share_inside
from fewshot_detection_ros.core.tensors import Rows
from fewshot_detection_ros.perception.crops import sharpness
from fewshot_detection_ros.perception.regions import Regions, pack, unpack

SHORTLIST = 6  # regions that each box might mean

# What counts in a region's favour, against 1 for its objectness logit:
FIT = 5.0  # log IoU with the box
INSIDE = 3.0  # log share that lies in the box, since boxes err on the large side
UNBOXED = 0.1  # log IoU, where the box is the whole picture
EDGE = 0.5  # (against it) each of that picture's edges that it touches, as a table does
HELD = 2.0  # (against it) filling only a part of a box that has a hand in it
HAND = 20.0  # (against it) its hand score
ELSEWHERE = 100.0  # (against it) being another thing: a box may be tightened, but never moved
AGREEMENT = 5.0  # the cosine to the other frames' choices

EXACT_IOU = 0.8  # with the box
SAME_BOX_IOU = 0.5
WITHIN = 0.7  # the share of a region that lies in the box, if it is a part of what was boxed
PEERS = 200  # other frames that a view is compared with
FEWEST_TO_JUDGE = 5  # with fewer views, none can be called an outlier
BLURRED = 0.4  # of the lesson's median sharpness
OUTLIER = 1.8  # times the lesson's median distance between a view and its peers
BLANK_LEVELS = 12  # of 255, between the darkest and lightest parts of a picture
MANY_THINGS = 0.42  # a median distance above this is a category, whose outliers count too

# Why a view is not fit to learn from, by its number in `Assignments.faults`.
BLANK = "black or blank"
FAULTS = ("", "unlike the rest", "blurred", BLANK)


class BoxedFrame(NamedTuple):
    objects: Detections
    image_rgb: Array
    regions: Regions
    hand_scores: Tensor  # (regions,)


@dataclass(frozen=True, eq=False, kw_only=True)
class Assignments(Rows):
    """Taught boxes, each with its region."""

    boxes: Tensor  # (V,) counted through the lesson
    faults: Tensor  # (V,)
    region_rows: Tensor  # (V,) among the regions of the box's frame
    regions_xyxy: Tensor  # (V, 4)
    packed: Tensor  # (V, channels) the region's features
    packed_scenes: Tensor  # (V, channels)

    @property
    def all_blank(self) -> bool:
        return bool((self.faults == FAULTS.index(BLANK)).all())

    def to_bytes(self) -> bytes:
        return save({name: column.contiguous() for name, column in vars(self).items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Assignments":
        return cls(**load(data))


class _Shortlist(NamedTuple):
    """The regions that one box might mean, the likeliest first."""

    options: Assignments
    scores: Tensor
    sharpness: float


def assign(frames: Iterable[BoxedFrame], judge: bool) -> Assignments:
    """A row for each of one lesson's boxes, in order. `judge` marks those not fit to learn from."""
    by_label = defaultdict(list)
    blank: list[bool] = []
    for frame in frames:
        all_blank = is_blank(frame.image_rgb)
        for label, box_xyxy in zip(frame.objects.labels, frame.objects.boxes_xyxy, strict=True):
            by_label[label].append(_shortlist(len(blank), box_xyxy, frame))
            blank.append(all_blank or is_blank(_surroundings(frame.image_rgb, box_xyxy)))
    assigned = Assignments.join([_choose(shortlists, judge) for shortlists in by_label.values()])
    assigned = assigned[assigned.boxes.argsort()]
    assigned.faults[torch.tensor(blank) & judge] = FAULTS.index(BLANK)
    return assigned


def is_blank(image_rgb: Array) -> bool:
    """Whether a picture shows nothing. Averaging first takes out a dark sensor's noise."""
    small = cv2.resize(image_rgb, (32, 24), interpolation=cv2.INTER_AREA)
    return bool(np.ptp(small, axis=(0, 1)).max() < BLANK_LEVELS)


def _surroundings(image_rgb: Array, box_xyxy: Array) -> Array:
    """A box with as much again on each side. An object of one colour still has its outline here."""
    margin_xy = box_xyxy[2:] - box_xyxy[:2] + 1
    x1, y1, x2, y2 = (box_xyxy + np.r_[-margin_xy, margin_xy]).clip(0).astype(int)
    return image_rgb[y1:y2, x1:x2]


def shortlisted(box_xyxy: Array, frame: BoxedFrame) -> tuple[Tensor, Tensor]:
    """The scores and the rows of the regions that a box might mean, the likeliest first."""
    scores, rows = _region_scores(box_xyxy[None], frame).sort(descending=True, stable=True)
    return scores[:SHORTLIST], rows[:SHORTLIST]


def _shortlist(number: int, box_xyxy: Array, frame: BoxedFrame) -> _Shortlist:
    scores, rows = shortlisted(box_xyxy, frame)
    listed = frame.regions[rows]
    listed_xyxy = listed.boxes_xyxy.numpy()
    options = Assignments(
        boxes=torch.full_like(rows, number),
        faults=torch.zeros_like(rows),
        region_rows=rows,
        regions_xyxy=listed.boxes_xyxy,
        packed=pack(listed.features),
        packed_scenes=pack(frame.regions.scene()[None]).expand(SHORTLIST, -1),
    )
    return _Shortlist(options, scores, sharpness(frame.image_rgb, listed_xyxy[0]))


def _region_scores(box_xyxy: Array, frame: BoxedFrame) -> Tensor:
    """(regions,) how likely each is what the box means, going by its own frame alone."""
    regions_xyxy = frame.regions.boxes_xyxy.numpy()
    overlap = torch.from_numpy(iou(regions_xyxy, box_xyxy)[:, 0]).clamp(min=1e-9)
    inside = torch.from_numpy(share_inside(regions_xyxy, box_xyxy)[:, 0]).clamp(min=1e-9)
    # Where a box fits a hand exactly, it is the hand that is meant.
    hand_scores = frame.hand_scores.clamp(min=0) * (overlap < EXACT_IOU)
    elsewhere = (overlap < SAME_BOX_IOU) & (inside < WITHIN)

    height, width = frame.image_rgb.shape[:2]
    fit = FIT * overlap.log()
    if (box_xyxy == (0, 0, width, height)).all():  # it says only that the object is there
        fit = UNBOXED * overlap.log() - edge_penalties(regions_xyxy, width, height)
    elif ((hand_scores > 0) & (inside > 0.5)).any():  # then the object may be a small part
        fit = torch.maximum(fit, overlap.log() - HELD)

    scores: Tensor = frame.regions.objectness + fit + INSIDE * inside.log()
    return scores - HAND * hand_scores - ELSEWHERE * elsewhere


def edge_penalties(regions_xyxy: Array, width: int, height: int) -> Tensor:
    touched = np.abs(regions_xyxy - (0, 0, width, height)) < 0.02 * max(width, height)
    return EDGE * torch.from_numpy(touched.sum(axis=1))


def _choose(shortlists: list[_Shortlist], judge: bool) -> Assignments:
    """One region for each box of one object."""
    if not judge or len(shortlists) < FEWEST_TO_JUDGE:
        return Assignments.join([each.options[:1] for each in shortlists])
    options = Assignments.join([each.options for each in shortlists])
    packed = options.packed.unflatten(0, (len(shortlists), SHORTLIST))
    scores = torch.stack([each.scores for each in shortlists])

    starts = SHORTLIST * torch.arange(len(shortlists))
    chosen = options[starts]
    for _ in range(2):  # each frame's choice informs the others'
        agreement = _agreement(packed, chosen.packed)
        chosen = options[starts + (scores + AGREEMENT * agreement).argmax(dim=1)]
    sharpnesses = torch.tensor([each.sharpness for each in shortlists])
    return replace(chosen, faults=_faults(chosen.packed, sharpnesses))


def _faults(packed: Tensor, sharpnesses: Tensor) -> Tensor:
    """(V,) numbers in `FAULTS`."""
    distances = (1 - _agreement(packed[:, None], packed)[:, 0]).clamp(min=0.05)
    if distances.median() > MANY_THINGS:
        return torch.zeros(len(packed), dtype=torch.long)
    typical = distances <= OUTLIER * distances.median()
    blurred = sharpnesses < BLURRED * sharpnesses[typical].median()
    return torch.where(blurred, FAULTS.index("blurred"), ~typical * FAULTS.index("unlike the rest"))


def _agreement(options: Tensor, chosen: Tensor) -> Tensor:
    """(V, options) each option's mean cosine to the closest third of the other views' choices."""
    peers = torch.linspace(0, len(chosen) - 1, min(len(chosen), PEERS)).round().long()
    peer_features = unpack(chosen[peers])
    by_option = [unpack(option) @ peer_features.T for option in options.unbind(dim=1)]
    is_itself = torch.arange(len(chosen))[:, None] == peers
    cosines = torch.stack(by_option, dim=1).masked_fill(is_itself[:, None], -1)
    return cosines.topk(max(len(peers) // 3, 2), dim=2).values.mean(dim=2)
