"""Size as evidence: with depth, a small cup is not the large one, and a poster is not the object.

A box's size has a likelihood under an object's taught sizes, at most 1, which multiplies its odds.
Between objects that look the same a head decides by chance, so there size chooses the name.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewshot_detection_ros.core.boxes import Array, iou
from fewshot_detection_ros.detection.candidates import SAME_OBJECT
from fewshot_detection_ros.detection.scored_boxes import ScoredBoxes
from fewshot_detection_ros.memory.lessons import StoredLesson
from fewshot_detection_ros.perception.camera import DepthMap
from fewshot_detection_ros.perception.depth.sizes import Size, size_of

FEWEST_VIEWS = 3
LOG_SIZE_TOLERANCE = 0.08  # boxes are this loose
LOG_SIZE_SIGMA = 0.06  # how fast the likelihood falls beyond that
MIN_LIKELIHOOD = 0.003
MIN_COPY_PROBABILITY = 0.05  # that it is a copy of another size, however right it looks
FLAT = 0.5  # of the taught relief, under which a box and its surroundings are one surface
NOISE_M = 0.01  # less relief than this may be only the sensor's
WORTH_MEASURING = 0.02  # a score


def sizes_taught_m(lessons: Iterable[StoredLesson], labels: Sequence[str]) -> Array:
    """(labels, 3) the least and the most diagonal, and the relief; 0 if unknown.

    Lessons may show one label at several sizes. Within each, a few odd frames are errors.
    """
    ranges_m: dict[str, list[Array]] = {label: [] for label in labels}
    for lesson in (each for each in lessons if not each.correction):
        boxes = [box for frame in lesson.frames for box in frame.shown if box.size_m]
        for label in {box.label for box in boxes} & ranges_m.keys():
            sizes_m = np.array([box.size_m for box in boxes if box.label == label])
            if len(sizes_m) >= FEWEST_VIEWS:
                diagonals_m = np.percentile(sizes_m[:, 0], (10, 90))
                ranges_m[label].append(np.append(diagonals_m, np.percentile(sizes_m[:, 1], 25)))
    table_m = np.zeros((len(labels), 3), np.float32)
    for row, label in enumerate(labels):
        if ranges_m[label]:
            least_m, most_m, relief_m = np.transpose(ranges_m[label])
            table_m[row] = least_m.min(), most_m.max(), relief_m.min()
    return table_m


@dataclass(frozen=True, eq=False)
class SizeCheck:
    labels: Sequence[str]
    table_m: Array  # from `sizes_taught_m`
    look_alikes: Array  # (labels, labels) bool

    def weighed(self, scored: ScoredBoxes, depth: DepthMap, shape: tuple[int, ...]) -> ScoredBoxes:
        found = scored.detections
        labels = found.labels.copy()
        scores = found.scores.copy()
        diagonals_m = np.zeros(len(found))
        likely = range((found.scores > WORTH_MEASURING).sum())  # they come first
        overlaps = iou(found.boxes_xyxy, found.boxes_xyxy)
        fits = np.ones(len(found), np.float32)
        for row in likely:
            size = size_of(found.boxes_xyxy[row], depth, shape)
            labels[row], fits[row] = self._best_fit(labels[row], size)
            diagonals_m[row] = np.nan_to_num(size.least_m)
            now_one = (labels[:row] == labels[row]) & (found.labels[:row] != found.labels[row])
            for first in np.flatnonzero(now_one & (overlaps[row, :row] > SAME_OBJECT))[:1]:
                scores[first] = min(scores[first] + scores[row], 1)
                scores[row] = 0
        scores *= fits / (fits + (1 - fits) * np.maximum(1 - scores, MIN_COPY_PROBABILITY))
        return scored.revised(replace(found, labels=labels, scores=scores), "size", diagonals_m)

    def _best_fit(self, label: str, seen: Size) -> tuple[str, float]:
        own = self.labels.index(label)
        twins = np.flatnonzero(self.look_alikes[own] & (self.table_m[:, 0] > 0)).tolist()
        fits = {row: _likelihood(self.table_m[row], seen) for row in (own, *twins)}
        best = max(fits, key=fits.__getitem__)
        row = best if fits[best] > 2 * fits[own] else own
        return self.labels[row], fits[row]


def _likelihood(taught_m: Array, seen: Size) -> float:
    least_m, most_m, relief_m = taught_m
    if not (least_m and most_m) or np.isnan(seen.least_m):
        return 1.0
    if relief_m > NOISE_M and seen.unevenness_m < FLAT * relief_m:
        return MIN_LIKELIHOOD
    gap = np.log(max(seen.least_m / most_m, least_m / max(seen.most_m, 1e-6), 1))
    excess = max(gap - LOG_SIZE_TOLERANCE, 0) / LOG_SIZE_SIGMA
    return max(float(np.exp(-0.5 * excess**2)), MIN_LIKELIHOOD)
