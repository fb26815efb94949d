"""Scores masks against the true ones: COCO's mask AP, and the IoU of the objects found."""

from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from fewshot_detection_ros.core.boxes import Array, Detections, iou
from fewshot_detection_ros.evaluation.matching import MIN_IOU, Boxes
from fewshot_detection_ros.evaluation.metrics import mask_precisions
from fewshot_detection_ros.sources.frames import Frame

if TYPE_CHECKING:  # importing it loads torch
    from fewshot_detection_ros.perception.networks.sam import Segmenter

MIN_SCORE_TO_SEGMENT = 0.05  # lower scores add little to AP, and there are hundreds


@dataclass(frozen=True)
class MaskFigures:
    """Mask accuracy over the pictures in which every object has a true mask; None without any."""

    pictures: int
    ap: float | None
    ap50: float | None
    iou_of_found: float | None


class MaskScores:
    def __init__(self, segmenter: "Segmenter", labels: tuple[str, ...]) -> None:
        self._segmenter = segmenter
        self._labels = labels
        self._truths: list[Boxes] = []
        self._found: list[Detections] = []
        self._mask_ious: list[float] = []

    def add(self, frame: Frame, ranked: Detections, reported: Detections) -> None:
        truth = frame.objects
        if not all(map(truth.mask, range(len(truth)))):
            return
        self._truths.append(Boxes(truth, frame.ignored))
        likely = ranked[ranked.scores >= MIN_SCORE_TO_SEGMENT]
        self._found.append(self._segmenter.masked(frame.image_rgb, likely))
        if len(truth) and len(reported):  # segmented apart from the rest, as in `detect`
            self._mask_ious += _mask_ious(truth, self._segmenter.masked(frame.image_rgb, reported))

    def figures(self) -> MaskFigures:
        ap, ap50 = mask_precisions(self._truths, self._found, self._labels)
        mean_iou = fmean(self._mask_ious) if self._mask_ious else None
        return MaskFigures(len(self._truths), ap, ap50, mean_iou)


def _mask_ious(truth: Detections, found: Detections) -> list[float]:
    def pixels(boxes: Detections, row: int) -> Array:
        return boxes[row : row + 1].masks[0]  # type: ignore[index]

    box_ious = iou(truth.boxes_xyxy, found.boxes_xyxy) * (truth.labels[:, None] == found.labels)
    mask_ious = []
    for row in np.flatnonzero(box_ious.max(axis=1) >= MIN_IOU).tolist():
        true = pixels(truth, row)
        detected = pixels(found, int(box_ious[row].argmax()))
        mask_ious.append(float((true & detected).sum() / (true | detected).sum()))
    return mask_ious
