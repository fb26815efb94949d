import cv2
import numpy as np
import pytest

from fewshot_detection_ros.teaching.shown.motion import (
    MotionFrame,
    camera_motion,
    camera_shift,
    changes,
)

RANDOM = np.random.default_rng(0)
ROOM = cv2.resize(RANDOM.integers(0, 200, (40, 50, 3), np.uint8), (400, 320))
THING = cv2.resize(RANDOM.integers(0, 200, (8, 8, 3), np.uint8), (60, 60))
ON_THING, ON_ROOM = [100, 100, 160, 160], [220, 40, 280, 100]


def view(thing_px=0, camera_px=0, exposure=1.0, hand=False):
    room = ROOM.copy()
    room[100:160, 100 + thing_px : 160 + thing_px] = THING
    if hand:
        room[40:58, 220:280] = 180
    picture = (exposure * room[:240, camera_px : 320 + camera_px]).astype(np.uint8)
    return MotionFrame.of(picture, np.empty((0, 4)))


@pytest.mark.parametrize(
    ("second", "shift_px", "thing_moved"),
    [
        ({}, 0, False),
        ({"thing_px": 6}, 0, True),
        ({"exposure": 1.1}, 0, False),
        ({"hand": True}, 0, False),
        ({"camera_px": 20}, 20, False),
        ({"camera_px": 20, "thing_px": 30}, 20, True),
    ],
)
def test_a_thing_s_motion_is_told_from_the_camera_s(second, shift_px, thing_moved):
    first, second = view(), view(**second)
    homography = camera_motion(first, second)
    assert 320 * camera_shift(homography) == pytest.approx(shift_px, abs=1)
    thing, room = changes(first, second, homography, np.array([ON_THING, ON_ROOM], float))
    assert thing > 0.8 if thing_moved else thing < 0.1
    assert room < 0.4
