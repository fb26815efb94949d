import pytest

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.evaluation.matching import Boxes
from fewshot_detection_ros.evaluation.tally import Tally

HERE, THERE, IN_CROWD = [0, 0, 10, 10], [30, 0, 40, 10], [110, 10, 120, 20]
TRUTH = Boxes(Detections.of([HERE], ["mug"]), Detections.of([[100, 0, 200, 100]], ["mug"]))


@pytest.mark.parametrize(
    ("boxes", "labels", "confusion", "false_alarms"),
    [
        ([], [], {("mug", None): 1}, {}),
        ([HERE], ["mug"], {("mug", "mug"): 1}, {}),
        ([HERE], ["can"], {("mug", "can"): 1}, {"can": 1}),
        ([THERE], ["can"], {("mug", None): 1, (None, "can"): 1}, {"can": 1}),
        ([HERE, HERE], ["mug", "mug"], {("mug", "mug"): 1, (None, "mug"): 1}, {"mug": 1}),
        ([HERE, HERE], ["can", "cup"], {("mug", "can"): 1, (None, "cup"): 1}, {"can": 1, "cup": 1}),
        ([IN_CROWD], ["mug"], {("mug", None): 1}, {}),
        ([IN_CROWD], ["can"], {("mug", None): 1, (None, "can"): 1}, {"can": 1}),
    ],
)
def test_every_object_and_every_detection_is_counted_once(boxes, labels, confusion, false_alarms):
    tally = Tally()
    tally.add(TRUTH, Detections.of(boxes, labels))
    assert tally.confusion == confusion
    assert tally.false_alarms == false_alarms
    assert (tally.boxes["mug"], tally.found["mug"]) == (1, confusion.get(("mug", "mug"), 0))
