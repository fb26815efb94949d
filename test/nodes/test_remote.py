"""What the console node makes of the other nodes' messages, and the services that it calls."""

from itertools import permutations

import numpy as np
import pytest
from fewshot_detection_ros.srv import Instruct, ListObjects, Pack
from std_msgs.msg import Header

from benchmarks.common import until
from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.masks import Mask
from fewshot_detection_ros.nodes import conversions
from fewshot_detection_ros.nodes.learner import LearnerNode
from fewshot_detection_ros.nodes.remote.shots import ShotAssembler


def parts_of(number):
    """A picture whose every pixel is its number, with a box and a mask at that x."""
    header = conversions.header_message(number, "camera")
    found = Detections.of([number, 0, number + 4, 4], ["mug"])
    found = found.with_masks([Mask(np.ones((4, 4), bool), number, 0)], (8, 16))
    return {
        "image": conversions.image_message(header, np.full((8, 16, 3), number, np.uint8)),
        "detections": conversions.detections_message(header, found),
        "masks": conversions.masks_message(header, found, (8, 16)),
    }


@pytest.mark.parametrize(
    "order", list(permutations(["image", "detections", "masks"])), ids="-".join
)
def test_boxes_and_masks_stay_on_their_own_frame(order):
    shown = []
    assembler = ShotAssembler(lambda shot, answered: answered and shown.append(shot))
    assembler.add_masks(conversions.masks_message(Header(), Detections.empty(), (8, 16)))
    for numbers in ((1, 2), (3, 4)):  # one topic runs a frame ahead of the next
        for part in order:
            for number in numbers:
                getattr(assembler, f"add_{part}")(parts_of(number)[part])
    seen = [(s.read_rgb().max(), s._found.boxes_xyxy[0, 0], s._found.mask(0).left) for s in shown]
    assert seen == [(number,) * 3 for number in (1, 2, 3, 4)]


def test_an_instruction_needs_no_wake_word_and_may_have_it(start, client, stage):
    start(LearnerNode, wake_word="Robbie")
    stage.teach("mug")
    assert "not understood" in client.call(Instruct, "instruct", sentence="nice day").message
    for sentence, count in (("undo", 0), ("Robbie, redo", 1)):
        assert client.call(Instruct, "instruct", sentence=sentence).success
        until(lambda n=count: len(client.call(ListObjects, "list_objects").objects) == n)


def test_two_downloads_are_never_mixed(start, client, stage):
    start(LearnerNode)
    stage.teach("mug")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fewshot_detection_ros.nodes.reading.PIECE_BYTES", 100)
        first, second = (client.call(Pack, "pack", format=each) for each in ("backup", "yolo"))
        assert bytes(first.data).startswith(b"SQLite")
        assert "another download" in client.call(Pack, "pack", ticket=first.ticket).message
        assert len(client.call(Pack, "pack", ticket=second.ticket).data) == 100
