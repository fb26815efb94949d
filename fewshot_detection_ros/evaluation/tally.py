"""What a user would see at one threshold: objects found, false alarms, and what was confused."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from fewshot_detection_ros.core.boxes import Detections, iou
from fewshot_detection_ros.evaluation.matching import MIN_IOU, Match, Truth, match_outside_crowds


@dataclass(frozen=True)
class Decisions:
    """How good the reported boxes are. Shares lie in [0, 1], and are None if they are of none."""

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
        self._confuse(truth.objects[~matched.found], reported[matched.false_alarm])
        return matched

    def decisions(self, *labels: str) -> Decisions:
        """With the labels' boxes pooled."""
        boxes, found, false_alarms = (
            sum(counts[label] for label in labels)
            for counts in (self.boxes, self.found, self.false_alarms)
        )
        reported = found + false_alarms
        return Decisions(
            precision=found / reported if reported else None,
            recall=found / boxes if boxes else None,
            f1=2 * found / (reported + boxes) if boxes else None,
        )

    def _confuse(self, missed: Detections, false_alarms: Detections) -> None:
        """A false alarm that lies on a missed object of another label is one mistake, not two."""
        overlaps = iou(false_alarms.boxes_xyxy, missed.boxes_xyxy)
        overlaps *= false_alarms.labels[:, None] != missed.labels
        unanswered = np.ones(len(missed), bool)
        for row in np.argsort(-false_alarms.scores, kind="stable"):
            candidates = overlaps[row] * unanswered
            was = None
            if candidates.max(initial=0) >= MIN_IOU:
                unanswered[candidates.argmax()] = False
                was = missed.labels[candidates.argmax()]
            self.confusion[was, false_alarms.labels[row]] += 1
        self.confusion.update((label, None) for label in missed.labels[unanswered])
