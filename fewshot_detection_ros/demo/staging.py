"""Renders what the staged camera sees. The same frame number always gives the same picture."""

from dataclasses import dataclass, field
from math import cos, pi, sin

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.demo import photographs

RATE_HZ = 15
USUAL_DISTANCE_M = 1.35  # of a prop in a lesson
CHEST_BEHIND_M = 0.22  # how far the teacher stands behind the prop
SHOULDER = 58 + 228j  # x + iy in the picture of the body
KNUCKLES = 36 + 44j  # x + iy in the picture of the hand
WRIST = 108 + 60j  # x + iy in the picture of the hand
UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


@dataclass(frozen=True)
class Pose:
    x: float  # the centre's column, in pixels
    y: float  # the centre's row
    zoom: float  # 1 at the usual distance
    roll: float  # radians, about the line of sight
    yaw: float  # radians, about the prop's upright axis
    light: float  # 1 as photographed


@dataclass(frozen=True, eq=False)
class StagedLesson:
    """A teacher who turns and moves one prop, in front of a real stereo pair."""

    prop: photographs.Prop
    room_rgb: tuple[Array, Array]
    puppet: photographs.Puppet = field(default_factory=photographs.teacher_puppet)

    def pair(self, frame: int) -> tuple[Array, Array]:
        """Renders the left and right pictures."""
        left, right = (picture.copy() for picture in self.room_rgb)
        self._draw(left, _lesson_pose(frame), baseline=0)
        self._draw(right, _lesson_pose(frame), baseline=1)
        return left, right

    def box_xyxy(self, frame: int) -> Array:
        """Returns the prop's true (4,) box in the left picture, including what the fingers hide."""
        return paste(np.zeros_like(self.room_rgb[0]), self.prop, _lesson_pose(frame))

    def _draw(self, picture: Array, pose: Pose, baseline: int) -> None:
        """Draws teacher and prop as seen from 0 or 1 baselines to the right. Points are x + iy."""

        def shift_px(behind_prop_m: float) -> float:
            distance_m = USUAL_DISTANCE_M / pose.zoom + behind_prop_m
            return -baseline * (
                photographs.CAMERA.fx * photographs.BASELINE_M / distance_m - photographs.OFFSET_PX
            )

        # The whole teacher steps to and fro with the prop, and sways a little after it.
        size = pose.zoom
        shoulder = complex(445 + 0.2 * (pose.x - 255), 265)
        grip = complex(_projected(_grip(self.prop), pose))
        hand_axis = size * np.exp(0.5j * pose.roll + 0.35j)
        wrist = grip + (WRIST - KNUCKLES) * hand_axis
        elbow = (shoulder + wrist) / 2 + size * (20 + 125j)

        # Each joint has its own disparity, so depth runs unbroken from the chest to the prop.
        shoulder += shift_px(CHEST_BEHIND_M)
        elbow += shift_px(CHEST_BEHIND_M / 2)
        wrist += shift_px(0)
        grip += shift_px(0)
        _draw_part(picture, self.puppet.body_rgba, SHOULDER, shoulder, size, 1j * size)
        _draw_arm(picture, self.puppet.sleeve_rgba, shoulder, elbow, size)
        paste(picture, self.prop, pose, shift_px(0))
        _draw_part(picture, self.puppet.hand_rgba, KNUCKLES, grip, hand_axis, 1j * hand_axis)
        _draw_arm(picture, self.puppet.sleeve_rgba, elbow, wrist, 0.85 * size)


@dataclass(frozen=True, eq=False)
class Scene:
    """Several props circling before a new backdrop, further off and more turned than in lessons."""

    name: str
    backdrop_rgb: Array
    props: list[photographs.Prop]
    phase: float  # sets one scene's poses apart from another's

    def view(self, frame: int) -> tuple[Array, Detections]:
        """Renders the picture, and returns it with the true box of every prop."""
        t = frame / RATE_HZ
        picture = self.backdrop_rgb.copy()
        boxes = []
        for index, prop in enumerate(self.props):
            angle = self.phase + 2 * pi * index / len(self.props)
            pose = Pose(
                x=photographs.WIDTH / 2 + 205 * cos(angle + 0.3 * t),
                y=photographs.HEIGHT / 2 + 5 + 130 * sin(angle + 0.3 * t),
                zoom=0.76 + 0.1 * sin(2 * angle + 0.6 * t),
                roll=0.5 * sin(3 * angle + 0.5 * t),
                yaw=0.65 * sin(angle + 0.45 * t),
                light=0.95 + 0.15 * sin(2 * angle + 0.4 * t),
            )
            boxes.append(paste(picture, prop, pose))
        return picture, Detections.of(boxes, [prop.label for prop in self.props])


