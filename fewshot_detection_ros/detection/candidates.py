"""From a picture's regions to `Candidates`, the boxes that may be taught objects."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from fewshot_detection_ros.core.tensors import Rows, box_area, box_iou, clipped, nms
from fewshot_detection_ros.detection.calibration import Calibrator, Signals
from fewshot_detection_ros.detection.verification import Appearances, Verifier
from fewshot_detection_ros.heads.interface import apply_offsets
from fewshot_detection_ros.memory.model import Model
from fewshot_detection_ros.perception.regions import Layout, Regions

CORRECTED_SHARE = 0.05  # what is left of the score of a thing that a teacher has corrected
MOST_BOXES = 100
SAME_OBJECT = 0.45  # IoU of two boxes with one label

SHORTLIST_REGIONS = 150
CLASSES_A_REGION = 3
SAME_REGION_IOU = 0.7
MIN_PROBABILITY_FOR_CROP = 0.01  # after the first look; below it, a crop would not save the box
LIKELY = 0.25  # a probability, after the first look
SPARE_CROPS = 3  # beyond one for each likely region; more would only reorder what no one reports
ALWAYS_CROPPED = 3  # the most object-like regions, even where the head makes nothing of them


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidates:
    boxes_xyxy: Tensor  # (N, 4) refined, and inside the picture
    classes: Tensor
    features: Tensor  # (N, channels) of their regions
    signals: Signals

    def __getitem__(self, rows: Tensor) -> "Candidates":
        return self._mapped(lambda column: column[rows])

    def to(self, device: torch.device) -> "Candidates":
        return self._mapped(lambda column: column.to(device))

    def distinct(self, calibrator: Calibrator) -> "Candidates":
        """One box for each object and class, with the signals of how they overlap."""
        alone = calibrator.alone(self.signals)
        rows = nms(self.boxes_xyxy, alone, SAME_OBJECT, self.classes)[:MOST_BOXES]
        kept = self[rows]
        corrected = kept.signals["corrected"] > 0
        kept.signals.update(overlap_signals(kept.boxes_xyxy, kept.classes, alone[rows], corrected))
        return kept

    def scores(self, calibrator: Calibrator) -> Tensor:
        """For distinct candidates, the probability that each is right."""
        scores = calibrator.overlaps(self.signals).sigmoid()
        return torch.where(self.signals["corrected"] > 0, CORRECTED_SHARE * scores, scores)

    def _mapped(self, change: Callable[[Tensor], Tensor]) -> "Candidates":
        return Candidates(
            boxes_xyxy=change(self.boxes_xyxy),
            classes=change(self.classes),
            features=change(self.features),
            signals={name: change(values) for name, values in self.signals.items()},
        )


def overlap_signals(
    boxes_xyxy: Tensor, classes: Tensor, log_odds: Tensor, corrected: Tensor
) -> Signals:
    """How much each box overlaps likelier ones, since an object should get one box and one name.

    A corrected box still counts against its own parts, but not against another name for it.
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


@dataclass(frozen=True, eq=False, kw_only=True)
class Shortlist(Rows):
    """The regions worth scoring, each with its likeliest classes. The cropped ones come first."""

    rows: Tensor  # of the regions
    cropped: Tensor
    classes: Tensor  # (N, names)
    head_scores: Tensor  # (N, names)
    probabilities: Tensor  # (N, names) by the first look


@dataclass(frozen=True, eq=False, kw_only=True)
class Crops(Rows):
    features: Tensor
    colours: Tensor
    tints: Tensor  # of their picture


class Scorer:
    def __init__(self, model: Model, layout: Layout, device: torch.device) -> None:
        self.head = model.head(device)
        self._layout = layout
        self.verifier = Verifier.from_tensors(model.part("verifier", device))
        self.calibrator = Calibrator.from_tensors(model.part("calibrator", device))

    def shortlist(self, regions: Regions) -> Shortlist:
        """The first look: the head's scores for the regions of the whole picture."""
        head_scores = self.head.scores(regions.features, regions.objectness)
        signals = _first_signals(head_scores, regions.objectness, self.verifier.objects.views)
        by_class = self.calibrator.first_look(signals).sigmoid()
        rows, classes = best_regions(by_class, regions.boxes_xyxy)
        probabilities = by_class[rows[:, None], classes]

        shape_features = self._layout.last_block(regions.features[rows])
        needs_crop = self.verifier.applies(classes, shape_features)
        listed = Shortlist(
            rows=rows,
            cropped=_worth_a_crop(rows, probabilities, needs_crop),
            classes=classes,
            head_scores=head_scores[rows[:, None], classes],
            probabilities=probabilities,
        )
        return listed[listed.cropped.byte().argsort(descending=True, stable=True)]

    def candidates(
        self, regions: Regions, listed: Shortlist, crops: Crops, height: int, width: int
    ) -> Candidates:
        """The second look: a candidate for each region and class. `crops` are of the first ones."""
        names = listed.classes.shape[1]
        classes = listed.classes.flatten()
        places = torch.arange(len(classes), device=classes.device) // names
        named = regions[listed.rows[places]]
        views = self.verifier.objects.views[listed.classes]
        first = _first_signals(listed.head_scores, regions.objectness[listed.rows], views)

        count = names * len(crops)
        own = crops[places[:count]]
        second = self.verifier.signals(
            Appearances(
                classes=classes[:count],
                crops=own.features,
                colours=own.colours,
                tints=own.tints,
                forms=self._layout.last_block(named.features[:count]),
                scenes=regions.scene().expand(count, -1),
            )
        )
        signals = {name: values.flatten() for name, values in first.items()}
        for name, values in second.items():
            signals[name] = functional.pad(values, (0, len(classes) - count))

        refined_xyxy = apply_offsets(named.boxes_xyxy, self.head.offsets(named.features, classes))
        framed_xyxy = apply_offsets(refined_xyxy, self.verifier.objects.framings[classes])
        boxes_xyxy = clipped(framed_xyxy, height, width)
        found = Candidates(
            boxes_xyxy=boxes_xyxy, classes=classes, features=named.features, signals=signals
        )
        return found[torch.where(box_area(boxes_xyxy) > 0)[0]]


def best_regions(scores: Tensor, regions_xyxy: Tensor) -> tuple[Tensor, Tensor]:
    """From (regions, classes) scores, the rows of the best distinct regions and their classes."""
    rows = nms(regions_xyxy, scores.amax(dim=1), SAME_REGION_IOU)[:SHORTLIST_REGIONS]
    return rows, scores[rows].topk(min(CLASSES_A_REGION, scores.shape[1])).indices


def _first_signals(head_scores: Tensor, objectness: Tensor, views: Tensor) -> Signals:
    """The signals that need no crop, for each region and class."""
    return {
        "head": head_scores,
        "objectness": objectness[:, None].expand_as(head_scores),
        "views": views.expand_as(head_scores),
    }


def _worth_a_crop(rows: Tensor, probabilities: Tensor, needs_crop: Tensor) -> Tensor:
    """(N,) which regions to crop, given best first. A crowded scene gets more crops."""
    budget = SPARE_CROPS + (probabilities > LIKELY).any(dim=1).sum()
    promising = (needs_crop & (probabilities > MIN_PROBABILITY_FOR_CROP)).any(dim=1)
    within_budget = promising & (promising.cumsum(dim=0) <= budget)
    eligible = needs_crop.any(dim=1)
    objectness_rank = (eligible & (rows < rows[:, None])).sum(dim=1)
    return within_budget | (eligible & (objectness_rank < ALWAYS_CROPPED))
