import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fewshot_detection_ros.core.tensors import box_iou
from fewshot_detection_ros.detection.calibration import STEPS, Calibrator
from fewshot_detection_ros.detection.candidates import SAME_OBJECT, Candidates
from fewshot_detection_ros.training.calibration import SHIPPED, Calibration

CALIBRATORS = Calibration.read(SHIPPED).calibrators
either_head = pytest.mark.parametrize("calibrator", CALIBRATORS.values(), ids=CALIBRATORS)
quick = settings(derandomize=True, deadline=None, max_examples=30)


def typical(calibrator, boxes_xyxy, classes, **signals):
    """Candidates that are like a typical right box, except in the signals given."""
    values = dict(zip(STEPS["second_look"], calibrator.second_look.typical, strict=True))
    values |= {name: values[name].exp() - 0.05 for name in ("head", "crop")}
    values |= {"views": 10, "specificity": 1, "looked_again": 1, "corrected": 0, **signals}
    return Candidates(
        boxes_xyxy=torch.as_tensor(boxes_xyxy).float(),
        classes=torch.as_tensor(classes),
        features=torch.zeros(len(classes), 0),
        signals={n: torch.as_tensor(v).float().expand(len(classes)) for n, v in values.items()},
    )


def passing(candidates, calibrator):
    distinct = candidates.distinct(calibrator)
    return distinct[distinct.scores(calibrator) >= 0.5]


@either_head
def test_sixty_objects_get_sixty_boxes(calibrator):
    corners = 20 * torch.cartesian_prod(torch.arange(10), torch.arange(6))
    boxes_xyxy = torch.cat([corners, corners + 18], dim=1)
    twice = typical(calibrator, torch.cat([boxes_xyxy, boxes_xyxy + 2]), [0] * 120)
    assert len(passing(twice, calibrator).classes) == 60


@either_head
@pytest.mark.parametrize(
    ("box_xyxy", "label"),
    [([10, 10, 50, 50], 0), ([0, 0, 200, 200], 0), ([1, 1, 100, 100], 1)],
    ids=["a part", "a group", "a second name"],
)
def test_one_object_gets_one_box_and_one_name(calibrator, box_xyxy, label):
    pair = typical(calibrator, [[0, 0, 100, 100], box_xyxy], [0, label], crop=[0.9, 0.3])
    assert passing(pair, calibrator).boxes_xyxy.tolist() == [[0, 0, 100, 100]]


@either_head
def test_a_corrected_name_gives_way_however_sure_it_was(calibrator):
    signals = {"crop": [1.5, 0.7], "nearest_view": [1, 0.9], "corrected": [1, 0]}
    names = typical(calibrator, [[0, 0, 9, 9]] * 2, [0, 1], **signals)
    assert passing(names, calibrator).classes.tolist() == [1]


@either_head
@quick
@given(seed=st.integers(0, 10**6), count=st.integers(0, 40))
def test_the_terms_explain_the_whole_score(calibrator, seed, count):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 100, (count, 2))
    signals = {name: random.uniform(0.3, 1, count) for name in STEPS["second_look"]}
    boxes_xyxy = np.c_[corners, corners + random.uniform(1, 80, (count, 2))]
    calibrator = Calibrator.from_tensors(calibrator.tensors())
    found = typical(calibrator, boxes_xyxy, random.integers(3, size=count), **signals)

    distinct = found.distinct(calibrator)
    unexplained = calibrator.overlaps(distinct.signals) - sum(
        calibrator.terms(distinct.signals).values()
    )
    torch.testing.assert_close(
        unexplained, unexplained[:1].expand_as(unexplained), atol=1e-4, rtol=0
    )
    overlaps = box_iou(distinct.boxes_xyxy, distinct.boxes_xyxy).triu(1)
    assert (overlaps[distinct.classes == distinct.classes[:, None]] <= SAME_OBJECT).all()
