import cv2
import numpy as np
import pytest

from fewshot_detection_ros.core.boxes import iou
from fewshot_detection_ros.core.settings import ReachSettings
from fewshot_detection_ros.demo import photographs
from fewshot_detection_ros.demo.photographs import BASELINE_M, CAMERA, OFFSET_PX
from fewshot_detection_ros.demo.staging import Scene, StagedLesson
from fewshot_detection_ros.perception.depth.closest import ClosestObject
from fewshot_detection_ros.perception.depth.maps import stereo_depth_m


def changed_box(picture, backdrop):
    x, y, width, height = cv2.boundingRect((picture != backdrop).any(axis=2).astype(np.uint8))
    return np.array([[x, y, x + width, y + height]])


def closest_box(pair):
    depth_m = stereo_depth_m(*pair, CAMERA, BASELINE_M, OFFSET_PX)
    return ClosestObject(ReachSettings()).find(depth_m, CAMERA)


def test_the_empty_workshop_has_no_teacher_box():
    assert closest_box(photographs.workshop()) is None


@pytest.mark.parametrize("prop", photographs.taught_props(), ids=lambda prop: prop.label)
def test_stereo_alone_boxes_the_prop_and_not_its_teacher_throughout_a_lesson(prop):
    lesson = StagedLesson(prop, photographs.workshop())
    boxes = [
        (closest_box(lesson.pair(frame)), lesson.box_xyxy(frame)) for frame in range(0, 200, 25)
    ]
    overlaps = [iou(box[None], true_box[None]).item() for box, true_box in boxes]
    assert min(overlaps) > 0.5  # the hand stays in, and is as wide as the shuttle
    assert np.mean(overlaps) > 0.65


@pytest.mark.parametrize("frame", [0, 30, 80])
def test_an_arm_joins_the_prop_to_a_teacher_who_is_within_range(frame):
    lesson = StagedLesson(photographs.taught_props()[0], photographs.workshop())
    depth_m = stereo_depth_m(*lesson.pair(frame), CAMERA, BASELINE_M, OFFSET_PX)
    x, y = lesson.box_xyxy(frame).reshape(2, 2).mean(axis=0).astype(int)
    joined = np.zeros((482, 642), np.uint8)
    flags = 4 | cv2.FLOODFILL_MASK_ONLY
    cv2.floodFill(np.nan_to_num(depth_m), joined, (int(x), int(y)), 0, 0.02, 0.02, flags)
    chest = 380, 560
    assert joined[chest]
    assert depth_m[y, x] + 0.15 < depth_m[chest] < ReachSettings().max_distance


def test_a_scenes_true_boxes_are_where_its_props_are_drawn():
    black = np.zeros((480, 640, 3), np.uint8)
    for prop in photographs.taught_props() + photographs.untaught_props():
        for frame in range(0, 300, 50):
            picture, truth = Scene("black", black, [prop], phase=1.0).view(frame)
            assert iou(truth.boxes_xyxy, changed_box(picture, black)) > 0.88
