import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.evaluation.matching import Boxes
from fewshot_detection_ros.evaluation.metrics import average_precisions

NONE = Detections.empty()


def mugs(lefts, scores=None, label="mug"):
    return Detections.of([[x, 0, x + 10, 10] for x in lefts], [label] * len(lefts), scores)


@pytest.mark.parametrize(
    ("found", "ap50", "voc07"),
    [
        pytest.param(NONE, 0, 0, id="nothing"),
        pytest.param(mugs([0, 20], [0.9, 0.8]), 1, 1, id="perfect"),
        pytest.param(mugs([0, 20], label="can"), 0, 0, id="wrong label"),
        pytest.param(mugs([0]), 51 / 101, 6 / 11, id="half"),
        pytest.param(mugs([0, 20, 90], [0.9, 0.8, 0.1]), 1, 1, id="false alarm last"),
        pytest.param(mugs([0, 20, 90], [0.2, 0.1, 0.9]), 2 / 3, 2 / 3, id="false alarm first"),
        pytest.param(mugs([0, 1, 20], [0.9, 0.8, 0.7]), 253 / 303, 28 / 33, id="second box"),
        pytest.param(mugs([50, 51, 0, 20], [0.9, 0.8, 0.7, 0.6]), 1, 1, id="on an ignored box"),
    ],
)
def test_worked_examples(found, ap50, voc07, capsys):
    result = average_precisions([Boxes(mugs([0, 20]), ignored=mugs([50]))], [found])
    assert result.ap50 == {"mug": pytest.approx(ap50)}
    assert result.voc07 == {"mug": pytest.approx(voc07)}
    assert capsys.readouterr().out == ""


def test_coco_ap_counts_the_overlaps_that_a_box_reaches():
    result = average_precisions([Boxes(mugs([0]), NONE)], [mugs([2])])  # IoU 2/3
    assert (result.ap["mug"], result.mean_ap50) == pytest.approx((0.4, 1))


def test_a_detection_counts_in_its_own_picture_alone():
    result = average_precisions([Boxes(mugs([0]), NONE), Boxes(NONE, NONE)], [NONE, mugs([0])])
    assert result.mean_ap50 == result.voc07["mug"] == 0


def test_a_recall_of_exactly_three_tenths_reaches_that_point():
    result = average_precisions([Boxes(mugs(range(0, 200, 20)), NONE)], [mugs([0, 20, 40])])
    assert result.voc07["mug"] == pytest.approx(4 / 11)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 10_000))
def test_our_curves_give_the_ap50_of_pycocotools(seed):
    random = np.random.default_rng(seed)
    truths, found = [], []
    for _ in range(4):
        truths.append(Boxes(mugs(30 * np.arange(random.integers(1, 4))), NONE))
        lefts = 30 * random.integers(0, 4, 5) + random.uniform(-5, 5, 5)
        found.append(mugs(lefts, random.random(5)))
    result = average_precisions(truths, found)
    curve = result.curves["mug"]
    best = [curve.precision[curve.recall >= step].max(initial=0) for step in np.linspace(0, 1, 101)]
    assert np.mean(best) == pytest.approx(result.mean_ap50)
