"""Running counts over the test pictures: hits and false alarms, and how reliable scores are."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from fewshot_detection_ros.core.boxes import Detections, iou
from fewshot_detection_ros.evaluation.matching import MIN_IOU, Match, Truth, match_outside_crowds

BINS = 10


@dataclass(frozen=True)
class Decisions:
    """How good the reported boxes are. Each lies in [0, 1], or is None if its divisor is 0."""

    precision: float | None
    recall: float | None
    f1: float | None


@dataclass
class Tally:
    """Counts by label."""

    boxes: Counter[str] = field(default_factory=Counter)
    found: Counter[str] = field(default_factory=Counter)
    false_alarms: Counter[str] = field(default_factory=Counter)
    # By (what it was, what it was called); None is no object, or no answer.
    confusion: Counter[tuple[str | None, str | None]] = field(default_factory=Counter)

    def add(self, truth: Truth, reported: Detections) -> Match:
        """Counts one picture's detections that reached the threshold."""
        matched = match_outside_crowds(truth, reported)
        self.boxes.update(truth.objects.labels)
        self.found.update(truth.objects.labels[matched.found])
        self.false_alarms.update(reported.labels[matched.false_alarm])
        self.confusion.update((label, label) for label in reported.labels[matched.hit])
        self._count_confusions(truth.objects[~matched.found], reported[matched.false_alarm])
        return matched

    def decisions(self, *labels: str) -> Decisions:
        """Returns precision, recall and F1, with the labels' boxes pooled."""
        boxes = sum(self.boxes[label] for label in labels)
        found = sum(self.found[label] for label in labels)
        reported = found + sum(self.false_alarms[label] for label in labels)
        return Decisions(
            precision=found / reported if reported else None,
            recall=found / boxes if boxes else None,
            f1=2 * found / (reported + boxes) if boxes else None,
        )

    def _count_confusions(self, missed: Detections, false_alarms: Detections) -> None:
        """Counts mistakes. A false alarm on a missed object of another label is one, not two."""
        overlaps = iou(false_alarms.boxes_xyxy, missed.boxes_xyxy)
        overlaps *= false_alarms.labels[:, None] != missed.labels
        unanswered = np.ones(len(missed), bool)
        for row in np.argsort(-false_alarms.scores, kind="stable"):
            candidates = overlaps[row] * unanswered
            true_label = None
            if candidates.max(initial=0) >= MIN_IOU:
                unanswered[candidates.argmax()] = False
                true_label = missed.labels[candidates.argmax()]
            self.confusion[true_label, false_alarms.labels[row]] += 1
        self.confusion.update((label, None) for label in missed.labels[unanswered])


@dataclass(frozen=True)
class Bin:
    """The boxes whose scores lie in one tenth of the range."""

    boxes: int
    score: float  # their mean score
    right: float  # the share of them that are hits


@dataclass
class Reliability:
    scores: list[float] = field(default_factory=list)
    hits: list[bool] = field(default_factory=list)

    def add(self, truth: Truth, ranked: Detections) -> None:
        """Counts one picture's detections, whatever their scores."""
        matched = match_outside_crowds(truth, ranked)
        counted = matched.hit | matched.false_alarm
        self.scores += ranked.scores[counted].tolist()
        self.hits += matched.hit[counted].tolist()

    def bins(self) -> list[Bin]:
        """Returns the bins that have a box, from the lowest scores up."""
        scores = np.array(self.scores)
        hits = np.array(self.hits)
        numbers = np.minimum(scores * BINS, BINS - 1).astype(int)
        members = (numbers == number for number in np.unique(numbers))
        return [Bin(int(m.sum()), float(scores[m].mean()), float(hits[m].mean())) for m in members]
