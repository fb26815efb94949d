import cv2
import numpy as np
import pytest

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.evaluation.matching import match
from fewshot_detection_ros.evaluation.mistakes import MAX_MISTAKES, WorstMistakes
from fewshot_detection_ros.sources.frames import Frame


def add(worst, frame, ranked):
    reported = ranked[ranked.scores >= 0.5]
    worst.add(frame, ranked, reported, match(frame, reported))


def test_only_the_worst_are_kept():
    worst, here, there = WorstMistakes(("mug",)), [0, 0, 10, 10], [30, 0, 40, 10]
    frame = Frame(
        np.zeros((40, 40, 3), np.uint8), Detections.of([here, there], ["mug", "untaught"])
    )
    for step in np.random.default_rng(0).permutation(40):
        add(worst, frame, Detections.of([there, here], ["mug"] * 2, [1 - step / 100, step / 100]))
    assert [miss.score for miss in worst.misses] == pytest.approx(np.arange(MAX_MISTAKES) / 100)
    alarm_scores = [each.score for each in worst.false_alarms]
    assert alarm_scores == pytest.approx(1 - np.arange(MAX_MISTAKES) / 100)
    assert {miss.label for miss in worst.misses} == {"mug"}
    assert {each.other_label for each in worst.false_alarms} == {"untaught"}


@pytest.mark.parametrize(
    "box", [(0, 0, 20, 30), (270, 80, 300, 100), (0, 0, 300, 100), (90, 5, 120, 95)]
)
def test_the_outline_lies_on_the_object_in_its_picture(box):
    image_rgb = np.zeros((100, 300, 3), np.uint8)
    image_rgb[box[1] : box[3], box[0] : box[2], 0] = 255
    worst = WorstMistakes(("mug",))
    add(worst, Frame(image_rgb, Detections.of([box], ["mug"])), Detections.empty())
    (miss,) = worst.misses
    red = cv2.imdecode(np.frombuffer(miss.jpeg, np.uint8), cv2.IMREAD_COLOR)[..., 2] > 128
    x, y, width, height = cv2.boundingRect(red.astype(np.uint8))
    seen = np.array([x, y, x + width, y + height]) / (red.shape[::-1] * 2)
    assert miss.box_shares == pytest.approx(seen, abs=0.01)
