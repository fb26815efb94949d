import numpy as np
import pytest

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.service.files import apply_all, lessons_in
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.sources.bags import BagTopics


@pytest.fixture
def teach(tmp_path, tiny_networks):
    """Teaches a bag, and gives the answers. `teach.memory` is what it was taught to."""

    def teach(path, **options):
        lessons = lessons_in(str(path), BagTopics(), **options)
        return [each.message for each in apply_all(lessons, Learner(teach.memory, tiny_networks))]

    teach.memory = Memory(tmp_path / "memory")
    return teach


def first_lesson(path, topics=None):
    changes = lessons_in(str(path), topics or BagTopics()).changes(Memory(path.parent / "none"))
    return list(next(changes).frames)


def indices(recording, frames):
    return [(frame.stamp_ns - recording.stamp_ns(0)) // 10**8 for frame in frames]


def test_commands_in_turn(recording, form, teach, caplog):
    recording.images(range(200)).boxes(range(200))
    said = {
        2: "this is a MUG",
        30: "this is great",
        50: "that is not good",
        110: "lovely weather",
        120: "that is not the mug",
        132: "this is a pen",
        140: "stop",
        142: "this is a key",
        148: "undo",
        150: "none of these are mine",
        180: "forget the spoon",
        181: "undo",
        182: "redo",
        183: "forget the mug",
        190: "this is a cup",
    }
    for index, text in said.items():
        recording.say(index, text)
    answers = teach(recording.save(form))
    assert [answer.split(" from ")[0].split(".")[0] for answer in answers] == [
        'Learnt "MUG"',
        'Noted: that is not "MUG"',
        "Noted: none of these are taught objects",
        "Undid the correction",
        "Redid the correction",
        'Forgot "MUG"',
        'Learnt "cup"',
    ]
    assert "of 20 frames" in answers[0]  # talk did not cut it short
    assert "only 3 of 5 frames" in answers[1]
    _, lesson = teach.memory.history().lessons
    assert [list(each.boxes[0].xyxy) for each in lesson.frames] == [
        recording.box(190),
        recording.box(195),
    ]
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
def test_each_frame_has_its_depth(recording, sensor):
    sensor(recording.images(range(12)), range(12)).say(0, "this is a mug")
    samples = first_lesson(recording.save())
    assert indices(recording, samples) == [0, 5, 10]
    for index, sample in zip((0, 5, 10), samples, strict=True):
        assert np.array_equal(sample.image_rgb, recording.picture(index))
        depth_m = sample.depth().depth_m
        row, column = np.array([60, 90 + index]) * len(depth_m) // 120
        assert depth_m[row, column] == pytest.approx(0.6, rel=0.05)


def test_a_lesson_ends_at_its_timeout(recording):
    shown = [0, 5, 400]
    path = recording.images(shown).boxes(shown).say(0, "this is a mug").save()
    assert indices(recording, first_lesson(path)) == [0, 5]


@pytest.mark.parametrize(("count", "used"), [(1, 1), (40, 20), (200, 40)])
def test_a_label_takes_the_whole_bag(recording, count, used):
    path = recording.images(range(count)).boxes(range(count)).say(0, "stop").save()
    taken = indices(recording, lessons_in(str(path), BagTopics(), "mug").frames)
    assert len(taken) == used
    assert taken[-1] >= 0.95 * (count - 1)


@pytest.mark.parametrize("topic", ["/labels", "/teacher_box"])
def test_labelled_boxes_teach_as_a_data_set_does(recording, teach, topic):
    recording.images(range(4)).boxes([0, 1], topic, "mug").boxes([3], topic, "cup")
    teach(recording.save())
    assert teach.memory.objects() == {"cup": 1, "mug": 2}


def test_named_depth_is_used_in_place_of_the_recorded_boxes(recording):
    recording.images([0]).depth([0]).boxes([50]).say(0, "this is a mug")
    (sample,) = first_lesson(recording.save(), BagTopics(depth="/camera/depth"))
    assert sample.depth is not None


@pytest.mark.parametrize("with_depth", [False, True])
def test_stereo_box_s_recorded_boxes_are_not_taken_at_their_word(recording, with_depth):
    recording.boxes([0]).messages[0][2].detections[0].id = "stereo_box"
    recording.images([0]).depth([0] * with_depth).say(0, "this is a mug")
    (sample,) = first_lesson(recording.save())
    assert (len(sample.objects), sample.depth is not None) == (0, with_depth)
    assert (sample.closest_xyxy is None) == with_depth


@pytest.mark.parametrize("aligned", ["/a/depth", "/z/depth"])
def test_the_depth_in_the_picture_s_frame_is_preferred(recording, aligned):
    recording.depth([0], "/camera/depth", every=2).messages[0][2].header.frame_id = "sensor"
    recording.images([0]).depth([0], aligned).say(0, "this is a mug")
    (sample,) = first_lesson(recording.save())
    assert sample.depth().depth_m.shape == (120, 200)


def test_undo_after_a_failed_lesson_erases_nothing(recording, teach, caplog):
    recording.images(range(10)).boxes(range(10)).say(0, "this is a mug")
    recording.say(20, "this is a hat").images([400]).say(401, "undo")
    teach(recording.save())
    assert list(teach.memory.objects()) == ["mug"]
    assert "nothing to undo" in caplog.text


def test_with_a_wake_word_only_what_is_said_to_the_robot_counts(recording, teach):
    recording.images(range(20)).boxes(range(20))
    recording.say(0, "Robbie, this is a mug").say(8, "that's a shame").say(12, "stop")
    teach(recording.save(), wake_word="robbie")
    assert teach.memory.objects() == {"mug": 4}


def spoiled(recording, topic, spoil):
    recording.images(range(12)).boxes(range(12)).say(0, "this is a mug")
    for _, name, message in recording.messages:
        if name == topic:
            spoil(message)
    return recording


def black(image):
    image.data = np.random.default_rng(image.header.stamp.nanosec).integers(0, 9, 72_000, np.uint8)


def frozen(image):
    image.data = (np.arange(72_000) // 300).astype(np.uint8)


def sizeless(boxes):
    boxes.detections[0].bbox.size_x = 0.0


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (
            lambda r: r.images([0]).boxes([0]),
            "no topic of commands or labelled boxes, and no label",
        ),
        (lambda r: r.images([0]).say(0, "this is a mug"), "'mug': nothing was shown"),
        (lambda r: spoiled(r, "/camera/image", black), "black or blank; nothing was stored"),
        (lambda r: spoiled(r, "/camera/image", frozen), "the camera is frozen"),
        (
            lambda r: spoiled(r, "/teacher_box", sizeless),
            "a bad message on teacher_box: a box of 0",
        ),
        (
            lambda r: r.images([0]).boxes([50]).say(0, "this is a mug"),
            "'mug': the stamps of images and boxes",
        ),
        (lambda r: r.images([0]).boxes([0]).say(0, "hello"), "'hello' is not understood"),
        (lambda r: r.images([0]).boxes([0]).say(0, "redo"), "'redo' follows no 'undo' of this bag"),
        (lambda r: r.images([0]).boxes([0]).say(0, "undo"), "'undo' follows no lesson of this bag"),
        (lambda r: r.images([0]).boxes([0]).say(0, "nothing here"), "nothing is taught yet"),
    ],
)
def test_a_bag_with_no_lesson_says_why(recording, teach, rest, cause):
    with pytest.raises(FewshotError, match=cause):
        teach(rest(recording).save())
    assert not teach.memory.folder.exists()
