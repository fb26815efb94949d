"""What the teacher is shown: the learner's state and, in a lesson, the box and one hint."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np

from fewshot_detection_ros.core.boxes import Array, areas
from fewshot_detection_ros.core.drawing import colour_of, draw_banner, draw_box
from fewshot_detection_ros.teaching.sampling import Sample

Progress = Callable[[Iterable[Any]], Iterable[Any]]  # wraps frames, to count or interrupt them

SMALL = 0.1  # the root of a box's share of the picture: the networks see it in two or three cells
BLURRED = 0.5  # of the lesson's median sharpness
SAME_SIDE = 0.95  # the cosine between two views that teach nothing new
PATIENCE = 4  # such views in a row, before the teacher is asked to turn the object


@dataclass(frozen=True)
class Status:
    """The fields of a `LearnerStatus` message."""

    state: str = "idle"
    label: str = ""
    collected: int = 0
    wanted: int = 0
    success: bool = True
    message: str = ""
    model_version: int = 0


@dataclass(frozen=True, eq=False)
class Feedback:
    sample: Sample
    label: str
    box_xyxy: Array | None
    collected: int
    wanted: int
    hint: str

    def picture(self) -> Array:
        canvas = self.sample.image_rgb.copy()
        colour = colour_of(self.label)
        if self.box_xyxy is not None:
            draw_box(canvas, self.box_xyxy, self.label, colour)
        text = f"{self.collected}/{self.wanted}  {self.hint}"
        draw_banner(canvas, text, self.collected / self.wanted, colour)
        return canvas


class Hints:
    """Follows one lesson's views of its object, and says what would most improve the next."""

    def __init__(self) -> None:
        self._sharpnesses: deque[float] = deque(maxlen=20)
        self._features: deque[Array] = deque(maxlen=PATIENCE)

    def hint(self, image_rgb: Array, box_xyxy: Array, sharpness: float, feature: Array) -> str:
        self._sharpnesses.append(sharpness)
        self._features.append(feature)
        height, width = image_rgb.shape[:2]
        shares = box_xyxy / (width, height, width, height)
        if sharpness < BLURRED * median(self._sharpnesses):
            return "too blurred: move it more slowly"
        if ((shares < 0.005) | (shares > 0.995)).any():
            return "keep all of it in view"
        if np.sqrt(areas(shares)) < SMALL:
            return "closer"
        same = [each @ feature > SAME_SIDE for each in self._features]
        return "turn it" if sum(same) == PATIENCE else "good"
