"""Holds what the nodes answered in the demo, and scores how often they were right."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from fewshot_detection_ros.core.boxes import Detections, iou
from fewshot_detection_ros.demo.staging import Scene, StagedLesson
from fewshot_detection_ros.evaluation.matching import MIN_IOU


@dataclass(frozen=True, eq=False)
class LessonRecord:
    lesson: StagedLesson
    teacher_boxes: list[Detections | None]  # for each frame; None where no answer came
    frames_used: int


@dataclass(frozen=True, eq=False)
class SceneRecord:
    scene: Scene
    detections: list[Detections | None]


@dataclass
class Score:
    """Counts hits over every frame. A frame that got no answer misses all its objects."""

    labels: list[str]  # the taught ones
    frames: int = 0
    answered: int = 0
    shown: Counter[str] = field(default_factory=Counter)
    hits: Counter[str] = field(default_factory=Counter)
    wrong_boxes: int = 0  # on the backdrop, an untaught or another object, or twice on one

    def add(self, truth: Detections, found: Detections | None) -> None:
        self.frames += 1
        self.shown.update(label for label in truth.labels if label in self.labels)
        if found is None:
            return
        self.answered += 1
        right = iou(truth.boxes_xyxy, found.boxes_xyxy) >= MIN_IOU
        right &= truth.labels[:, None] == found.labels
        hit = np.any(right, axis=1)
        self.hits.update(truth.labels[hit])
        self.wrong_boxes += len(found) - int(hit.sum())

    def hit_rate(self, label: str | None = None) -> float:
        """Returns the share of appearances in which one object, or any, was found."""
        labels = self.labels if label is None else [label]
        shown = sum(self.shown[each] for each in labels)
        return sum(self.hits[each] for each in labels) / max(shown, 1)
