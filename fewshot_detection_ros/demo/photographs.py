"""Makes the demo's objects, scenes and teacher, from photographs that scikit-image installs.

The photographs' sources and terms are listed in docs/demo.md.
"""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.sources.pictures import read_picture

CREDIT = "Photographs: NASA, SpaceX, Middlebury, R. Michetti, S. van der Walt and others"

# The rig that photographed the workshop, for the 640x480 pixels that are used.
WIDTH = 640
HEIGHT = 480
CROP_LEFT_PX = 40
CAMERA = Camera(994.978, 994.978, 311.193 - CROP_LEFT_PX, 254.877, WIDTH, HEIGHT)
BASELINE_M = 0.193001
OFFSET_PX = 31.086  # the right camera's cx minus the left's

# fmt: off
SHUTTLE_OUTLINE = (
    (405, 0), (429, 0), (436, 19), (437, 47), (444, 41), (452, 58), (454, 209), (456, 259),
    (460, 272), (427, 273), (411, 267), (389, 257), (370, 272), (367, 266), (383, 229), (355, 229),
    (355, 212), (378, 181), (380, 106), (382, 58), (389, 42), (396, 53), (398, 19),
)
HEAD_OUTLINE = (
    (231, 17), (252, 22), (278, 35), (294, 57), (300, 85), (295, 109), (280, 126), (274, 135),
    (266, 136), (262, 155), (255, 172), (253, 186), (255, 206), (220, 212), (184, 202), (187, 180),
    (186, 158), (183, 132), (174, 127), (170, 116), (157, 102), (154, 72), (160, 55), (174, 43),
    (190, 36), (197, 27), (213, 20),
)
TORSO_OUTLINE = (
    (122, 150), (188, 150), (200, 172), (262, 194), (288, 222), (302, 330), (306, 560), (46, 560),
    (52, 400), (42, 290), (22, 230), (44, 195), (110, 172),
)
SLEEVE_OUTLINE = (
    (2, 24), (12, 10), (30, 4), (80, 4), (178, 12), (188, 24), (188, 44), (178, 56), (80, 64),
    (30, 64), (12, 58), (2, 44),
)
# Each bone of the hand is its two ends and its width. The fingers point left.
PALM = (((112, 62), (84, 48), 32), ((82, 46), (62, 32), 32), ((84, 52), (62, 56), 32))
THUMB = (((84, 36), (66, 16), 18), ((66, 16), (50, 9), 14))
FINGERS = (
    (((56, 25), (32, 20), 15), ((32, 20), (13, 24), 13)),
    (((54, 39), (28, 36), 15), ((28, 36), (8, 40), 13)),
    (((54, 52), (30, 52), 15), ((30, 52), (12, 55), 12)),
    (((58, 64), (38, 66), 13), ((38, 66), (24, 68), 11)),
)
# fmt: on
JUMPER_RGB = (52, 104, 160)
SKIN_RGB = (232, 184, 154)


@dataclass(frozen=True, eq=False)
class Prop:
    """An object in the demo, as a flat cut-out."""

    label: str
    image_rgba: Array
    length_px: int  # its longer side, when it is shown at its usual distance


@dataclass(frozen=True, eq=False)
class Puppet:
    """The staged teacher's flat parts, at the size that they have at the usual distance."""

    body_rgba: Array
    sleeve_rgba: Array  # lying along its width, with the wider end on the left
    hand_rgba: Array


def teacher_puppet() -> Puppet:
    """Makes the teacher, from a photographed head and a drawn body."""
    body = _jumper_piece(TORSO_OUTLINE, (560, 310), roundness_px=60)
    head = _cut_out(_photograph("astronaut.png"), HEAD_OUTLINE)
    head = cv2.resize(head, None, fx=0.86, fy=0.86, interpolation=cv2.INTER_AREA)
    _alpha_composite(body[: head.shape[0], 96 : 96 + head.shape[1]], head)
    return Puppet(body, _jumper_piece(SLEEVE_OUTLINE, (68, 190), roundness_px=30), _hand())


def taught_props() -> list[Prop]:
    astronaut = _photograph("astronaut.png")
    saucer = _ellipse((278, 228), (200, 159))
    cup = _ellipse((292, 113), (118, 94))
    return [
        Prop("cup", _cut_out(_photograph("coffee.png"), saucer, cup), 190),
        Prop("shuttle", _cut_out(astronaut, SHUTTLE_OUTLINE), 240),
        Prop("patch", _cut_out(astronaut, _ellipse((171, 385), (37, 37))), 135),
    ]


def untaught_props() -> list[Prop]:
    """Returns objects that the robot is never shown, and should say nothing about."""
    card = cv2.copyMakeBorder(
        _photograph("chelsea.png"), 16, 16, 16, 16, cv2.BORDER_CONSTANT, value=(245, 242, 232)
    )
    coins = _tinted(_photograph("coins.png"), dark=(70, 40, 0), light=(300, 250, 130))
    return [
        Prop("postcard", cv2.cvtColor(card, cv2.COLOR_RGB2RGBA), 170),
        Prop("coin", _cut_out(coins, _ellipse((335, 44), (28, 27))), 105),
    ]


