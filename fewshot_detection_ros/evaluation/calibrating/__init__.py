"""Making a `Calibration`: a bank from ordinary pictures, and calibrators from labelled suites."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from fewshot_detection_ros.core.tensors import nms
from fewshot_detection_ros.detection.calibration import Calibrator
from fewshot_detection_ros.evaluation.calibrating.fitting import fit_calibrator
from fewshot_detection_ros.evaluation.calibrating.trials import Suite, Trial, run_trials, thinned
from fewshot_detection_ros.heads import HEADS
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.training.calibration import SHIPPED, Calibration

BANK_PICTURES = 200  # in each
BANK_REGIONS = 10
APART = 0.3  # IoU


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
