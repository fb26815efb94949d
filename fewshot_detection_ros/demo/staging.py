"""What the staged camera sees at each moment. The same moment always gives the same picture."""

from dataclasses import dataclass
from math import cos, pi, sin

import cv2
import numpy as np

from fewshot_detection_ros.boxes import Array, Detections
from fewshot_detection_ros.demo.photographs import (
    BASELINE_M,
    CAMERA,
    HEIGHT,
    OFFSET_PX,
    WIDTH,
    Prop,
)

RATE_HZ = 15
USUAL_DISTANCE_M = 1.35


@dataclass(frozen=True)
class Pose:
    x: float  # the centre, in pixels
    y: float
    zoom: float  # 1 at the usual distance
    roll: float  # radians, about the line of sight
    yaw: float  # radians, about the prop's upright axis
    light: float  # 1 as photographed


@dataclass(frozen=True, eq=False)
class Lesson:
    """One prop, turned and moved in front of a real stereo pair."""

    prop: Prop
    room_rgb: tuple[Array, Array]

    def pair(self, frame: int) -> tuple[Array, Array]:
        """The left and right pictures."""
        t = frame / RATE_HZ
        pose = Pose(
            x=370 + 95 * sin(0.8 * t),
            y=235 + 50 * sin(1.1 * t),
            zoom=1 + 0.15 * sin(0.9 * t),
            roll=0.35 * sin(1.3 * t),
            yaw=0.55 * sin(0.7 * t),
            light=1 + 0.1 * sin(1.7 * t),
        )
        disparity = CAMERA.fx * BASELINE_M * pose.zoom / USUAL_DISTANCE_M - OFFSET_PX
        left, right = (picture.copy() for picture in self.room_rgb)
        paste(left, self.prop, pose)
        paste(right, self.prop, pose, shift_px=-disparity)
        return left, right


@dataclass(frozen=True, eq=False)
class Scene:
    """Several props going round before a new backdrop, further off and turned further."""

    name: str
    backdrop_rgb: Array
    props: list[Prop]
    phase: float  # sets one scene's poses apart from another's

    def view(self, frame: int) -> tuple[Array, Detections]:
        """The picture, and the true box of every prop."""
        t = frame / RATE_HZ
        picture, boxes = self.backdrop_rgb.copy(), []
        for index, prop in enumerate(self.props):
            own = self.phase + 2 * pi * index / len(self.props)
            pose = Pose(
                x=WIDTH / 2 + 205 * cos(own + 0.3 * t),
                y=HEIGHT / 2 + 5 + 130 * sin(own + 0.3 * t),
                zoom=0.76 + 0.1 * sin(2 * own + 0.6 * t),
                roll=0.5 * sin(3 * own + 0.5 * t),
                yaw=0.65 * sin(own + 0.45 * t),
                light=0.95 + 0.15 * sin(2 * own + 0.4 * t),
            )
            boxes.append(paste(picture, prop, pose))
        return picture, Detections.of(boxes, [prop.label for prop in self.props])


def paste(picture: Array, prop: Prop, pose: Pose, shift_px: float = 0.0) -> Array:
    """Draws the prop into the picture, and gives its (4,) box."""
    scale = pose.zoom * prop.length_px / max(prop.image_rgba.shape[:2])
    shrink = min(scale, 1)  # averaging first keeps fine print from shimmering
    rgba = cv2.resize(prop.image_rgba, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * rgba.shape[1::-1]
    x, y = ((corners - corners.mean(axis=0)) * scale / shrink).T
    nearness = 1 / (1 + x * sin(pose.yaw) / CAMERA.fx)
    seen = (x * cos(pose.yaw) + 1j * y) * nearness * np.exp(1j * pose.roll)
    placed = np.column_stack([seen.real + pose.x + shift_px, seen.imag + pose.y])

    left, top = np.floor(placed.min(axis=0)).clip(0).astype(int)
    right, bottom = np.ceil(placed.max(axis=0)).astype(int)
    under = picture[top:bottom, left:right]
    homography = cv2.getPerspectiveTransform(
        corners.astype(np.float32), (placed - (left, top)).astype(np.float32)
    )
    layer = cv2.warpPerspective(rgba, homography, under.shape[1::-1])
    colour = cv2.convertScaleAbs(layer[..., :3], alpha=pose.light)
    alpha = layer[..., 3].astype(np.float32) / 255
    under[:] = cv2.blendLinear(colour, under, alpha, 1 - alpha)
    x1, y1, width, height = cv2.boundingRect((alpha > 0.5).astype(np.uint8))
    return np.array([x1, y1, x1 + width, y1 + height], np.float32) + np.tile((left, top), 2)
