"""Which detections are right, by PASCAL VOC's rule."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fewshot_detection_ros.core.boxes import Array, Detections, iou, share_inside

MIN_IOU = 0.5


class Truth(Protocol):
    """What is really in one picture. A `Frame` is one."""

    @property
    def objects(self) -> Detections: ...
    @property
    def ignored(self) -> Detections: ...


@dataclass(frozen=True, eq=False)
class Boxes:
    """A truth without its picture."""

    objects: Detections
    ignored: Detections


@dataclass(frozen=True, eq=False)
class Match:
    hit: Array  # (detections,) bool
    false_alarm: Array  # (detections,) bool; one on an ignored box is neither
    found: Array  # (objects,) bool


def match(truth: Truth, detections: Detections) -> Match:
    """Best first, each detection claims the box of its label that it overlaps most.

    A second claim on one object is a false alarm.
    """
    boxes_xyxy = np.concatenate([truth.objects.boxes_xyxy, truth.ignored.boxes_xyxy])
    labels = np.concatenate([truth.objects.labels, truth.ignored.labels])
    overlaps = iou(detections.boxes_xyxy, boxes_xyxy) * (detections.labels[:, None] == labels)

    hit = np.zeros(len(detections), bool)
    excused = np.zeros(len(detections), bool)
    found = np.zeros(len(truth.objects), bool)
    for row in np.argsort(-detections.scores, kind="stable"):
        if overlaps[row].max(initial=0) < MIN_IOU:
            continue
        column = overlaps[row].argmax()
        if column >= len(found):
            excused[row] = True
        elif not found[column]:
            hit[row] = found[column] = True
    return Match(hit, ~hit & ~excused, found)


def match_outside_crowds(truth: Truth, detections: Detections) -> Match:
    """As COCO does, it also excuses a detection that lies mostly in an ignored box of its label."""
    matched = match(truth, detections)
    inside = share_inside(detections.boxes_xyxy, truth.ignored.boxes_xyxy) >= MIN_IOU
    in_crowd = np.any(inside & (detections.labels[:, None] == truth.ignored.labels), axis=1)
    return Match(matched.hit, matched.false_alarm & ~in_crowd, matched.found)