def workshop() -> tuple[Array, Array]:
    """Returns a real rectified pair, left and right, in which nothing is closer than 2.1 m."""
    view = np.s_[:HEIGHT, CROP_LEFT_PX : CROP_LEFT_PX + WIDTH]
    return _photograph("motorcycle_left.png")[view], _photograph("motorcycle_right.png")[view]


def backdrops() -> dict[str, Array]:
    """Returns the test scenes' backgrounds by name. No lesson shows them."""
    pictures = {
        "launch pad": _photograph("rocket.jpg"),
        "lawn": _tinted(_photograph("grass.png"), dark=(10, 35, 5), light=(170, 215, 110)),
        "brick path": _tinted(_photograph("brick.png"), dark=(70, -40, -60), light=(290, 270, 260)),
    }
    return {name: cv2.resize(picture, (WIDTH, HEIGHT)) for name, picture in pictures.items()}


def _photograph(name: str) -> Array:
    """Reads straight from the package's folder, since `skimage.data` may try to download."""
    package = find_spec("skimage")
    if package is None or package.origin is None:
        raise FewshotError("the demo's photographs come with scikit-image, which is not installed")
    return read_picture(Path(package.origin).parent / "data" / name)


def _tinted(grey_rgb: Array, dark: tuple[int, ...], light: tuple[int, ...]) -> Array:
    return (dark + grey_rgb / 255 * np.subtract(light, dark)).clip(0, 255).astype(np.uint8)


def _jumper_piece(outline: ArrayLike, shape: tuple[int, int], roundness_px: int) -> Array:
    """Draws a piece of a jumper, with flecks that give the stereo matcher some texture."""
    alpha = cv2.fillPoly(np.zeros(shape, np.uint8), [np.array(outline)], (255,))
    smoothed = (cv2.GaussianBlur(alpha, (0, 0), roundness_px / 8) > 127).astype(np.uint8)
    return _shaded(255 * smoothed, JUMPER_RGB, roundness_px, grain=0.1)


def _hand() -> Array:
    """Draws the back of a hand, with its fingers spread to lie over an edge."""
    hand_rgba = np.zeros((84, 130, 4), np.uint8)
    for bones in (THUMB, *FINGERS, PALM):
        alpha = np.zeros(hand_rgba.shape[:2], np.uint8)
        for start, end, width in bones:
            cv2.line(alpha, start, end, (255,), width)
        layer = _shaded(alpha, SKIN_RGB, roundness_px=6, grain=0.025)
        if bones is PALM:  # it fades into the fingers, so that the knuckles show no seam
            layer[..., 3] = layer[..., 3] * np.clip((np.arange(alpha.shape[1]) - 46) / 16, 0, 1)
        _alpha_composite(hand_rgba, layer)
    return hand_rgba


def _shaded(alpha: Array, colour: tuple[int, int, int], roundness_px: int, grain: float) -> Array:
    """Fills a shape with one colour, as RGBA, darker towards its edges so that it looks round."""
    inset = cv2.distanceTransform(alpha, cv2.DIST_L2, 5)
    light = 0.6 + 0.4 * np.sqrt(np.minimum(inset / roundness_px, 1))
    flecks = cv2.GaussianBlur(np.random.default_rng(0).normal(size=alpha.shape), (0, 0), 1.2)
    light *= 1 + grain * flecks / flecks.std()
    image_rgb = (light[..., None] * colour).clip(0, 255).astype(np.uint8)
    return np.dstack([image_rgb, cv2.GaussianBlur(alpha, (3, 3), 0)])


def _alpha_composite(under_rgba: Array, over_rgba: Array) -> None:
    """Draws one picture over another of the same size."""
    over = over_rgba[..., 3:] / 255
    under = under_rgba[..., 3:] / 255
    alpha = over + under * (1 - over)
    share = over / np.maximum(alpha, 1e-6)
    under_rgba[..., :3] = share * over_rgba[..., :3] + (1 - share) * under_rgba[..., :3]
    under_rgba[..., 3:] = np.round(255 * alpha)


def _ellipse(centre: tuple[int, int], half_axes: tuple[int, int]) -> Array:
    return np.array(cv2.ellipse2Poly(centre, half_axes, 0, 0, 360, 3))


def _cut_out(image_rgb: Array, *outlines: ArrayLike) -> Array:
    """Returns what lies inside any of the outlines, as a tightly cropped RGBA picture."""
    alpha = np.zeros(image_rgb.shape[:2], np.uint8)
    for outline in outlines:
        cv2.fillPoly(alpha, [np.array(outline, np.int32)], (255,), cv2.LINE_AA)
    x, y, width, height = cv2.boundingRect(alpha)
    return np.dstack([image_rgb, alpha])[y : y + height, x : x + width]
