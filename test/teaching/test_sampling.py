import cv2
import numpy as np
import pytest

from fewshot_detection_ros.core.boxes import Detections, iou
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.teaching.sampling import DEFAULT_FRAMES, FrameSampler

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


def play(sampler, count=330, stamp=lambda i: START_NS + i * PERIOD_NS, offset_ns=0, boxes=boxes_at):
    frames = []
    for index in range(count):
        frames += sampler.add_image(stamp(index), lambda index=index: picture_at(index))
        if (found := boxes(index)) is not None:
            frames += sampler.add_boxes(stamp(index) + offset_ns, found)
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
    sampler = FrameSampler("mug")
    frames = play(sampler, stamp=stamp, offset_ns=offset_ns)
    assert sampler.done
    assert [list(frame.objects.labels) for frame in frames] == [["mug"]] * DEFAULT_FRAMES
    assert all(map(shows_the_patch, frames))
    assert np.diff([frame.objects.boxes_xyxy[0, 0] for frame in frames]).min() >= 2


def test_only_chosen_images_are_decoded():
    sampler, decoded = FrameSampler("mug", 2), []
    for index in range(60):
        sampler.add_image(1 + index * PERIOD_NS, lambda i=index: decoded.append(i) or picture_at(i))
        sampler.add_boxes(1 + index * PERIOD_NS, boxes_at(index))
    assert decoded == [0, 15]


@pytest.mark.parametrize("on_topic", [False, True])
def test_one_box_is_followed(on_topic):
    sampler = FrameSampler("mug", 5, first_box=None if on_topic else box_at(0))
    frames = play(sampler, 70, boxes=lambda i: boxes_at(0) if on_topic and i == 0 else None)
    assert [(frame.stamp_ns - START_NS) // PERIOD_NS for frame in frames] == [0, 15, 30, 45, 60]
    found = np.concatenate([frame.objects.boxes_xyxy for frame in frames])
    assert iou(found, np.array([box_at(i) for i in range(0, 61, 15)])).diagonal().min() > 0.8


def test_an_object_that_is_taken_away_is_not_followed():
    frames = play(FrameSampler("mug"), 70, boxes=lambda i: Detections.empty() if i else boxes_at(0))
    assert len(frames) == 1


def test_the_best_of_several_boxes_is_the_object():
    def two(index):
        return Detections.of([[0, 0, 9, 9], box_at(index)], ["", ""], [0.2, 0.9])

    assert shows_the_patch(play(FrameSampler("mug", 1), 1, boxes=two)[0])


def test_a_scene_needs_no_boxes():
    empty_room = play(FrameSampler("", 5), boxes=lambda _: None)
    assert [len(frame.objects) for frame in empty_room] == [0] * 5


def play_with_depth(sampler, count, boxes=lambda _: None, guesses=False):
    """Each depth map stands for itself by its frame's number."""
    samples = []
    for index in range(count):
        stamp_ns = START_NS + index * PERIOD_NS
        samples += sampler.add_depth(stamp_ns, index)
        samples += sampler.add_image(stamp_ns, lambda index=index: picture_at(index))
        if guesses:
            samples += sampler.add_guess(stamp_ns, np.array([0, 0, 9, 9]))
        samples += sampler.add_boxes(stamp_ns, boxes(index) or Detections.empty())
    return samples


def test_each_frame_gets_its_own_depth_and_no_box_yet():
    samples = play_with_depth(FrameSampler("mug", 3), 60, guesses=True)
    assert [(each.depth, len(each.objects)) for each in samples] == [(0, 0), (15, 0), (30, 0)]
    assert all(each.closest_xyxy is None for each in samples)


def test_a_person_s_one_box_overrules_depth_and_is_followed():
    sampler = FrameSampler("mug", 3)
    samples = play_with_depth(sampler, 90, lambda i: boxes_at(i) if i == 20 else None, guesses=True)
    assert [len(each.objects) for each in samples] == [0, 0, 1, 1, 1]
    found = np.concatenate([each.objects.boxes_xyxy for each in samples[2:]])
    assert iou(found, np.array([box_at(i) for i in (20, 35, 50)])).diagonal().min() > 0.8
    assert (sampler.collected, sampler.done) == (3, True)


def test_stereo_box_s_box_is_only_a_guess():
    sampler = FrameSampler("mug")
    sampler.add_image(1, lambda: picture_at(0))
    (sample,) = sampler.add_guess(1, np.array(box_at(0)))
    assert (sample.closest_xyxy.tolist(), len(sample.objects)) == (box_at(0), 0)


def test_frames_before_the_object_came_are_replaced():
    sampler = FrameSampler("mug", 3, colour_alone=True)
    sampler.discount(2)
    assert len(play(sampler, boxes=lambda _: None)) == 5


@pytest.mark.parametrize(("repeats", "frozen"), [(2, [False] * 3), (99, [False, True, True])])
def test_a_picture_is_frozen_only_if_it_stays_the_same(repeats, frozen):
    sampler, samples = FrameSampler("mug", 3, colour_alone=True), []
    for index in range(60):  # the same picture comes round at each sample's due time
        place = 0 if index % 15 < repeats else index
        samples += sampler.add_image(1 + index * PERIOD_NS, lambda i=place: picture_at(i))
    assert [sample.frozen for sample in samples] == frozen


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
    sampler = FrameSampler("mug")
    play(sampler, **stream)
    assert not sampler.done
    assert cause in sampler.missing().reason


def test_a_malformed_image_is_passed_over():
    def truncated():
        raise FewshotError("the image is truncated")

    sampler = FrameSampler("mug")
    assert sampler.add_image(1, truncated) + sampler.add_boxes(1, boxes_at(0)) == []
    assert sampler.missing().reason == "the image is truncated"
    assert len(play(sampler)) == DEFAULT_FRAMES


def test_too_long_a_lesson_is_refused_at_once():
    with pytest.raises(FewshotError, match="20,000"):
        FrameSampler("mug", 10**6)
