"""The real networks, on the demo's teacher. A motorbike stands behind what she holds up."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fewshot_detection_ros.core.boxes import clip, iou
from fewshot_detection_ros.core.settings import ReachSettings
from fewshot_detection_ros.demo import photographs
from fewshot_detection_ros.demo.staging import StagedLesson
from fewshot_detection_ros.perception.camera import DepthMap
from fewshot_detection_ros.teaching.shown.finder import ShownObject


@pytest.mark.parametrize(("first", "second"), [(1, 2), (2, 0)])
def test_the_last_lesson_s_object_is_left_out_of_the_next(networks, first, second):
    lessons = [StagedLesson(prop, photographs.workshop()) for prop in photographs.taught_props()]
    shown = [(lessons[first if frame < 45 else second], frame) for frame in range(0, 120, 15)]
    finder = ShownObject(ReachSettings())
    for lesson, frame in shown:
        picture, _ = lesson.pair(frame)
        regions = networks(picture).to("cpu")
        finder.add(picture, regions, networks.kinds(regions))
    track = finder.track()
    assert (min(track), len(track) >= 4) == (3, True)
    overlaps = [
        iou(found.box_xyxy[None], lessons[second].box_xyxy(shown[row][1])[None]).item()
        for row, found in track.items()
    ]
    assert np.median(overlaps) > 0.6


@pytest.mark.filterwarnings("error")
@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([(1, 1), (2, 900), (900, 2), (60, 80)]), max_size=4), st.booleans())
def test_any_pictures_and_depth_give_boxes_inside_them_or_none(tiny_networks, shapes, with_depth):
    finder, random = ShownObject(ReachSettings()), np.random.default_rng(0)
    for shape in shapes:
        picture = random.integers(0, 256, (*shape, 3), np.uint8)
        depth = DepthMap(random.choice([np.nan, 0.5, 9.0], (6, 8)), None) if with_depth else None
        regions = tiny_networks(picture).to(torch.device("cpu"))
        finder.add(picture, regions, tiny_networks.kinds(regions), depth)
    for row, found in finder.track().items():
        height, width = shapes[row]
        assert np.allclose(clip(found.box_xyxy, width, height), found.box_xyxy, atol=0.01)
