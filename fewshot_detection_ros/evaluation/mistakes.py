"""The worst misses and false alarms, kept as small pictures while the frames stream past."""

from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array, Detections, iou
from fewshot_detection_ros.evaluation.matching import MIN_IOU, Match
from fewshot_detection_ros.sources.frames import Frame

KEPT = 12
KEPT_PER_LABEL = 4  # so that one hard object does not hide the others
CROP_SIZE = (320, 240)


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
        """`ranked` is every detection, and `matched` is of those `reported` at the threshold."""
        missed = frame.objects[~matched.found]
        for box_xyxy, label in zip(missed.boxes_xyxy, missed.labels, strict=True):
            if label in self._taught:
                there = _lying_on(box_xyxy, ranked)
                score = float(there.scores[there.labels == label].max(initial=0))
                called = next((n for n in _lying_on(box_xyxy, reported).labels if n != label), None)
                self.misses.append(Mistake(label, score, called, *_crop(frame, box_xyxy)))
        wrong = reported[matched.false_alarm][:KEPT]
        for box_xyxy, label, score in zip(
            wrong.boxes_xyxy, wrong.labels, wrong.scores, strict=True
        ):
            lies_on = next(iter(_lying_on(box_xyxy, frame.objects).labels), None)
            self.false_alarms.append(Mistake(label, float(score), lies_on, *_crop(frame, box_xyxy)))
        self.misses = _varied(sorted(self.misses, key=lambda miss: miss.score), self._share)
        self.false_alarms = _varied(sorted(self.false_alarms, key=lambda m: -m.score), self._share)

    @property
    def _share(self) -> int:
        return max(KEPT_PER_LABEL, KEPT // len(self._taught))


def _varied(worst_first: list[Mistake], per_label: int) -> list[Mistake]:
    seen: Counter[str] = Counter()
    kept = []
    for mistake in worst_first:
        seen[mistake.label] += 1
        if seen[mistake.label] <= per_label:
            kept.append(mistake)
    return kept[:KEPT]


def _lying_on(box_xyxy: Array, boxes: Detections) -> Detections:
    return boxes[iou(box_xyxy[None], boxes.boxes_xyxy)[0] >= MIN_IOU]


def _crop(frame: Frame, box_xyxy: Array) -> tuple[str, list[int], bytes, tuple[float, ...]]:
    """A window about twice the box's size, inside the picture where there is room."""
    picture = np.array(frame.image_rgb.shape[1::-1])
    corners = box_xyxy.reshape(2, 2)
    crop = np.array(CROP_SIZE)
    zoom = np.clip(np.max(2 * (corners[1] - corners[0]) / crop), 0.3, max(picture / crop))
    window = np.ceil(zoom * crop).astype(int)
    centred = np.clip(corners.mean(axis=0) - window / 2, 0, picture - window)
    origin = np.where(window <= picture, centred, (picture - window) / 2).round().astype(int)

    shift = np.array([[1, 0, -origin[0]], [0, 1, -origin[1]]], float)
    cut_rgb = cv2.warpAffine(frame.image_rgb, shift, window.tolist(), borderValue=(32, 32, 32))
    method = cv2.INTER_AREA if zoom > 1 else cv2.INTER_CUBIC
    small_bgr = cv2.cvtColor(
        cv2.resize(cut_rgb, CROP_SIZE, interpolation=method), cv2.COLOR_RGB2BGR
    )
    jpeg = cv2.imencode(".jpg", small_bgr, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
    shares = tuple(((corners - origin) / window).ravel().tolist())
    return frame.name, box_xyxy.round().astype(int).tolist(), jpeg, shares
