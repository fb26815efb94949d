"""What a user would see at one threshold: objects found, false alarms, and what was confused."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from fewshot_detection_ros.boxes import Array, Detections, iou, share_inside
from fewshot_detection_ros.evaluation.matching import MIN_IOU, Match, Truth, match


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
        matched = match(truth, reported)
        matched = Match(
            matched.hit, matched.false_alarm & ~_in_crowd(truth, reported), matched.found
        )
        self.boxes.update(truth.objects.labels)
        self.found.update(truth.objects.labels[matched.found])
        self.false_alarms.update(reported.labels[matched.false_alarm])
        self.confusion.update((label, label) for label in reported.labels[matched.hit])
        self._confuse(truth.objects[~matched.found], reported[matched.false_alarm])
        return matched

    def _confuse(self, missed: Detections, false_alarms: Detections) -> None:
        """A false alarm that lies on a missed object of another label is one mistake, not two."""
        overlaps = iou(false_alarms.boxes_xyxy, missed.boxes_xyxy)
        overlaps *= false_alarms.labels[:, None] != missed.labels
        unanswered = np.ones(len(missed), bool)
        for row in np.argsort(-false_alarms.scores, kind="stable"):
            candidates, was = overlaps[row] * unanswered, None
            if candidates.max(initial=0) >= MIN_IOU:
                unanswered[candidates.argmax()] = False
                was = missed.labels[candidates.argmax()]
            self.confusion[was, false_alarms.labels[row]] += 1
        self.confusion.update((label, None) for label in missed.labels[unanswered])


def _in_crowd(truth: Truth, reported: Detections) -> Array:
    """Which detections lie mostly within an ignored box of their label, as COCO excuses them."""
    inside = share_inside(reported.boxes_xyxy, truth.ignored.boxes_xyxy) >= MIN_IOU
    return np.any(inside & (reported.labels[:, None] == truth.ignored.labels), axis=1)
