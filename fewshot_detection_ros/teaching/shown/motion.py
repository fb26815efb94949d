"""What moved between two frames of a lesson: the camera, or something before it."""

from dataclasses import dataclass

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array, iou, rescaled

SIDE = 320  # the longer side of the pictures that are compared
CORNERS = 200
FEWEST_CORNERS = 12
STILL_PX = 0.7  # a corner that moves less has not moved
# A teacher and an object can cover most of the view, but when the camera moves nothing stays.
STILL_SHARE = 0.25
NOISE_LEVELS = 3.0  # of 255: texture fainter than this may be the sensor's
PATCH = 9
SAME_PATCH = 0.9  # correlation
RIM = 0.12  # of a box's sides, where it mostly shows what lies behind its object
STIRRED = 0.4  # shares of changed texture: under a passing hand, and of a moving thing
SWEPT = 0.7
MOVED_ON = 0.6  # IoU
IN_PLACE = 0.9
IN_PLACE_DISCOUNT = 0.25  # of that share


@dataclass(frozen=True, eq=False)
class MotionFrame:
    grey: Array
    corners: Array  # (N, 2) points of the room, spread over the picture

    @classmethod
    def of(cls, image_rgb: Array, people_xyxy: Array) -> "MotionFrame":
        """People move by themselves, so no corners are taken in their boxes."""
        height, width = image_rgb.shape[:2]
        scale = SIDE / max(height, width)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        grey = cv2.cvtColor(image_rgb, cv2.COLOR_RGB2GRAY)
        grey = cv2.GaussianBlur(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), (0, 0), 1)
        room = (_contrast(grey) > NOISE_LEVELS).astype(np.uint8)
        for x1, y1, x2, y2 in rescaled(people_xyxy, image_rgb.shape, grey.shape).astype(int):
            room[y1 : y2 + 1, x1 : x2 + 1] = 0
        corners = cv2.goodFeaturesToTrack(grey, CORNERS, 0.003, SIDE / 25, mask=room)
        return cls(grey, np.empty((0, 2), np.float32) if corners is None else corners[:, 0])


def camera_motion(first: MotionFrame, second: MotionFrame) -> Array | None:
    """The (3, 3) homography that takes the room from `first` to `second`; None if it is lost."""
    if first.grey.shape != second.grey.shape:
        return None
    if len(first.corners) < FEWEST_CORNERS:
        return np.eye(3)
    tracked, found = _tracked(first.corners, first.grey, second.grey)
    if np.mean(found & (np.linalg.norm(tracked - first.corners, axis=1) < STILL_PX)) > STILL_SHARE:
        return np.eye(3)
    if found.sum() < FEWEST_CORNERS:
        return None
    homography, _ = cv2.findHomography(first.corners[found], tracked[found], cv2.RANSAC, 2.0)
    return homography


def camera_shift(homography: Array | None) -> float:
    """How far the view moved, as a share of its longer side."""
    if homography is None:
        return 1.0
    points = np.array([[[0.25, 0.25]], [[0.75, 0.5]]]) * SIDE
    return float(np.abs(cv2.perspectiveTransform(points, homography) - points).max() / SIDE)


def changes(first: MotionFrame, second: MotionFrame, homography: Array, boxes_xyxy: Array) -> Array:
    """(N,) for boxes in `first`, the share of the texture in their middle that `second` lacks.

    Nearly all of a moving thing's texture changes, but only a part of a still thing's as a hand
    passes. Patches are compared by correlation, so shadows and exposure do not count.
    """
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    size = first.grey.shape[::-1]
    before = first.grey.astype(np.float32)
    after = cv2.warpPerspective(second.grey, homography, size, None, flags, cv2.BORDER_REPLICATE)
    after = after.astype(np.float32)
    variance_before = _covariance(before, before)
    variance_after = _covariance(after, after)
    textured = variance_before > NOISE_LEVELS**2
    spread = np.sqrt(np.maximum(variance_before * variance_after, 0))
    changed = textured & (_covariance(before, after) <= SAME_PATCH * spread)

    margins = RIM * (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2])
    middles_xyxy = (boxes_xyxy + np.hstack([margins, -margins])).astype(int)
    middles = [np.s_[y1 : y2 + 1, x1 : x2 + 1] for x1, y1, x2, y2 in middles_xyxy]
    return np.array([changed[middle].sum() / max(textured[middle].sum(), 1) for middle in middles])


def overlaps(boxes_xyxy: Array, other_boxes_xyxy: Array, homography: Array) -> Array:
    """(N,) each box's best IoU with one of another frame's, had it stood still."""
    if not len(boxes_xyxy):
        return np.zeros(0)
    corners = cv2.perspectiveTransform(boxes_xyxy.reshape(-1, 1, 2), homography)
    return iou(corners.reshape(-1, 4), other_boxes_xyxy).max(axis=1, initial=0)


def evidence_of_motion(changes: Array, overlaps: Array) -> Array:
    """(N,) from 0 for a still thing to 1.

    A held object can change much of a large thing behind it, but that thing's box stays in place.
    """
    in_place = np.interp(overlaps, (MOVED_ON, IN_PLACE), (0, 1))
    return np.interp(changes - IN_PLACE_DISCOUNT * in_place, (STIRRED, SWEPT), (0, 1))


def _covariance(first: Array, second: Array) -> Array:
    """Of the patches round each pixel."""
    patch = PATCH, PATCH
    return cv2.blur(first * second, patch) - cv2.blur(first, patch) * cv2.blur(second, patch)


def _tracked(corners: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """Where the corners went, and which of them come back when they are tracked in reverse."""
    there, went, _ = cv2.calcOpticalFlowPyrLK(first, second, corners, corners.copy())
    back, came, _ = cv2.calcOpticalFlowPyrLK(second, first, there, there.copy())
    returned = np.linalg.norm(back - corners, axis=1) < 1
    return there, np.logical_and(went, came).ravel() & returned


def _contrast(grey: Array) -> Array:
    return cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
