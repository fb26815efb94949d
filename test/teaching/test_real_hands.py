"""The real networks, on real recordings, with only a label given."""

from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchmarks.recordings import read_recording
from benchmarks.shown import teach_file
from fewshot_detection_ros.core.boxes import iou
from fewshot_detection_ros.core.errors import LessonError
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.service.files import lessons_in
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.sources.bags import BagTopics
from fewshot_detection_ros.sources.datasets import read_dataset
from fewshot_detection_ros.sources.videos import VideoWriter


@pytest.fixture
def learner(networks, tmp_path):
    return Learner(Memory(tmp_path / "memory"), networks)


@pytest.fixture(scope="module")
def foam(data):
    return read_recording(data / "foam_rgbd", "teach.json", "test.json")


@pytest.fixture(scope="module")
def idle(data):
    return read_recording(data / "foam_rgbd", "idle.json")


def test_the_foam_is_learnt_once_he_holds_it_up_and_nothing_else_is(learner, foam, idle, tmp_path):
    bare_desk = np.zeros((480, 640), np.uint8)
    bare_desk[275:400, 120:325] = 1
    waiting = [
        replace(shot, image_rgb=cv2.inpaint(shot.image_rgb, bare_desk, 3, cv2.INPAINT_TELEA))
        for shot in idle.shots[:3]
    ]
    lesson = replace(foam, shots=waiting + foam.shots[:24:3])
    message = teach_file(learner, lesson.write_bag(tmp_path / "bag", "unaligned"), "foam")
    assert "3 without the object held or moving" in message
    overlaps = lesson.stored_overlaps(learner.memory)
    assert (len(overlaps), min(overlaps) >= 0.5) == (8, True)
    detector = Detector(learner.networks, learner.model())
    for shot in foam.shots[30::12]:
        (overlap,) = iou(detector.detect(shot.image_rgb).boxes_xyxy, shot.truth.boxes_xyxy)
        assert overlap >= 0.6


@pytest.mark.parametrize("depth", ["aligned", None])
def test_a_man_at_his_desk_shows_nothing(learner, idle, tmp_path, depth):
    with pytest.raises(LessonError, match="nothing was shown"):
        teach_file(learner, idle.write_bag(tmp_path / "bag", depth), "keys")
    assert not learner.memory.folder.exists()


def test_a_cube_on_a_table_is_learnt_as_the_camera_moves(learner, data, tmp_path):
    tabletop = read_recording(data / "tabletop_rgbd", "boxes.json", label="cube")[::4]
    teach_file(learner, tabletop.write_bag(tmp_path / "bag"), "cube")
    overlaps = tabletop.stored_overlaps(learner.memory)
    assert (len(overlaps), min(overlaps) >= 0.5) == (7, True)


def test_a_can_is_found_in_a_video_from_colour_alone(learner, data, tmp_path):
    frames = list(read_dataset(data / "handheld/teach.json"))[::7]
    with closing(VideoWriter(tmp_path / "can.mp4")) as video:
        for frame in frames:
            video.write(frame.image_rgb)
    learner.apply(lessons_in(str(tmp_path / "can.mp4"), BagTopics(), "can"))
    stored = np.array([each.boxes[0].xyxy for each in learner.memory.history().lessons[0].frames])
    truth = np.concatenate([frame.objects.boxes_xyxy for frame in frames])
    assert (iou(stored, truth).diagonal() >= 0.5).tolist() == [True] * len(frames)


def test_unaligned_depth_without_tf_is_refused(learner, data):
    with pytest.raises(LessonError, match=r"not aligned with the image.*TF does not connect"):
        teach_file(learner, data / "reports/unaligned-depth/bag", "can")


def test_one_frame_is_enough_for_what_is_held_in_the_air(learner, foam, tmp_path):
    teach_file(learner, foam[30:31].write_bag(tmp_path / "bag"), "foam")
    (overlap,) = foam.stored_overlaps(learner.memory)
    assert overlap >= 0.5
