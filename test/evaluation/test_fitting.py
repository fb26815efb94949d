import numpy as np
import pytest
import torch

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.detection.calibration import STEPS
from fewshot_detection_ros.detection.candidates import Candidates
from fewshot_detection_ros.evaluation.calibrating import fit_calibrator
from fewshot_detection_ros.evaluation.matching import Boxes
from fewshot_detection_ros.evaluation.trials import Trial

BOXES_XYXY = torch.arange(50.0)[:, None] * 10 + torch.tensor([0, 0, 9, 9])


def picture(seed, chances_of):
    """Fifty boxes with random signals, each right by the chance that follows from those."""
    chance = torch.Generator().manual_seed(seed)
    signals = {name: torch.rand(50, generator=chance) for name in STEPS["second_look"]}
    signals |= {
        "views": torch.ones(50),
        "specificity": torch.ones(50),
        "looked_again": torch.ones(50),
        "corrected": torch.zeros(50),
    }
    right = BOXES_XYXY[torch.rand(50, generator=chance) < chances_of(signals)]
    truth = Boxes(Detections.of(right, ["mug"] * len(right)), Detections.empty())
    classes, features = torch.zeros(50, dtype=torch.long), torch.zeros(50, 0)
    return truth, Candidates(
        boxes_xyxy=BOXES_XYXY,
        classes=classes,
        features=features,
        signals=signals,
    )


def fitted(chances_of):
    pictures = [picture(seed, chances_of) for seed in range(150)]
    return fit_calibrator([Trial("falkon", ("mug",), 1, pictures)])


def test_scores_become_the_true_probabilities():
    def chances_of(signals):
        return (6 * signals["nearest_view"] - 4 * signals["same_room"] - 1).sigmoid()

    calibrator = fitted(chances_of)
    unseen = picture(999, chances_of)[1].distinct(calibrator)
    np.testing.assert_allclose(unseen.scores(calibrator), chances_of(unseen.signals), atol=0.06)


def test_suites_without_a_right_box_are_refused():
    with pytest.raises(FewshotError, match="no right boxes"):
        fitted(lambda _: 0)
