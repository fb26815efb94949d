import numpy as np
import pytest

from fewshot_detection_ros.boxes import iou
from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.learning.commands import Command
from fewshot_detection_ros.sources.bags import BagTopics, read_lessons


def summary(recording, lessons):
    """Each command with the indices of its frames."""
    return [
        (
            command.kind,
            command.label,
            [(f.stamp_ns - recording.stamp_ns(0)) // 10**8 for f in frames],
        )
        for command, frames in lessons
    ]


def test_commands_in_turn(recording, form, caplog):
    recording.images(range(200)).boxes(range(200))
    said = {
        2: "this is a MUG",
        110: "lovely weather",
        120: "that is not the mug",
        132: "this is a pen",
        140: "stop",
        142: "this is a key",
        148: "undo",
        150: "none of these are mine",
        180: "forget the spoon",
        181: "undo",
        182: "forget the mug",
        190: "this is a cup",
    }
    for index, text in said.items():
        recording.say(index, text)
    lessons = list(read_lessons(recording.save(form), known_labels=lambda: ["Mug"]))
    assert summary(recording, lessons) == [
        ("teach", "Mug", list(range(2, 102, 5))),
        ("not", "Mug", [120, 125, 130]),
        ("none", "", [150, 155, 160, 165, 170]),
        ("undo", "", []),
        ("forget", "Mug", []),
        ("teach", "cup", [190, 195]),
    ]
    first = lessons[0][1][0]
    assert np.array_equal(first.image_rgb, recording.picture(2))
    assert (first.objects.boxes_xyxy.tolist(), first.objects.labels) == (
        [recording.box(2)],
        ["Mug"],
    )
    assert "'lovely weather' is not understood" in caplog.text
    assert "no object called 'spoon'" in caplog.text


@pytest.mark.parametrize(
    "sensor",
    [
        pytest.param(lambda r, n: r.depth(n).info(), id="depth"),
        pytest.param(lambda r, n: r.depth(n, every=2).info(), id="smaller depth"),
        pytest.param(lambda r, n: r.depth(n, every=2), id="smaller depth, no calibration"),
        pytest.param(lambda r, n: r.depth(n, disparity=True).info(), id="disparity"),
        pytest.param(
            lambda r, n: (
                r.images(n, "/camera/right/image", right=True)
                .info()
                .info("/camera/right/camera_info", right=True)
            ),
            id="stereo",
        ),
    ],
)
def test_boxes_are_found_again_without_teacher_box(recording, sensor):
    sensor(recording.images(range(12)), range(12)).say(0, "this is a mug")
    ((command, frames),) = read_lessons(recording.save())
    assert summary(recording, [(command, frames)]) == [("teach", "mug", [0, 5, 10])]
    found = np.concatenate([frame.objects.boxes_xyxy for frame in frames])
    assert (
        iou(found, np.array([recording.box(index) for index in (0, 5, 10)])).diagonal().min() > 0.7
    )


def test_a_lesson_ends_at_its_timeout(recording):
    shown = [0, 5, 400]
    path = recording.images(shown).boxes(shown).say(0, "this is a mug").save()
    assert summary(recording, read_lessons(path)) == [("teach", "mug", [0, 5])]


@pytest.mark.parametrize(("count", "used"), [(1, 1), (40, 20), (200, 40)])
def test_a_label_takes_the_whole_bag(recording, count, used):
    path = recording.images(range(count)).boxes(range(count)).save()
    ((kind, label, indices),) = summary(recording, read_lessons(path, label="mug"))
    assert (kind, label, len(indices)) == ("teach", "mug", used)
    assert indices[-1] >= 0.95 * (count - 1)


@pytest.mark.parametrize("topic", ["/labels", "/teacher_box"])
def test_labelled_boxes_teach_as_a_data_set_does(recording, topic):
    recording.images(range(4)).boxes([0, 1], topic, "mug").boxes([3], topic, "cup")
    lessons = read_lessons(recording.save())
    command, frames = next(lessons)
    assert command == Command("teach")
    assert [frame.objects.labels[0] for frame in frames] == ["mug", "mug", "cup"]


def test_named_depth_is_used_in_place_of_the_recorded_boxes(recording):
    recording.images([0]).depth([0]).boxes([50]).say(0, "this is a mug")
    lessons = read_lessons(recording.save(), BagTopics(depth="/camera/depth"))
    assert summary(recording, lessons) == [("teach", "mug", [0])]


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (lambda r: r.boxes([0]), "no topic of commands or labelled boxes, and no label"),
        (lambda r: r.say(0, "this is a mug"), "no topic of teacher_box, depth or a stereo pair"),
        (lambda r: r.boxes([50]).say(0, "this is a mug"), "'mug': the stamps of images and boxes"),
        (lambda r: r.boxes([0]).say(0, "hello"), "'hello' is not understood"),
        (lambda r: r.boxes([0]).say(0, "undo"), "'undo' follows no lesson of this bag"),
        (lambda r: r.boxes([0]).say(0, "nothing here"), "before anything is taught"),
    ],
)
def test_a_bag_with_no_lesson_says_why(recording, rest, cause):
    with pytest.raises(FewshotError, match=cause):
        list(read_lessons(rest(recording.images([0])).save(), known_labels=list))
