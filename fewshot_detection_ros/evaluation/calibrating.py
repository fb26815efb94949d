"""Making a `Calibration`: a bank from ordinary pictures, and calibrators from labelled suites.

Each calibrator is a logistic regression from a box's signals to whether it was right.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from fewshot_detection_ros.core.boxes import Array, Detections, iou
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.tensors import nms
from fewshot_detection_ros.detection.calibration import Calibrator, Logistic, design_matrix
from fewshot_detection_ros.detection.candidates import Candidates
from fewshot_detection_ros.evaluation.matching import MIN_IOU, Boxes, match_outside_crowds
from fewshot_detection_ros.evaluation.trials import Suite, Trial, run_trials, thinned
from fewshot_detection_ros.heads import HEADS
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.training.calibration import SHIPPED, Calibration

BANK_PICTURES = 200
BANK_REGIONS = 10  # from each
APART = 0.3  # IoU

FEWEST_OBJECTS = 60  # a trial with fewer counts for less; otherwise each counts the same
PENALTY = 1e-3  # on standardised signals


def calibrate(
    suites: Iterable[Suite], ordinary: Sequence[Frame], networks: Networks
) -> Calibration:
    """The shipped calibrators choose which regions are cropped meanwhile, and nothing else."""
    bank = gather_bank(ordinary, networks)
    start = Calibration(networks.identity, bank, Calibration.read(SHIPPED).calibrators)
    trials = [trial for suite in suites for trial in run_trials(suite, networks, start)]
    return Calibration(networks.identity, bank, fit_calibrators(trials))


def fit_calibrators(trials: Sequence[Trial]) -> dict[str, Calibrator]:
    return {head: fit_calibrator([t for t in trials if t.head == head]) for head in HEADS}


def gather_bank(frames: Sequence[Frame], networks: Networks) -> Tensor:
    """The crops of each picture's most object-like regions. Its labels play no part."""
    described = []
    for frame in thinned(frames, BANK_PICTURES):
        regions = networks(frame.image_rgb)
        rows = nms(regions.boxes_xyxy, regions.objectness, APART)[:BANK_REGIONS]
        boxes_xyxy = regions.boxes_xyxy[rows].cpu().numpy()
        described.append(networks.describe_crops([(frame.image_rgb, box) for box in boxes_xyxy]))
    return torch.cat(described)


class _Judged(NamedTuple):
    candidates: Candidates
    right: Array
    weights: Array


_Judge = Callable[[Boxes, Candidates, Array], _Judged]


def fit_calibrator(trials: Sequence[Trial]) -> Calibrator:
    def cropped(truth: Boxes, found: Candidates, labels: Array) -> _Judged:
        judged = _on_an_object(truth, found, labels)
        return judged._replace(weights=judged.weights * found.signals["looked_again"].numpy())

    first_look = _fit("first_look", trials, _on_an_object)
    second_look = _fit("second_look", trials, cropped)
    looks = Calibrator(first_look, second_look, overlaps=first_look)  # the last is not yet used

    def reported(truth: Boxes, found: Candidates, labels: Array) -> _Judged:
        distinct = found.distinct(looks)
        matched = match_outside_crowds(truth, _ranked(distinct, labels))
        return _Judged(distinct, matched.hit, matched.hit | matched.false_alarm)

    return Calibrator(first_look, second_look, _fit("overlaps", trials, reported))


def _on_an_object(truth: Boxes, found: Candidates, labels: Array) -> _Judged:
    """Before suppression, a second box on an object is as right as the first."""
    boxes = _ranked(found, labels)
    overlaps = iou(boxes.boxes_xyxy, truth.objects.boxes_xyxy)
    right = ((overlaps >= MIN_IOU) & (boxes.labels[:, None] == truth.objects.labels)).any(axis=1)
    return _Judged(found, right, right | match_outside_crowds(truth, boxes).false_alarm)


def _ranked(found: Candidates, labels: Array) -> Detections:
    """In their present order."""
    count = len(found.classes)
    return Detections.of(found.boxes_xyxy, labels[found.classes.numpy()], np.linspace(1, 0, count))


def _fit(step: str, trials: Sequence[Trial], judge: _Judge) -> Logistic:
    rows = []
    for trial in trials:
        labels = np.array(trial.labels, object)
        objects = sum(np.isin(truth.objects.labels, labels).sum() for truth, _ in trial.pictures)
        share = trial.weight / max(objects, FEWEST_OBJECTS)
        for truth, found in trial.pictures:
            judged = judge(truth, found, labels)
            signals = design_matrix(step, judged.candidates.signals).numpy()
            rows.append(np.c_[signals, judged.right, share * judged.weights][judged.weights > 0])
    table = np.concatenate(rows)
    return _regression(step, table[:, :-2], table[:, -2] > 0, table[:, -1])


def _regression(step: str, signals: Array, right: Array, weights: Array) -> Logistic:
    if right.all() or not right.any():
        raise FewshotError("the suites give no right boxes to calibrate on, or no wrong ones")
    typical = np.average(signals[right], axis=0, weights=weights[right])
    spread = np.sqrt(np.average((signals - typical) ** 2, axis=0, weights=weights)) + 1e-6
    regression = LogisticRegression(C=1 / PENALTY, solver="newton-cholesky")
    regression.fit((signals - typical) / spread, right, weights / weights[right].sum())
    fitted = regression.coef_[0] / spread, typical, regression.intercept_[0]
    return Logistic(step, *(torch.tensor(each, dtype=torch.float32) for each in fitted))
