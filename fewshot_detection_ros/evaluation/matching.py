"""Matches detections to true boxes, by PASCAL VOC's rule."""

from dataclasses import dataclass

import numpy as np

from fewshot_detection_ros.core.boxes import Array, Detections, iou, share_inside
from fewshot_detection_ros.sources.frames import Frame

MIN_IOU = 0.5


@dataclass(frozen=True, eq=False)
class Boxes:
    """A frame's ground truth, without its picture."""

    objects: Detections
    ignored: Detections


Truth = Frame | Boxes


@dataclass(frozen=True, eq=False)
class Match:
    hit: Array  # (detections,) bool
    false_alarm: Array  # (detections,) bool; one on an ignored box is neither
    found: Array  # (objects,) bool


def match(truth: Truth, detections: Detections) -> Match:
    """Matches each detection, best first, to the box of its label that it overlaps most.

    A second match to one object is a false alarm.
    """
    boxes_xyxy = np.concatenate([truth.objects.boxes_xyxy, truth.ignored.boxes_xyxy])
    labels = np.concatenate([truth.objects.labels, truth.ignored.labels])
    overlaps = iou(detections.boxes_xyxy, boxes_xyxy) * (detections.labels[:, None] == labels)

    hit = np.zeros(len(detections), bool)
    on_ignored = np.zeros(len(detections), bool)
    found = np.zeros(len(truth.objects), bool)
    for row in np.argsort(-detections.scores, kind="stable"):
        if overlaps[row].max(initial=0) < MIN_IOU:
            continue
        column = overlaps[row].argmax()
        if column >= len(found):
            on_ignored[row] = True
        elif not found[column]:
            hit[row] = found[column] = True
    return Match(hit, ~hit & ~on_ignored, found)


def match_outside_crowds(truth: Truth, detections: Detections) -> Match:
    """Matches as `match` does, but like COCO excuses detections mostly inside a crowd's box."""
    matched = match(truth, detections)
    inside = share_inside(detections.boxes_xyxy, truth.ignored.boxes_xyxy) >= MIN_IOU
    in_crowd = np.any(inside & (detections.labels[:, None] == truth.ignored.labels), axis=1)
    return Match(matched.hit, matched.false_alarm & ~in_crowd, matched.found)
