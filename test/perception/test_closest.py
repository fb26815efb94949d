"""Rooms are ray-cast from boxes, with the camera at the origin and y pointing down."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.depth import tabletop_frames
from fewshot_detection_ros.boxes import iou
from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.perception.closest import (
    DROPOUT_FRAMES,
    TAKEOVER_FRAMES,
    ClosestObject,
    ClosestSettings,
)

CAMERA = Camera(270.0, 270.0, 159.5, 119.5, 320, 240)


def block(x, y, z):
    return np.array([x, y, z], float).T


WALL = block((-9, 9), (-9, 9), (1.7, 1.8))
SIDE_WALL = block((-0.6, -0.5), (-9, 9), (0, 9))
FLOOR = block((-9, 9), (0.9, 1), (0, 9))
TABLE = block((-0.8, 0.8), (0.25, 0.3), (0.2, 1.3))
FAR_TABLE = block((-0.5, 0.5), (0.25, 0.33), (0.85, 1.5))  # its front edge is in view
MUG = block((0.1, 0.2), (0.13, 0.25), (0.9, 1.0))
CARD = block((-0.03, 0.03), (-0.05, 0.04), (0.5, 0.501))
BOOK = block((-0.12, 0.12), (-0.16, 0.16), (0.35, 0.37))  # taller than the picture
HELD = block((-0.15, -0.05), (-0.1, 0.02), (0.6, 0.68))
ARM_FROM_THE_SIDE = block((-0.9, -0.15), (-0.06, -0.01), (0.61, 0.66))
ARM_FROM_BEHIND = block((-0.17, -0.12), (-0.06, -0.01), (0.66, 1.1))
TEACHER = block((-0.3, 0.15), (-0.6, 0.9), (1.1, 1.3))


def render(*blocks, pitch=0.0):
    rows, columns = np.indices((CAMERA.height, CAMERA.width))
    x, y, z = CAMERA.points_m(columns, rows, np.ones(rows.shape)).transpose(2, 0, 1)
    cos, sin = np.cos(pitch), np.sin(pitch)
    rays = np.stack([x, y * cos + z * sin, z * cos - y * sin])
    depth_m = np.full(rows.shape, np.inf)
    for corners in blocks:
        reach = corners[..., None, None] / rays
        enter, leave = reach.min(axis=0).max(axis=0), reach.max(axis=0).min(axis=0)
        depth_m = np.where((enter > 0) & (enter < leave), np.minimum(enter, depth_m), depth_m)
    return depth_m.astype(np.float32)


def spoiled(depth_m):
    """With a depth camera's noise, holes and specks."""
    random = np.random.default_rng(0)
    depth_m = depth_m * (1 + random.normal(0, 0.003, depth_m.shape)).astype(np.float32)
    depth_m[random.random(depth_m.shape) < 0.1] = np.nan
    depth_m[random.random(depth_m.shape) < 0.01] = 0.2
    for row, column in random.integers(0, (240, 320), (30, 2)):
        depth_m[row : row + 5, column : column + 5] = random.choice([0, 0.25, np.inf])
    return depth_m


def is_on(box, shown, pitch=0.0, least=0.7):
    x, y, width, height = cv2.boundingRect(np.isfinite(render(shown, pitch=pitch)).astype(np.uint8))
    return box is not None and iou(box[None], np.array([[x, y, x + width, y + height]])) > least


def find(depth_m, camera=CAMERA, **changed):
    return ClosestObject(ClosestSettings(**changed)).find(depth_m, camera)


@pytest.mark.parametrize("spoil", [np.asarray, spoiled])
@pytest.mark.parametrize(
    ("room", "pitch"),
    [
        ((), 0),
        ((WALL,), 0),
        ((WALL - (0, 0, 1.3),), 0),
        ((WALL, SIDE_WALL, FLOOR), 0.3),
        ((WALL, TABLE), 0),
        ((WALL, TABLE, FLOOR), 0.5),
        ((WALL, FAR_TABLE, FLOOR), 0.2),
        ((TABLE - (0, -0.3, 0.7), FLOOR), np.pi / 2),
        ((WALL, TEACHER), 0),
    ],
)
def test_a_room_in_which_nothing_is_shown_has_no_box(room, pitch, spoil):
    assert find(spoil(render(*room, pitch=pitch))) is None


