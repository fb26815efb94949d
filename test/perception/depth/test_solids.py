import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.recordings import read_recording
from benchmarks.rendered import CAMERA, Thing, render
from benchmarks.solids import BLANK, errors
from fewshot_detection_ros.core.masks import Mask
from fewshot_detection_ros.perception.depth.solids import DepthScene

CARTON = Thing((0.14, 0.07, 0.1), yaw=0.5)
CAN = Thing((0.07, 0.07, 0.12), is_round=True)


def solid_of(seen, masked=False, up=None, depth_m=None):
    """The first thing, in the table's frame."""
    scene = DepthScene(BLANK, seen.depth_m if depth_m is None else depth_m, CAMERA, up)
    mask = Mask.of(seen.masks[0]) if masked else None
    return scene.solid(seen.boxes_xyxy[0], mask).transformed(seen.pose)


def assert_fits(solid, thing):
    off = errors(solid.box, thing)
    assert (off.centre_m < 0.01, off.sides < 0.15, off.yaw_degrees < 10) == (True,) * 3, off
    assert off.deviations < 3
    assert solid.box.pose[2, 2] > 0.99
    assert np.linalg.det(solid.box.pose) == pytest.approx(1)


@pytest.mark.parametrize("thing", [CARTON, CAN], ids=["carton", "can"])
@pytest.mark.parametrize("pitch", [22, 45, 89])
def test_a_box_stands_round_the_object_and_its_points_are_on_it(thing, pitch):
    seen = render([thing], pitch, 0.8)
    for masked in (False, True):
        assert_fits(solid := solid_of(seen, masked), thing)
        assert np.linalg.norm(solid.points_m[:, :2], axis=1).max() < 0.65 * thing.size_m[0] + 0.005
        assert solid.points_m[:, 2].min() > 0.001


def test_a_smaller_depth_map_will_do():
    seen = render([CARTON], 40, 0.7)
    small_m = cv2.resize(seen.depth_m, (320, 240), interpolation=cv2.INTER_NEAREST_EXACT)
    assert_fits(solid_of(seen, depth_m=small_m), CARTON)


def test_a_mask_parts_it_from_what_it_touches():
    neighbour = Thing((0.1, 0.1, 0.1), (0.03, 0.085, 0))
    assert_fits(solid_of(render([CAN, neighbour], 40, 0.8), masked=True), CAN)


def test_a_thing_in_the_air_does_not_reach_down():
    held = Thing(CARTON.size_m, (0, 0, 0.12), 0.5)
    assert_fits(solid_of(render([held], 35, 0.9)), held)


def test_seen_level_a_can_is_centred_behind_its_face():
    can = Thing(CAN.size_m, (0, 0, 0.15), is_round=True)
    seen = render([can], 15, 0.9)
    assert np.abs(solid_of(seen, True, seen.pose[2, :3]).box.centre_m - can.centre_m).max() < 0.012


def test_a_frame_that_is_not_level_does_not_tilt_it():
    assert_fits(solid_of(render([CARTON], 45, 0.8), up=np.array([0.0, -1, 0])), CARTON)


def test_a_card_on_the_table_is_a_thin_box():
    card = Thing((0.09, 0.06, 0.001))
    length_m, width_m, height_m = solid_of(render([card], 60, 0.6), masked=True).box.size_m
    assert (length_m, width_m) == pytest.approx(card.size_m[:2], rel=0.15)
    assert height_m < 0.01


@pytest.mark.filterwarnings("error")
@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    arrays(float, (6, 8), elements=st.sampled_from([0, np.nan, np.inf, 0.5, 0.51, 2, 900])),
    arrays(float, 4, elements=st.integers(-50, 700)),
)
def test_any_depth_gives_a_sound_box_or_none(depth_m, box_xyxy):
    if solid := DepthScene(BLANK, depth_m, CAMERA).solid(box_xyxy):
        assert np.isfinite(solid.box.pose).all()
        assert (solid.box.size_m > 0).all()
        assert (np.linalg.eigvalsh(solid.box.covariance) > 0).all()


def test_a_real_cube_has_equal_sides(data):
    cube = read_recording(data / "tabletop_rgbd", "boxes.json", label="cube")
    sizes_m = [
        DepthScene(s.image_rgb, s.depth_m, cube.camera).solid(s.truth.boxes_xyxy[0]).box.size_m
        for s in cube.shots
    ]
    assert np.median(np.max(sizes_m, axis=1) / np.min(sizes_m, axis=1)) < 1.2
