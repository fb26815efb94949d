"""The demo's objects and scenes, cut from photographs that scikit-image installs.

Their sources and terms are listed in docs/demo.md.
"""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from fewshot_detection_ros.boxes import Array
from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.sources.pictures import read_picture

CREDIT = "Photographs: NASA, SpaceX, Middlebury, R. Michetti, S. van der Walt and others"

# The rig that photographed the workshop, for the 640x480 pixels that are used.
WIDTH, HEIGHT, LEFT_EDGE = 640, 480, 40
CAMERA = Camera(994.978, 994.978, 311.193 - LEFT_EDGE, 254.877, WIDTH, HEIGHT)
BASELINE_M = 0.193001
OFFSET_PX = 31.086  # the right camera's cx minus the left's

# fmt: off
SHUTTLE_OUTLINE = (
    (405, 0), (429, 0), (436, 19), (437, 47), (444, 41), (452, 58), (454, 209), (456, 259),
    (460, 272), (427, 273), (411, 267), (389, 257), (370, 272), (367, 266), (383, 229), (355, 229),
    (355, 212), (378, 181), (380, 106), (382, 58), (389, 42), (396, 53), (398, 19),
)
# fmt: on

Ellipse = tuple[tuple[int, int], tuple[int, int]]  # a centre and two half axes


@dataclass(frozen=True, eq=False)
class Prop:
    """A flat cut-out."""

    label: str
    image_rgba: Array
    length_px: int  # its longer side, when it is shown at its usual distance


def taught_props() -> list[Prop]:
    astronaut = _photograph("astronaut.png")
    saucer, cup = ((278, 228), (200, 159)), ((292, 113), (118, 94))
    return [
        Prop("cup", _cut(_photograph("coffee.png"), _outline(saucer), _outline(cup)), 190),
        Prop("shuttle", _cut(astronaut, np.array(SHUTTLE_OUTLINE, np.int32)), 240),
        Prop("patch", _cut(astronaut, _outline(((171, 385), (37, 37)))), 135),
    ]


def untaught_props() -> list[Prop]:
    """Things that the robot has never been shown, and should say nothing about."""
    card = cv2.copyMakeBorder(
        _photograph("chelsea.png"), 16, 16, 16, 16, cv2.BORDER_CONSTANT, value=(245, 242, 232)
    )
    coins = _tinted(_photograph("coins.png"), dark=(70, 40, 0), light=(300, 250, 130))
    return [
        Prop("postcard", cv2.cvtColor(card, cv2.COLOR_RGB2RGBA), 170),
        Prop("coin", _cut(coins, _outline(((335, 44), (28, 27)))), 105),
    ]


def workshop() -> tuple[Array, Array]:
    """A real rectified pair, left and right, in which nothing is closer than 2.1 m."""
    view = np.s_[:HEIGHT, LEFT_EDGE : LEFT_EDGE + WIDTH]
    return _photograph("motorcycle_left.png")[view], _photograph("motorcycle_right.png")[view]


def backdrops() -> dict[str, Array]:
    """Scenes that no lesson shows."""
    pictures = {
        "launch pad": _photograph("rocket.jpg"),
        "lawn": _tinted(_photograph("grass.png"), dark=(10, 35, 5), light=(170, 215, 110)),
        "brick path": _tinted(_photograph("brick.png"), dark=(70, -40, -60), light=(290, 270, 260)),
    }
    return {name: cv2.resize(picture, (WIDTH, HEIGHT)) for name, picture in pictures.items()}


def _photograph(name: str) -> Array:
    """Read from the package's folder: `skimage.data`'s own functions may turn to the network."""
    package = find_spec("skimage")
    if package is None or package.origin is None:
        raise FewshotError("the demo's photographs come with scikit-image, which is not installed")
    return read_picture(Path(package.origin).parent / "data" / name)


def _tinted(grey_rgb: Array, dark: tuple[int, ...], light: tuple[int, ...]) -> Array:
    return (dark + grey_rgb / 255 * np.subtract(light, dark)).clip(0, 255).astype(np.uint8)


def _outline(ellipse: Ellipse) -> Array:
    return np.array(cv2.ellipse2Poly(*ellipse, 0, 0, 360, 3))


def _cut(image_rgb: Array, *outlines: Array) -> Array:
    """What lies inside any of the outlines, as a tightly cropped RGBA picture."""
    alpha = np.zeros(image_rgb.shape[:2], np.uint8)
    for outline in outlines:
        cv2.fillPoly(alpha, [outline], (255,), cv2.LINE_AA)
    x, y, width, height = cv2.boundingRect(alpha)
    return np.dstack([image_rgb, alpha])[y : y + height, x : x + width]
