"""Measures calibration: of the boxes scored near p, a share p should be right."""

from dataclasses import dataclass, field

import numpy as np

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.evaluation.matching import Truth, match_outside_crowds

BINS = 10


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
