"""Masks against the true ones: COCO's mask AP, and the IoU of the objects that were found."""

from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

from fewshot_detection_ros.core.boxes import Array, Detections, iou
from fewshot_detection_ros.evaluation.matching import MIN_IOU, Boxes
from fewshot_detection_ros.evaluation.metrics import mask_precisions
from fewshot_detection_ros.sources.frames import Frame

if TYPE_CHECKING:  # it brings torch
    from fewshot_detection_ros.perception.networks.sam import Segmenter

WORTH_A_MASK = 0.05  # lower scores add little to AP, and there are hundreds


@dataclass(frozen=True)
class MaskFigures:
    """Over the test pictures in which every object has a true mask. None without any."""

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
        self._overlaps: list[float] = []

    def add(self, frame: Frame, ranked: Detections, reported: Detections) -> None:
        truth = frame.objects
        if not all(map(truth.mask, range(len(truth)))):
            return
        self._truths.append(Boxes(truth, frame.ignored))
        likely = ranked[ranked.scores >= WORTH_A_MASK]
        self._found.append(self._segmenter.masked(frame.image_rgb, likely))
        if len(truth) and len(reported):  # by themselves, as `detect` has them
            self._overlaps += _overlaps(truth, self._segmenter.masked(frame.image_rgb, reported))

    def figures(self) -> MaskFigures:
        ap, ap50 = mask_precisions(self._truths, self._found, self._labels)
        mean_iou = fmean(self._overlaps) if self._overlaps else None
        return MaskFigures(len(self._truths), ap, ap50, mean_iou)


def _overlaps(truth: Detections, found: Detections) -> list[float]:
    def pixels(boxes: Detections, row: int) -> Array:
        return boxes[row : row + 1].masks[0]  # type: ignore[index]

    boxes = iou(truth.boxes_xyxy, found.boxes_xyxy) * (truth.labels[:, None] == found.labels)
    pairs = (
        (pixels(truth, row), pixels(found, int(boxes[row].argmax())))
        for row in range(len(truth))
        if boxes[row].max() >= MIN_IOU
    )
    return [float((true & ours).sum() / (true | ours).sum()) for true, ours in pairs]
