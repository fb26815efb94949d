import numpy as np
import pytest

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.drawing import annotate, colour_of

BLACK = np.zeros((240, 320, 3), np.uint8)


def test_no_detections_give_a_plain_copy():
    drawn = annotate(BLACK, Detections.empty())
    assert not drawn.any()
    assert not np.shares_memory(drawn, BLACK)


@pytest.mark.parametrize("label", ["mug", "茶碗", "<b>", "o'brien", "🙂", "x" * 200])
def test_a_box_and_its_tag_are_drawn_on_a_copy(label):
    drawn = annotate(BLACK, Detections.of([(100, 100, 200, 200)], [label], [0.9], [7]))
    assert tuple(drawn[150, 100]) == colour_of(label)
    assert drawn[92:98, 105:130].all()
    assert not drawn[110:190, 110:190].any()
    assert not BLACK.any()


def test_a_tag_stays_in_the_picture():
    drawn = annotate(BLACK, Detections.of([(315, -40, 1e9, 100)], ["mug"]))
    assert drawn[:10, 280:310].all()
