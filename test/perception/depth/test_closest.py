"""Rooms are ray-cast from boxes and people from balls. The camera is at the origin, y down."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.depth import LEAST_IOU, shown_recording
from benchmarks.recordings import Recording, read_recording
from fewshot_detection_ros.core.boxes import iou
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import ReachSettings
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.perception.depth.closest import (
    DROPOUT_FRAMES,
    TAKEOVER_FRAMES,
    ClosestObject,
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
FAR_WALL = WALL + np.array([0, 0, 1.5])
DESK = block((-0.9, 0.9), (0.3, 0.33), (0.3, 1.15))
CAN = block((-0.033, 0.033), (-0.06, 0.06), (-0.033, 0.033))  # these three are still to be placed
BOTTLE = block((-0.04, 0.04), (-0.14, 0.14), (-0.04, 0.04))
CARTON = block((-0.1, 0.1), (-0.15, 0.15), (-0.035, 0.035))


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


def limb(start, end, radius, end_radius, squash=(1, 1, 1)):
    """The depth map of a row of overlapping balls."""
    rows, columns = np.indices((CAMERA.height, CAMERA.width))
    rays = CAMERA.points_m(columns, rows, np.ones(rows.shape)) / squash
    squares = (rays**2).sum(axis=2)
    depth_m = np.full(rows.shape, np.inf)
    for *centre, size in np.linspace((*start, radius), (*end, end_radius), 16):
        squashed = np.divide(centre, squash)
        along = rays @ squashed
        inside = along**2 - squares * (squashed @ squashed - size**2)
        hit_m = (along - np.sqrt(np.abs(inside))) / squares
        depth_m = np.where(inside > 0, np.minimum(hit_m, depth_m), depth_m)
    return depth_m.astype(np.float32)


def arm(shoulder, hand):
    """The elbow sags as far as the bones' lengths let it."""
    half = (hand - shoulder) / 2
    sag = np.array([0.4 * np.sign(shoulder[0]), 1, 0.2])
    sag -= half * (sag @ half) / (half @ half)
    elbow = shoulder + half + sag / np.linalg.norm(sag) * np.sqrt(max(0.33**2 - half @ half, 0))
    wrist = hand + 0.08 * (elbow - hand) / np.linalg.norm(elbow - hand)
    upper, lower = limb(shoulder, elbow, 0.055, 0.045), limb(elbow, wrist, 0.045, 0.028)
    return np.min([upper, lower, limb(wrist, hand, 0.028, 0.036)], axis=0)


def person(neck=(0, -0.15, 1.3), holding=None, hands=(), lean=0.03):
    """Facing the camera. `hands` holds -1 for the hand on the left, and 1 for that on the right."""
    neck = np.array(neck)
    face = neck + np.array([0, -0.2, -lean])
    shapes = [
        limb(neck + np.array([0, 0.1, 0]), neck + np.array([0, 1.3, 0]), 0.17, 0.13, (1, 0.8, 0.6)),
        limb(neck + np.array([-0.17, 0.03, 0]), neck + np.array([0.17, 0.03, 0]), 0.055, 0.055),
        limb(neck, face, 0.055, 0.05),
        limb(face, face, 0.1, 0.1, (0.8, 1.1, 0.95)),
    ]
    for side in (-1, 1):
        shoulder = neck + np.array([0.19 * side, 0.04, 0])
        hand = shoulder + np.array([0.06 * side, 0.64, -0.04])
        if side in hands:
            hand = holding.mean(axis=0) + np.array([0, 0.03, 0.02])
            hand[0] = holding[max(side, 0), 0]
        shapes.append(arm(shoulder, hand))
    return np.min(shapes, axis=0)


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
    return ClosestObject(ReachSettings(**changed)).find(depth_m, camera)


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


@pytest.mark.parametrize("hands", [(-1,), (-1, 1)], ids=["one hand", "two hands"])
@pytest.mark.parametrize("shape", [CAN, BOTTLE, CARTON], ids=["can", "bottle", "carton"])
@pytest.mark.parametrize(
    "place",
    [(0, 0, 0.85), (0, 0.02, 1.0), (-0.25, -0.2, 1.05), (-0.04, -0.22, 0.95)],
    ids=["held out", "near the chest", "beside the head", "before the face"],
)
def test_a_held_object_is_cut_from_the_arms_and_the_body(place, shape, hands):
    shown = shape + place
    depth_m = np.minimum(render(shown, FAR_WALL), person(holding=shown, hands=hands))
    least = 0.6 if shape is CARTON else 0.4  # the hands stay in, and are as wide as a can
    assert is_on(find(spoiled(depth_m)), shown, least=least)


def test_an_object_is_cut_from_someone_who_reaches_in_from_the_side():
    shown = CARTON + np.array([0.1, 0, 1.0])
    depth_m = np.minimum(render(shown, FAR_WALL), person((0.8, -0.15, 1.2), shown, hands=(-1,)))
    assert is_on(find(depth_m), shown, least=0.6)


