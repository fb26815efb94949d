import pytest

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.evaluation.matching import Boxes
from fewshot_detection_ros.evaluation.tally import Reliability

MUG, CROWD, IN_CROWD, BARE = [0, 0, 10, 10], [50, 0, 90, 40], [55, 5, 60, 10], [20, 20, 30, 30]


def test_boxes_are_binned_by_score_and_a_crowd_counts_for_nothing():
    truth = Boxes(Detections.of(MUG, ["mug"]), Detections.of(CROWD, ["mug"]))
    reliability = Reliability()
    reliability.add(truth, Detections.of([MUG, BARE, IN_CROWD], ["mug"] * 3, [1, 0.92, 0.55]))
    reliability.add(truth, Detections.of([MUG, MUG], ["mug"] * 2, [0.96, 0.05]))
    assert [(each.boxes, each.score, each.right) for each in reliability.bins()] == [
        pytest.approx((1, 0.05, 0)),
        pytest.approx((3, 0.96, 2 / 3)),
    ]


def test_no_boxes_give_no_bins():
    assert Reliability().bins() == []
