"""Keeps the worst misses and false alarms as small pictures, while the frames stream past."""

from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array, Detections, iou
from fewshot_detection_ros.evaluation.matching import MIN_IOU, Match
from fewshot_detection_ros.sources.frames import Frame

MAX_MISTAKES = 12
MIN_QUOTA = 4  # each label has a quota, so that one hard object does not hide the others
CROP_SIZE_WH = (320, 240)


@dataclass(frozen=True)
class Mistake:
    label: str
    score: float  # for a miss, the best that its label got there
    other_label: str | None  # what a missed object was called, or what a false alarm lies on
    frame_name: str
    box_xyxy: list[int]
    jpeg: bytes  # the box and its surroundings
    box_shares: tuple[float, ...]  # x1, y1, x2, y2 in the crop, from 0 to 1


class WorstMistakes:
    """The misses with the lowest scores, and the false alarms with the highest."""

    def __init__(self, taught: tuple[str, ...]) -> None:
        self._taught = taught
        self.misses: list[Mistake] = []
        self.false_alarms: list[Mistake] = []

    def add(self, frame: Frame, ranked: Detections, reported: Detections, matched: Match) -> None:
        """Notes a frame's mistakes. `ranked` is every detection; `matched` is of `reported`."""
        missed = frame.objects[~matched.found]
        for box_xyxy, label in zip(missed.boxes_xyxy, missed.labels, strict=True):
            if label in self._taught:
                overlapping = _overlapping(box_xyxy, ranked)
                score = float(overlapping.scores[overlapping.labels == label].max(initial=0))
                names = _overlapping(box_xyxy, reported).labels
                called = next((name for name in names if name != label), None)
                self.misses.append(Mistake(label, score, called, *_crop(frame, box_xyxy)))
        wrong = reported[matched.false_alarm][:MAX_MISTAKES]
        for row, (box_xyxy, label) in enumerate(zip(wrong.boxes_xyxy, wrong.labels, strict=True)):
            lies_on = next(iter(_overlapping(box_xyxy, frame.objects).labels), None)
            score = float(wrong.scores[row])
            self.false_alarms.append(Mistake(label, score, lies_on, *_crop(frame, box_xyxy)))
        quota = max(MIN_QUOTA, MAX_MISTAKES // len(self._taught))
        self.misses = _limit(sorted(self.misses, key=lambda miss: miss.score), quota)
        self.false_alarms = _limit(sorted(self.false_alarms, key=lambda each: -each.score), quota)


def _limit(worst_first: list[Mistake], per_label: int) -> list[Mistake]:
    seen: Counter[str] = Counter()
    kept = []
    for mistake in worst_first:
        seen[mistake.label] += 1
        if seen[mistake.label] <= per_label:
            kept.append(mistake)
    return kept[:MAX_MISTAKES]


def _overlapping(box_xyxy: Array, boxes: Detections) -> Detections:
    return boxes[iou(box_xyxy[None], boxes.boxes_xyxy)[0] >= MIN_IOU]


def _crop(frame: Frame, box_xyxy: Array) -> tuple[str, list[int], bytes, tuple[float, ...]]:
    """Cuts out about twice the box's size, inside the picture if it fits, as `Mistake`'s fields."""
    image_wh = np.array(frame.image_rgb.shape[1::-1])
    corners = box_xyxy.reshape(2, 2)
    crop_wh = np.array(CROP_SIZE_WH)
    zoom = np.clip(np.max(2 * (corners[1] - corners[0]) / crop_wh), 0.3, max(image_wh / crop_wh))
    window_wh = np.ceil(zoom * crop_wh).astype(int)
    centred = np.clip(corners.mean(axis=0) - window_wh / 2, 0, image_wh - window_wh)
    origin = np.where(window_wh <= image_wh, centred, (image_wh - window_wh) / 2)
    origin = origin.round().astype(int)

    shift = np.array([[1, 0, -origin[0]], [0, 1, -origin[1]]], float)
    cut_rgb = cv2.warpAffine(frame.image_rgb, shift, window_wh.tolist(), borderValue=(32, 32, 32))
    method = cv2.INTER_AREA if zoom > 1 else cv2.INTER_CUBIC
    small_rgb = cv2.resize(cut_rgb, CROP_SIZE_WH, interpolation=method)
    small_bgr = cv2.cvtColor(small_rgb, cv2.COLOR_RGB2BGR)
    jpeg = cv2.imencode(".jpg", small_bgr, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
    shares = tuple(((corners - origin) / window_wh).ravel().tolist())
    return frame.name, box_xyxy.round().astype(int).tolist(), jpeg, shares