@pytest.mark.parametrize("room", [(FAR_WALL,), (FAR_WALL, DESK)], ids=["standing", "at a desk"])
@pytest.mark.parametrize(
    ("neck", "lean"),
    [
        pytest.param((0, -0.15, 1.3), 0.03, id="upright"),
        pytest.param((0, -0.15, 1.3), 0.15, id="leaning in"),
        pytest.param((0.3, -0.4, 1.9), 0.03, id="far off"),
        pytest.param((0, -0.55, 1.25), 0.03, id="head out of view"),
        pytest.param((0.75, -0.15, 1.3), 0.03, id="half out of view"),
    ],
)
def test_a_person_who_holds_nothing_has_no_box(neck, lean, room):
    assert find(np.minimum(render(*room), person(neck, lean=lean))) is None


def test_a_held_object_goes_before_a_nearer_one_on_the_desk():
    mug, shown = block((0.2, 0.28), (0.2, 0.3), (0.7, 0.78)), CARTON + np.array([-0.1, -0.05, 0.95])
    assert is_on(find(np.minimum(render(FAR_WALL, DESK, mug), person())), mug, least=0.6)
    depth_m = np.minimum(render(FAR_WALL, DESK, mug, shown), person(holding=shown, hands=(-1,)))
    assert is_on(find(depth_m), shown)


def test_someone_who_stands_in_the_cameras_blind_rim_has_no_box():
    depth_m = np.minimum(render(FAR_WALL), person((0.68, -0.15, 1.3)))
    depth_m[:, -25:] = depth_m[-12:] = 0
    assert find(depth_m) is None


def test_the_box_is_in_the_cameras_pixels_or_else_the_depth_maps():
    depth_m = render(HELD, WALL)
    assert is_on(find(depth_m, None), HELD)
    assert is_on(find(depth_m, CAMERA.resized(1280, 720)) / (4, 3, 4, 3), HELD)


def test_things_outside_the_distances_are_ignored():
    depth_m = render(HELD, MUG, WALL)
    assert is_on(find(depth_m, min_distance=0.8), MUG)
    assert find(depth_m, max_distance=0.5) is None
    with pytest.raises(FewshotError, match="less than max_distance"):
        ReachSettings(min_distance=3.0)


def test_a_highlight_with_no_depth_does_not_split_the_object():
    depth_m = render(HELD, WALL)
    depth_m[:, 110:118] = 0
    assert is_on(find(depth_m), HELD)


def test_the_box_stays_on_one_of_two_things_that_take_turns_to_be_closer():
    closest = ClosestObject(ReachSettings())
    for frame in range(2 * TAKEOVER_FRAMES):
        other = HELD + np.array([0.25, 0, -0.04 if frame else 0.04])
        assert is_on(closest.find(render(HELD, other), CAMERA), HELD)


def test_a_much_closer_thing_takes_over_only_if_it_stays():
    closest = ClosestObject(ReachSettings())
    closest.find(render(MUG), CAMERA)
    both = render(MUG, CARD)
    boxes = [closest.find(both, CAMERA) for _ in range(TAKEOVER_FRAMES + 1)]
    assert all(is_on(box, MUG) for box in boxes[:-2])
    assert all(is_on(box, CARD) for box in boxes[-2:])


def test_a_dropout_gives_no_box_rather_than_the_thing_behind():
    closest = ClosestObject(ReachSettings())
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


CHANGES = {
    "as recorded": lambda recording: recording,
    "mirrored": Recording.mirrored,
    "off centre": lambda recording: recording.cropped(140, 40, 640, 480),
    "halved": lambda recording: replace(
        recording, shots=[replace(shot, depth_m=shot.depth_m[::2, ::2]) for shot in recording.shots]
    ),
    "larger": lambda recording: recording.with_depth_times(1.3),
    "smaller": lambda recording: recording.with_depth_times(0.8),
}


def overlaps(recording, in_order=True):
    """Each frame's best IoU with a true box, or NaN where there is no box."""
    closest, found = ClosestObject(ReachSettings()), []
    for shot in recording.shots:
        box = (closest.find if in_order else find)(shot.depth_m, recording.camera)
        found.append(np.nan if box is None else iou(box[None], shot.truth.boxes_xyxy).max())
    return np.array(found)


@pytest.mark.parametrize("in_order", [True, False])
def test_the_real_tabletop_gives_the_cube_and_not_the_tables_edge(data, in_order):
    assert (overlaps(shown_recording(data, "tabletop_rgbd"), in_order) > 0.4).all()


@pytest.mark.parametrize("order", ["forwards", "backwards", "each frame alone"])
@pytest.mark.parametrize(
    ("name", "least"), [("book_depth", 114), ("foam_rgbd", 65), ("tabletop_rgbd", 24)]
)
def test_real_recordings_give_the_shown_object(data, name, least, order):
    recording = shown_recording(data, name)[:: -1 if order == "backwards" else 1]
    assert (overlaps(recording, order != "each frame alone") >= LEAST_IOU[name]).sum() >= least


@pytest.mark.parametrize("change", list(CHANGES)[1:])
@pytest.mark.parametrize("name", LEAST_IOU)
def test_real_recordings_give_the_shown_object_in_another_place_or_size(data, name, change):
    recording = CHANGES[change](shown_recording(data, name))
    assert (overlaps(recording) >= LEAST_IOU[name]).mean() >= 0.9


@pytest.mark.parametrize("change", CHANGES)
def test_a_real_man_who_holds_nothing_leaves_the_box_to_a_block_on_his_desk(data, change):
    found = overlaps(CHANGES[change](read_recording(data / "foam_rgbd", "idle.json")), False)
    assert len(found) == 6
    assert (np.isnan(found) | (found > 0.3)).all()
