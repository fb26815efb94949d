import cv2
import numpy as np
import pytest

from fewshot_detection_ros.boxes import Detections, iou
from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.learning.commands import Command
from fewshot_detection_ros.learning.watching import CORRECTION_FRAMES, DEFAULT_FRAMES, Watch

PERIOD_NS = 33_333_333
START_NS = 1_700_000_000 * 10**9
PATCH = cv2.resize(np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8), (48, 48))


def box_at(index):
    return [20 + index // 2, 40, 68 + index // 2, 88]


def picture_at(index):
    picture = np.full((120, 280, 3), 128, np.uint8)
    x1, y1, x2, y2 = box_at(index)
    picture[y1:y2, x1:x2] = PATCH
    return picture


def boxes_at(index):
    return Detections.of(box_at(index), [""])


def play(watch, count=330, stamp=lambda i: START_NS + i * PERIOD_NS, offset_ns=0, boxes=boxes_at):
    frames = []
    for index in range(count):
        frames += watch.add_image(stamp(index), lambda index=index: picture_at(index))
        if (found := boxes(index)) is not None:
            frames += watch.add_boxes(stamp(index) + offset_ns, found)
    return frames


def shows_the_patch(frame):
    x1, y1, x2, y2 = frame.objects.boxes_xyxy[0].astype(int)
    return np.array_equal(frame.image_rgb[y1:y2, x1:x2], PATCH)


@pytest.mark.parametrize(
    ("stamp", "offset_ns"),
    [
        pytest.param(lambda i: START_NS + i * PERIOD_NS, 0, id="exact"),
        pytest.param(lambda i: START_NS + i * PERIOD_NS, 12_000_000, id="boxes 12 ms later"),
        pytest.param(lambda i: START_NS + i * PERIOD_NS, -3_000_000, id="boxes 3 ms earlier"),
        pytest.param(lambda i: i * PERIOD_NS, 0, id="simulated, from zero"),
        pytest.param(lambda i: START_NS + i % 40 * PERIOD_NS, 0, id="a looping bag"),
        pytest.param(lambda i: 0, 0, id="zero"),
        pytest.param(lambda i: START_NS, 0, id="a clock that stands still"),
    ],
)
def test_a_lesson_is_spread_out_and_each_frame_has_its_own_box(stamp, offset_ns):
    watch = Watch("mug")
    frames = play(watch, stamp=stamp, offset_ns=offset_ns)
    assert watch.done
    assert [list(frame.objects.labels) for frame in frames] == [["mug"]] * DEFAULT_FRAMES
    assert all(map(shows_the_patch, frames))
    assert np.diff([frame.objects.boxes_xyxy[0, 0] for frame in frames]).min() >= 2


def test_a_short_timeout_packs_the_frames():
    assert len(play(Watch("mug", 10, timeout_s=3.0), count=45)) == 10


def test_only_chosen_images_are_decoded():
    watch, decoded = Watch("mug", 2), []
    for index in range(60):
        watch.add_image(1 + index * PERIOD_NS, lambda i=index: decoded.append(i) or picture_at(i))
        watch.add_boxes(1 + index * PERIOD_NS, boxes_at(index))
    assert decoded == [0, 15]


@pytest.mark.parametrize("on_topic", [False, True])
def test_one_box_is_followed(on_topic):
    watch = Watch("mug", 5, first_box=None if on_topic else box_at(0))
    frames = play(watch, 70, boxes=lambda i: boxes_at(0) if on_topic and i == 0 else None)
    assert [(frame.stamp_ns - START_NS) // PERIOD_NS for frame in frames] == [0, 15, 30, 45, 60]
    found = np.concatenate([frame.objects.boxes_xyxy for frame in frames])
    assert iou(found, np.array([box_at(i) for i in range(0, 61, 15)])).diagonal().min() > 0.8


def test_an_object_that_is_taken_away_is_not_followed():
    frames = play(Watch("mug"), 70, boxes=lambda i: Detections.empty() if i else boxes_at(0))
    assert len(frames) == 1


def test_the_best_of_several_boxes_is_the_object():
    def two(index):
        return Detections.of([[0, 0, 9, 9], box_at(index)], ["", ""], [0.2, 0.9])

    assert shows_the_patch(play(Watch("mug", 1), 1, boxes=two)[0])


def test_corrections():
    wrong = play(Watch.of(Command("not", "mug")))
    assert [list(frame.objects.labels) for frame in wrong] == [["mug"]] * CORRECTION_FRAMES
    empty_room = play(Watch.of(Command("none")), boxes=lambda _: None)
    assert [len(frame.objects) for frame in empty_room] == [0] * CORRECTION_FRAMES


@pytest.mark.parametrize(
    ("stream", "cause"),
    [
        ({"count": 0}, "no images"),
        ({"boxes": lambda _: None}, "no boxes"),
        ({"boxes": lambda _: Detections.empty()}, "nothing was shown"),
        ({"offset_ns": 100 * 10**9}, "stamps of images and boxes differ: the latest are 100.000 s"),
        ({"boxes": lambda _: Detections.of([300, 0, 400, 50], [""])}, "outside the 280x120"),
        ({"count": 20}, "only 2 of 20"),
    ],
)
def test_says_what_was_missing(stream, cause):
    watch = Watch("mug")
    play(watch, **stream)
    assert not watch.done
    assert cause in watch.missing()


def test_a_malformed_image_is_passed_over():
    def truncated():
        raise FewshotError("the image is truncated")

    watch = Watch("mug")
    assert watch.add_image(1, truncated) + watch.add_boxes(1, boxes_at(0)) == []
    assert watch.missing() == "the image is truncated"
    assert len(play(watch)) == DEFAULT_FRAMES


@pytest.mark.parametrize(
    ("label", "frames", "cause"), [(" ", 0, "empty"), ("mug", 10**6, "20,000")]
)
def test_refuses_at_once(label, frames, cause):
    with pytest.raises(FewshotError, match=cause):
        Watch(label, frames)
