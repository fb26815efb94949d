"""Average precision, as COCO and as PASCAL VOC 2007 define it. All values lie in [0, 1]."""

import io
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.evaluation.matching import Boxes, Truth, match


@dataclass(frozen=True, eq=False)
class Curve:
    """One label's precision and recall at IoU 0.5, after each detection from the best down."""

    scores: Array
    precision: Array
    recall: Array

    def eleven_point_ap(self) -> float:
        """The mean, at recalls 0, 0.1 ... 1, of the best precision with that recall or more."""
        return fmean(self.precision[self.recall >= step / 10].max(initial=0) for step in range(11))


@dataclass(frozen=True, eq=False)
class AveragePrecisions:
    """By label, for each label that has a true box."""

    ap: dict[str, float]  # COCO's, over IoU 0.5 to 0.95
    ap50: dict[str, float]  # COCO's, at IoU 0.5
    voc07: dict[str, float]
    curves: dict[str, Curve]

    @property
    def mean_ap(self) -> float:
        return fmean(self.ap.values())

    @property
    def mean_ap50(self) -> float:
        return fmean(self.ap50.values())

    @property
    def mean_voc07(self) -> float:
        return fmean(self.voc07.values())


def average_precisions(truths: Sequence[Truth], found: Sequence[Detections]) -> AveragePrecisions:
    """Scores each picture's detections, which should be taken at threshold 0, against its truth."""
    pictures = [_Picture(t.objects, t.ignored, f) for t, f in zip(truths, found, strict=True)]
    counts = Counter(label for picture in pictures for label in picture.objects.labels)
    if not counts:
        return AveragePrecisions({}, {}, {}, {})
    labels = sorted(counts)
    precision = _coco_precision(pictures, labels)
    curves = _curves(pictures, {label: counts[label] for label in labels})
    return AveragePrecisions(
        ap=dict(zip(labels, precision.mean(axis=(0, 1)).tolist(), strict=True)),
        ap50=dict(zip(labels, precision[0].mean(axis=0).tolist(), strict=True)),
        voc07={label: curve.eleven_point_ap() for label, curve in curves.items()},
        curves=curves,
    )


def mask_precisions(
    truths: Sequence[Truth], found: Sequence[Detections], taught: Sequence[str]
) -> tuple[float | None, float | None]:
    """COCO's mask AP and AP50, averaged over the taught labels that have a true mask."""
    pictures = [_Picture(t.objects, t.ignored, f) for t, f in zip(truths, found, strict=True)]
    labels = sorted({label for each in pictures for label in each.objects.labels} & set(taught))
    if not labels:
        return None, None
    precision = _coco_precision(pictures, labels, "segm")
    return float(precision.mean()), float(precision[0].mean())


@dataclass(frozen=True, eq=False)
class _Picture(Boxes):
    found: Detections


def _curves(pictures: list[_Picture], counts: dict[str, int]) -> dict[str, Curve]:
    matches = [match(picture, picture.found) for picture in pictures]
    labels = np.concatenate([picture.found.labels for picture in pictures])
    scores = np.concatenate([picture.found.scores for picture in pictures])
    hit = np.concatenate([matched.hit for matched in matches])
    counted = hit | np.concatenate([matched.false_alarm for matched in matches])
    ranked = np.argsort(-scores, kind="stable")

    curves = {}
    for label, count in counts.items():
        rows = ranked[(counted & (labels == label))[ranked]]
        hits = np.cumsum(hit[rows])
        curves[label] = Curve(scores[rows], hits / np.arange(1, len(rows) + 1), hits / count)
    return curves


def _coco_precision(pictures: list[_Picture], labels: list[str], kind: str = "bbox") -> Array:
    """(10 IoU thresholds, 101 recalls, labels), from pycocotools."""
    categories = {label: index for index, label in enumerate(labels)}
    true = []
    detected = []
    for image_id, picture in enumerate(pictures):
        shape = picture.found.picture_shape if kind == "segm" else None
        true += _annotations(picture.objects, image_id, categories, shape)
        true += _annotations(picture.ignored, image_id, categories, shape, crowd=True)
        detected += _annotations(picture.found, image_id, categories, shape)
    images = [
        dict(zip(("id", "height", "width"), (number, *each.found.picture_shape), strict=True))
        for number, each in enumerate(pictures)
    ]

    def indexed(annotations: list[dict[str, Any]]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": images,
            "categories": [{"id": index} for index in categories.values()],
            # pycocotools reads an id of 0 as "unmatched".
            "annotations": [entry | {"id": n} for n, entry in enumerate(annotations, 1)],
        }
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):
        scoring = COCOeval(indexed(true), indexed(detected), kind)
        scoring.params.areaRng = scoring.params.areaRng[:1]  # every size together
        scoring.params.maxDets = [100]
        scoring.evaluate()
        scoring.accumulate()
    return scoring.eval["precision"][..., 0, 0]


def _annotations(
    boxes: Detections,
    image_id: int,
    categories: dict[str, int],
    shape: tuple[int, int] | None,
    crowd: bool = False,
) -> list[dict[str, Any]]:
    """With masks, given their picture's `shape`. A crowd's is its box."""

    def segmentation(row: int, x1: float, y1: float, x2: float, y2: float) -> Any:
        mask = boxes.mask(row)
        return mask.as_coco(shape) if shape and mask else [[x1, y1, x2, y1, x2, y2, x1, y2]]

    return [
        {
            "image_id": image_id,
            "category_id": categories[label],
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "segmentation": segmentation(row, x1, y1, x2, y2),
            "area": (x2 - x1) * (y2 - y1),
            "score": score,
            "iscrowd": int(crowd),
        }
        for row, ((x1, y1, x2, y2), label, score) in enumerate(
            zip(boxes.boxes_xyxy.tolist(), boxes.labels, boxes.scores.tolist(), strict=True)
        )
        if label in categories
    ]
