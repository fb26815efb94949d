"""Measures what moved between two frames of a lesson: the camera, or something in front of it."""

from dataclasses import dataclass

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array, iou, rescaled, scaled_size

WORKING_SIDE_PX = 320  # the longer side of the pictures that are compared
MAX_CORNERS = 200
MIN_CORNERS = 12
MAX_STILL_PX = 0.7  # a corner that moves less has not moved
# A teacher and an object can cover most of the view, but when the camera moves nothing stays.
MIN_STILL_SHARE = 0.25
NOISE_LEVELS = 3.0  # of 255: texture fainter than this may be the sensor's
PATCH_PX = 9
SAME_PATCH_CORRELATION = 0.9
RIM_SHARE = 0.12  # of a box's sides, where it mostly shows what lies behind its object
MIN_CHANGED_SHARE = 0.4  # of a box's texture: a passing hand changes up to this much
FULL_CHANGED_SHARE = 0.7  # and a moving thing at least this much
MOVED_IOU = 0.6  # a box that matches none better in the other frame has moved
IN_PLACE_IOU = 0.9  # one that matches this well has stayed
IN_PLACE_DISCOUNT = 0.25  # taken off the changed share of a box that has stayed


@dataclass(frozen=True, eq=False)
class MotionFrame:
    grey: Array
    corners: Array  # (N, 2) points of the room, spread over the picture

    @classmethod
    def of(cls, image_rgb: Array, people_xyxy: Array) -> "MotionFrame":
        """Shrinks a picture and finds its corners, except on people, who move by themselves."""
        size = scaled_size(image_rgb.shape, WORKING_SIDE_PX / max(image_rgb.shape[:2]))
        grey = cv2.cvtColor(image_rgb, cv2.COLOR_RGB2GRAY)
        grey = cv2.GaussianBlur(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), (0, 0), 1)
        contrast = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        room = (contrast > NOISE_LEVELS).astype(np.uint8)
        for x1, y1, x2, y2 in rescaled(people_xyxy, image_rgb.shape, grey.shape).astype(int):
            room[y1 : y2 + 1, x1 : x2 + 1] = 0
        corners = cv2.goodFeaturesToTrack(grey, MAX_CORNERS, 0.003, WORKING_SIDE_PX / 25, mask=room)
        return cls(grey, np.empty((0, 2), np.float32) if corners is None else corners[:, 0])


def camera_motion(first: MotionFrame, second: MotionFrame) -> Array | None:
    """The (3, 3) homography that takes the room from `first` to `second`; None if it is lost."""
    if first.grey.shape != second.grey.shape:
        return None
    if len(first.corners) < MIN_CORNERS:
        return np.eye(3)
    tracked, found = _track_corners(first.corners, first.grey, second.grey)
    is_still = found & (np.linalg.norm(tracked - first.corners, axis=1) < MAX_STILL_PX)
    if is_still.mean() > MIN_STILL_SHARE:
        return np.eye(3)
    if found.sum() < MIN_CORNERS:
        return None
    homography, _ = cv2.findHomography(first.corners[found], tracked[found], cv2.RANSAC, 2.0)
    return homography


def camera_shift(homography: Array | None) -> float:
    """How far the view moved, as a share of its longer side."""
    if homography is None:
        return 1.0
    points = np.array([[[0.25, 0.25]], [[0.75, 0.5]]]) * WORKING_SIDE_PX
    shifts_px = cv2.perspectiveTransform(points, homography) - points
    return float(np.abs(shifts_px).max() / WORKING_SIDE_PX)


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
    changed = textured & (_covariance(before, after) <= SAME_PATCH_CORRELATION * spread)

    margins = RIM_SHARE * (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2])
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
    """(N,) scores from 0 for a still thing to 1 for one that surely moved.

    A held object can change much of a large thing behind it, but that thing's box stays in place.
    """
    in_place = np.interp(overlaps, (MOVED_IOU, IN_PLACE_IOU), (0, 1))
    discounted = changes - IN_PLACE_DISCOUNT * in_place
    return np.interp(discounted, (MIN_CHANGED_SHARE, FULL_CHANGED_SHARE), (0, 1))


def _covariance(first: Array, second: Array) -> Array:
    """The local covariance of two pictures, over the patch round each pixel."""
    patch = PATCH_PX, PATCH_PX
    return cv2.blur(first * second, patch) - cv2.blur(first, patch) * cv2.blur(second, patch)


def _track_corners(corners: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """Where the corners went, and which of them come back when they are tracked in reverse."""
    there, went, _ = cv2.calcOpticalFlowPyrLK(first, second, corners, corners.copy())
    back, came, _ = cv2.calcOpticalFlowPyrLK(second, first, there, there.copy())
    returned = np.linalg.norm(back - corners, axis=1) < 1
    return there, np.logical_and(went, came).ravel() & returned
