"""Who answers which frame. The networks are played by the test, which decides when they finish."""

import queue

import numpy as np
import pytest

from benchmarks.common import until
from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.streaming.scheduler import REST_BOUNDS_S, CameraFrame, Scheduler

TEXTURE = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8).repeat(5, 0).repeat(5, 1)


class Scene:
    def __init__(self, tracking=True):
        self.answers, self.errors, self.seen, self.triggers = [], [], [], []
        self._results = queue.Queue()
        self.live = Scheduler(self._detect, self._answer, self.errors.append, tracking)

    def show(self, number, at=None, wall=100, place=None, noise=0):
        """A frame in which the object has moved two pixels for each number, or for each `place`."""
        image_rgb, left = (
            np.full((480, 640, 3), wall),
            20 + 2 * (number if place is None else place),
        )
        image_rgb[40:80, left : left + 40] = TEXTURE
        grain = np.random.default_rng(number).normal(0, noise, image_rgb.shape)
        image_rgb = (image_rgb + grain).clip(0, 255).astype(np.uint8)
        image_rgb[0, 0] = number
        self.live.add(CameraFrame(number, image_rgb, number / 30 if at is None else at))

    def finish(self, number, result=None):
        """Ends the networks' pass on that frame."""
        self.started(number)
        finished = self.live.networks.finished
        box = [20 + 2 * number, 40, 60 + 2 * number, 80]
        self._results.put(result or Detections.of(box, ["mug"]))
        until(lambda: self.live.networks.finished > finished, 10)

    def started(self, number):
        until(lambda: self.seen[-1:] == [number], 10)

    @property
    def answered(self):
        return [number for number, _ in self.answers]

    def _detect(self, frame, trigger):
        self.triggers.append(trigger)
        self.seen.append(frame.image_rgb[0, 0, 0])
        if isinstance(result := self._results.get(), Exception):
            raise result
        return result

    def _answer(self, frame, found):
        self.answers.append((frame.header, found))


def stream(tracking=True):
    """Frames 0 to 2 have come, 0 has been detected, and the networks are on 2."""
    scene = Scene(tracking)
    scene.show(0)
    scene.started(0)
    scene.show(1)
    scene.show(2)
    scene.finish(0)
    scene.started(2)
    return scene


def test_pictures_sent_one_at_a_time_get_one_real_answer_each():
    scene = Scene()
    for number in range(3):
        scene.show(number)
        assert scene.answered == list(range(number))
        scene.finish(number)
    assert scene.answered == [0, 1, 2]


def test_a_stream_is_answered_by_tracking_while_the_networks_skip_to_the_newest():
    scene = stream()
    for number in (3, 4, 5):
        scene.show(number)
    scene.finish(2)
    scene.show(6)
    assert scene.answered == [0, 3, 4, 5, 6]
    for number, found in scene.answers:
        assert found.boxes_xyxy[0, 0] == pytest.approx(20 + 2 * number, abs=2)
    assert len({found.track_ids[0] for _, found in scene.answers}) == 1
    assert scene.live.unanswered == 2


def test_the_networks_have_the_last_word():
    scene = stream()
    scene.show(3)
    scene.finish(2)
    scene.finish(3, Detections.of([0, 0, 9, 9], ["can"]))
    assert scene.answered == [0, 3, 3]
    assert list(scene.answers[-1][1].labels) == ["can"]


def test_a_frame_held_for_the_networks_is_answered_when_the_next_comes_first():
    scene = Scene()
    scene.show(0)
    scene.finish(0)
    scene.show(1)
    scene.show(2)
    assert scene.answered == [0, 1, 2]


@pytest.mark.parametrize("change", [{"at": 5.0}, {"wall": 220}], ids=["pause", "cut"])
def test_the_tracker_does_not_guess_about_a_new_scene(change):
    scene = stream()
    scene.show(3, **change)
    scene.finish(2)
    scene.finish(3)
    assert scene.answered == [0, 2, 3]


def test_without_tracking_only_the_networks_answer():
    scene = stream(tracking=False)
    scene.show(3)
    scene.show(4)
    scene.finish(2)
    scene.finish(4)
    assert scene.answered == [0, 2, 4]


def test_a_failed_pass_is_reported_and_the_next_picture_is_answered_by_the_networks():
    scene = Scene()
    scene.show(0)
    scene.finish(0)
    scene.show(1)
    scene.finish(1, MemoryError())
    scene.show(2)
    scene.finish(2, Detections.of([0, 0, 9, 9], ["can"]))
    assert len(scene.errors) == 1
    assert scene.answered == [0, 1, 2]
    assert list(scene.answers[-1][1].labels) == ["can"]


def test_no_frame_is_answered_twice_while_the_stream_goes_on():
    scene = stream()
    scene.show(3)
    scene.finish(2)
    scene.started(3)
    scene._results.put(Detections.empty())  # the pass ends while 3 is still the newest
    until(lambda: scene.live._last_detected == 3, 10)
    scene.show(4)
    scene.finish(4)
    assert scene.answered == [0, 3, 4]


def still_scene():
    """Half a second of one picture, with a camera's noise."""
    scene = Scene()
    scene.show(0)
    scene.finish(0)
    for number in range(1, 16):
        scene.show(number, place=0, noise=6)
    return scene


def test_a_still_scene_is_answered_without_the_networks():
    scene = still_scene()
    assert scene.seen == [0]
    assert scene.answered == list(range(16))
    assert all(found.boxes_xyxy.tolist() == [[20, 40, 60, 80]] for _, found in scene.answers)


@pytest.mark.parametrize("cause", ["a move", "a new model"])
def test_a_change_wakes_the_networks_at_once(cause):
    scene = still_scene()
    if cause == "a new model":
        scene.live.look_again()
    scene.show(16, place=int(cause == "a move"))
    scene.finish(16)
    assert scene.triggers == ["new scene", "change"]


def test_a_still_scene_is_looked_at_again_now_and_then():
    scene = still_scene()
    scene._results.put(Detections.empty())
    for step in range(1, 2 + int(REST_BOUNDS_S[1] / 0.4)):
        if scene.live._last_offered == 0:
            scene.show(15 + step, at=0.5 + 0.4 * step, place=0)
    until(lambda: scene.live.networks.finished == 2, 10)
    assert scene.triggers == ["new scene", "periodic"]
    assert not scene.answers[-1][1]


def test_a_short_burst_of_one_picture_has_its_last_frame_answered():
    scene = Scene()
    for number in range(3):
        scene.show(number, place=0)
    scene.finish(0)
    assert (scene.seen, scene.answered) == ([0], [0, 2])
