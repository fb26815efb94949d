import pytest

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.demo.scoring import Score

CUP, COIN = (0, 0, 10, 10), (20, 20, 30, 30)


@pytest.mark.parametrize(
    ("found", "hit_rate", "wrong_boxes"),
    [
        (None, 0, 0),
        (Detections.empty(), 0, 0),
        (Detections.of([CUP], ["cup"]), 1, 0),
        (Detections.of([CUP, CUP], ["cup", "cup"]), 1, 1),
        (Detections.of([CUP], ["patch"]), 0, 1),
        (Detections.of([(0, 0, 10, 4)], ["cup"]), 0, 1),
        (Detections.of([CUP, COIN], ["cup", "patch"]), 1, 1),
    ],
)
def test_a_hit_needs_the_right_label_in_the_right_place(found, hit_rate, wrong_boxes):
    score = Score(["cup", "patch"])
    score.add(Detections.of([CUP, COIN], ["cup", "coin"]), found)
    assert (score.hit_rate(), score.wrong_boxes) == (hit_rate, wrong_boxes)
    assert (score.frames, score.answered) == (1, found is not None)