@pytest.mark.parametrize("spoil", [np.asarray, spoiled])
@pytest.mark.parametrize(
    ("shown", "room", "pitch"),
    [
        (HELD, (), 0),
        (MUG, (WALL, TABLE), 0),
        (MUG, (WALL, TABLE, SIDE_WALL, FLOOR), 0.4),
        (MUG, (WALL, FAR_TABLE, FLOOR), 0.2),
        (MUG - (0, -0.3, 0.9), (TABLE - (0, -0.3, 0.7),), np.pi / 2),
        (CARD, (WALL, TABLE, MUG), 0),
        (BOOK, (WALL, TABLE), 0),
        (HELD, (WALL, ARM_FROM_THE_SIDE), 0),
        (HELD, (WALL, ARM_FROM_BEHIND, TEACHER), 0),
    ],
)
def test_the_box_is_on_what_is_shown(shown, room, pitch, spoil):
    assert is_on(find(spoil(render(shown, *room, pitch=pitch))), shown, pitch)


def test_the_box_is_in_the_cameras_pixels_or_else_the_depth_maps():
    depth_m = render(HELD, WALL)
    assert is_on(find(depth_m, None), HELD)
    assert is_on(find(depth_m, CAMERA.resized(1280, 720)) / (4, 3, 4, 3), HELD)


def test_things_outside_the_distances_are_ignored():
    depth_m = render(HELD, MUG, WALL)
    assert is_on(find(depth_m, min_distance=0.8), MUG)
    assert find(depth_m, max_distance=0.5) is None
    with pytest.raises(FewshotError, match="less than max_distance"):
        ClosestSettings(min_distance=3.0)


def test_a_highlight_with_no_depth_does_not_split_the_object():
    depth_m = render(HELD, WALL)
    depth_m[:, 110:118] = 0
    assert is_on(find(depth_m), HELD)


def test_the_box_stays_on_one_of_two_things_that_take_turns_to_be_closer():
    closest = ClosestObject(ClosestSettings())
    for frame in range(2 * TAKEOVER_FRAMES):
        other = HELD + np.array([0.25, 0, -0.04 if frame else 0.04])
        assert is_on(closest.find(render(HELD, other), CAMERA), HELD)


def test_a_much_closer_thing_takes_over_only_if_it_stays():
    closest = ClosestObject(ClosestSettings())
    closest.find(render(MUG), CAMERA)
    both = render(MUG, CARD)
    boxes = [closest.find(both, CAMERA) for _ in range(TAKEOVER_FRAMES + 1)]
    assert all(is_on(box, MUG) for box in boxes[:-2])
    assert all(is_on(box, CARD) for box in boxes[-2:])


def test_a_dropout_gives_no_box_rather_than_the_thing_behind():
    closest = ClosestObject(ClosestSettings())
    closest.find(render(MUG, CARD), CAMERA)
    *during, after = (closest.find(render(MUG), CAMERA) for _ in range(DROPOUT_FRAMES + 1))
    assert all(box is None for box in during)
    assert is_on(after, MUG)


@pytest.mark.filterwarnings("error")
@settings(max_examples=40, deadline=None, derandomize=True)
@given(arrays(np.float32, st.tuples(st.integers(1, 9), st.integers(1, 9))))
def test_any_depth_map_gives_a_box_inside_it_or_none(depth_m):
    box = find(depth_m, None)
    assert box is None or (0 <= box[0] < box[2] <= depth_m.shape[1] + 1e-3)


@pytest.mark.parametrize("in_order", [True, False])
def test_the_real_tabletop_gives_the_cube_and_not_the_tables_edge(data, in_order):
    closest = ClosestObject(ClosestSettings())
    for depth_m, camera, objects in tabletop_frames(data):
        cube = objects.boxes_xyxy[objects.labels == "cube"]
        box = closest.find(depth_m, camera) if in_order else find(depth_m, camera)
        assert iou(box[None], cube) > 0.4