def paste(picture: Array, prop: photographs.Prop, pose: Pose, shift_px: float = 0.0) -> Array:
    """Draws the prop into the picture, and gives its (4,) box."""
    scale = pose.zoom * prop.length_px / max(prop.image_rgba.shape[:2])
    shrink = min(scale, 1)  # averaging first keeps fine print from shimmering
    rgba = cv2.resize(prop.image_rgba, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    corners = UNIT_SQUARE * rgba.shape[1::-1]
    offsets = (corners - corners.mean(axis=0)) @ (1, 1j) * scale / shrink / pose.zoom
    return _warp(picture, rgba, _projected(offsets, pose) + shift_px, pose.light)


def _lesson_pose(frame: int) -> Pose:
    t = frame / RATE_HZ
    return Pose(
        x=255 + 35 * sin(0.8 * t),
        y=215 + 45 * sin(1.1 * t),
        zoom=1 + 0.12 * sin(0.9 * t),
        roll=0.35 * sin(1.3 * t),
        yaw=0.55 * sin(0.7 * t),
        light=1 + 0.1 * sin(1.7 * t),
    )


def _projected(offsets: Array, pose: Pose) -> Array:
    """Projects a prop's points, given as x + iy from its centre at the usual distance."""
    x = pose.zoom * offsets.real
    y = pose.zoom * offsets.imag
    nearness = 1 / (1 + x * sin(pose.yaw) / photographs.CAMERA.fx)
    turned = (x * cos(pose.yaw) + 1j * y) * nearness * np.exp(1j * pose.roll)
    return turned + complex(pose.x, pose.y)


def _grip(prop: photographs.Prop) -> Array:
    """Returns where the prop is held, low on its right edge, as x + iy from its centre."""
    height, width = prop.image_rgba.shape[:2]
    row = round(0.7 * height)
    column = np.flatnonzero(prop.image_rgba[row, :, 3])[-1]
    return (column - width / 2 + 1j * (row - height / 2)) * prop.length_px / max(height, width)


def _draw_arm(picture: Array, rgba: Array, start: complex, end: complex, size: float) -> None:
    """Stretches a sleeve between two joints, and a little past each."""
    height, width = rgba.shape[:2]
    along = (end - start) / (width - height / 2)
    across = 1j * size * along / abs(along)
    _draw_part(picture, rgba, complex(0.4 * height, height / 2), start, along, across)


def _draw_part(
    picture: Array, rgba: Array, anchor: complex, at: complex, x_axis: complex, y_axis: complex
) -> None:
    """Draws a part with its pixel `anchor` on `at`, and its own axes mapped to those given."""
    x, y = (UNIT_SQUARE * rgba.shape[1::-1] - (anchor.real, anchor.imag)).T
    _warp(picture, rgba, at + x * x_axis + y * y_axis, light=1)


def _warp(picture: Array, rgba: Array, corners_seen: Array, light: float) -> Array:
    """Draws a cut-out with its corners at four points x + iy, and gives its (4,) box."""
    corners = UNIT_SQUARE * rgba.shape[1::-1]
    placed = np.column_stack([corners_seen.real, corners_seen.imag])
    left, top = np.floor(placed.min(axis=0)).clip(0).astype(int)
    right, bottom = np.ceil(placed.max(axis=0)).astype(int)
    under = picture[top:bottom, left:right]
    homography = cv2.getPerspectiveTransform(
        corners.astype(np.float32), (placed - (left, top)).astype(np.float32)
    )
    layer = cv2.warpPerspective(rgba, homography, under.shape[1::-1])
    colour = cv2.convertScaleAbs(layer[..., :3], alpha=light)
    alpha = layer[..., 3].astype(np.float32) / 255
    under[:] = cv2.blendLinear(colour, under, alpha, 1 - alpha)
    x1, y1, width, height = cv2.boundingRect((alpha > 0.5).astype(np.uint8))
    return np.array([x1, y1, x1 + width, y1 + height], np.float32) + np.tile((left, top), 2)
