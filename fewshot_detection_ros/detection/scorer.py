"""`Scorer`: a model's part in detection, from regions to scored boxes.

It is tensors in and tensors out. No shape depends on a value and nothing is read back, so a GPU is
given all of `shortlist`, or all of `candidates` and `verdicts`, without waiting for the host.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from fewshot_detection_ros.core.tensor_boxes import box_area, clipped
from fewshot_detection_ros.core.tensors import Rows
from fewshot_detection_ros.detection.calibration import Calibrator, Signals
from fewshot_detection_ros.detection.candidates import Candidates, best_regions
from fewshot_detection_ros.detection.verification import Appearances, Verifier
from fewshot_detection_ros.heads.offsets import apply_offsets
from fewshot_detection_ros.memory.model import Model
from fewshot_detection_ros.perception.features import Layout
from fewshot_detection_ros.perception.regions import Regions

# Probabilities, after the first look:
HOPELESS = 0.01  # a crop would not save it
LIKELY = 0.25
SPARE_CROPS = 3  # beyond one for each likely region; more would only reorder what no one reports
PROMINENT = 3  # the most object-like regions get a crop, even where the head makes nothing of them


@dataclass(frozen=True, eq=False, kw_only=True)
class Shortlist(Rows):
    """The regions worth judging, each under its likeliest names. Those to be cropped come first."""

    rows: Tensor  # of the regions
    real: Tensor  # False for those that only fill the list
    cropped: Tensor
    classes: Tensor  # (N, names)
    head_scores: Tensor  # (N, names)
    chances: Tensor  # (N, names) by the first look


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
        """The first look."""
        head_scores = self.head.scores(regions.features, regions.objectness)
        signals = _first_signals(head_scores, regions.objectness, self.verifier.objects.views)
        all_chances = self.calibrator.first_look(signals).sigmoid()
        rows, real, classes = best_regions(all_chances, regions.boxes_xyxy)

        chances = all_chances[rows[:, None], classes] * real[:, None]
        forms = self._layout.last_block(regions.features[rows])
        telling = self.verifier.applies(classes, forms) & real[:, None]
        listed = Shortlist(
            rows=rows,
            real=real,
            cropped=_worth_a_crop(rows, chances, telling),
            classes=classes,
            head_scores=head_scores[rows[:, None], classes],
            chances=chances,
        )
        return listed[listed.cropped.byte().argsort(descending=True, stable=True)]

    def candidates(
        self, regions: Regions, listed: Shortlist, crops: Crops, height: int, width: int
    ) -> Candidates:
        """The second look. `crops` are those of the cropped regions, and any more are ignored."""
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
        looked = torch.stack(list(second.values())).where(listed.cropped[places[:count]], 0)
        signals |= zip(second, functional.pad(looked, (0, len(classes) - count)), strict=True)

        offsets = self.head.offsets(named.features, classes)
        framed = apply_offsets(
            apply_offsets(named.boxes_xyxy, offsets), self.verifier.objects.framings[classes]
        )
        boxes_xyxy = clipped(framed, height, width)
        return Candidates(
            boxes_xyxy=boxes_xyxy,
            classes=classes,
            features=named.features,
            real=listed.real[places] & (box_area(boxes_xyxy) > 0),
            signals=signals,
        )

    def verdicts(self, candidates: Candidates) -> tuple[Candidates, Tensor, Signals]:
        """The distinct candidates, best first, their scores, and what each signal adds to those."""
        distinct = candidates.distinct(self.calibrator)
        scores, rows = distinct.scores(self.calibrator).sort(descending=True, stable=True)
        best_first = distinct[rows]
        return best_first, scores, self.calibrator.terms(best_first.signals)


def _first_signals(head_scores: Tensor, objectness: Tensor, views: Tensor) -> Signals:
    """Those that need no crop, for each region and class."""
    return {
        "head": head_scores,
        "objectness": objectness[:, None].expand_as(head_scores),
        "views": views.expand_as(head_scores),
    }


def _worth_a_crop(rows: Tensor, chances: Tensor, telling: Tensor) -> Tensor:
    """(N,) of regions that come best first. A crowded scene gets more crops."""
    budget = SPARE_CROPS + (chances > LIKELY).any(dim=1).sum()
    hopeful = (telling & (chances > HOPELESS)).any(dim=1)
    could_tell = telling.any(dim=1)
    more_object_like = (could_tell & (rows < rows[:, None])).sum(dim=1)
    within_budget = hopeful & (hopeful.cumsum(dim=0) <= budget)
    return within_budget | (could_tell & (more_object_like < PROMINENT))
