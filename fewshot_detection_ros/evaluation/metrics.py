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
from fewshot_detection_ros.evaluation.matching import Truth, match


@dataclass(frozen=True, eq=False)
class Curve:
    """One label's precision and recall at IoU 0.5, after each detection from the best down."""

    scores: Array
    precision: Array
    recall: Array

    def eleven_point_ap(self) -> float:
        """Averages, over recalls 0, 0.1 ... 1, the best precision with that recall or more."""
        return fmean(self.precision[self.recall >= step / 10].max(initial=0) for step in range(11))


@dataclass(frozen=True, eq=False)
class AveragePrecisions:
    """Average precisions by label, for each label that has a true box."""

    ap: dict[str, float]  # COCO's, over IoU 0.5 to 0.95
    ap50: dict[str, float]  # COCO's, at IoU 0.5
    voc07: dict[str, float]
    curves: dict[str, Curve]

    @property
    def mean_ap50(self) -> float:
        return fmean(self.ap50.values())


def average_precisions(truths: Sequence[Truth], found: Sequence[Detections]) -> AveragePrecisions:
    """Scores each picture's detections, which should be taken at threshold 0, against its truth."""
    counts = Counter(label for truth in truths for label in truth.objects.labels)
    if not counts:
        return AveragePrecisions({}, {}, {}, {})
    labels = sorted(counts)
    precision = _coco_precision(truths, found, labels)
    curves = _curves(truths, found, {label: counts[label] for label in labels})
    return AveragePrecisions(
        ap=dict(zip(labels, precision.mean(axis=(0, 1)).tolist(), strict=True)),
        ap50=dict(zip(labels, precision[0].mean(axis=0).tolist(), strict=True)),
        voc07={label: curve.eleven_point_ap() for label, curve in curves.items()},
        curves=curves,
    )


def mask_precisions(
    truths: Sequence[Truth], found: Sequence[Detections], taught: Sequence[str]
) -> tuple[float | None, float | None]:
    """Returns COCO's mask AP and AP50, averaged over the taught labels that have a true mask."""
    labels = sorted({label for truth in truths for label in truth.objects.labels} & set(taught))
    if not labels:
        return None, None
    precision = _coco_precision(truths, found, labels, "segm")
    return float(precision.mean()), float(precision[0].mean())


def _curves(
    truths: Sequence[Truth], found: Sequence[Detections], counts: dict[str, int]
) -> dict[str, Curve]:
    matches = list(map(match, truths, found))
    labels = np.concatenate([detections.labels for detections in found])
    scores = np.concatenate([detections.scores for detections in found])
    hit = np.concatenate([matched.hit for matched in matches])
    counted = hit | np.concatenate([matched.false_alarm for matched in matches])
    ranked = np.argsort(-scores, kind="stable")

    curves = {}
    for label, count in counts.items():
        rows = ranked[(counted & (labels == label))[ranked]]
        hits = np.cumsum(hit[rows])
        curves[label] = Curve(scores[rows], hits / np.arange(1, len(rows) + 1), hits / count)
    return curves


def _coco_precision(
    truths: Sequence[Truth], found: Sequence[Detections], labels: list[str], iou_type: str = "bbox"
) -> Array:
    """Returns pycocotools' precisions, as (10 IoU thresholds, 101 recalls, labels)."""
    categories = {label: index for index, label in enumerate(labels)}
    images = []
    true = []
    detected = []
    for image_id, (truth, detections) in enumerate(zip(truths, found, strict=True)):
        height, width = detections.picture_shape
        images.append({"id": image_id, "height": height, "width": width})
        shape = (height, width) if iou_type == "segm" else None
        true += _annotations(truth.objects, image_id, categories, shape)
        true += _annotations(truth.ignored, image_id, categories, shape, crowd=True)
        detected += _annotations(detections, image_id, categories, shape)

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
        evaluator = COCOeval(indexed(true), indexed(detected), iou_type)
        evaluator.params.areaRng = evaluator.params.areaRng[:1]  # every size together
        evaluator.params.maxDets = [100]
        evaluator.evaluate()
        evaluator.accumulate()
    return evaluator.eval["precision"][..., 0, 0]


def _annotations(
    boxes: Detections,
    image_id: int,
    categories: dict[str, int],
    shape: tuple[int, int] | None,
    crowd: bool = False,
) -> list[dict[str, Any]]:
    """Converts boxes to COCO's form, with masks if `shape` is given. A crowd's mask is its box."""
    annotations = []
    for row, label in enumerate(boxes.labels):
        if label not in categories:
            continue
        x1, y1, x2, y2 = boxes.boxes_xyxy[row].tolist()
        mask = boxes.mask(row)
        box_polygon = [x1, y1, x2, y1, x2, y2, x1, y2]
        annotation = {
            "image_id": image_id,
            "category_id": categories[label],
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "segmentation": mask.as_coco(shape) if shape and mask else [box_polygon],
            "area": (x2 - x1) * (y2 - y1),
            "score": float(boxes.scores[row]),
            "iscrowd": int(crowd),
        }
        annotations.append(annotation)
    return annotations
