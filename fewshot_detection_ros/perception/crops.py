"""Crops a box out of its picture, so that its size and surroundings play no part in a feature."""

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array, scaled_size

SIDE = 112  # of a crop, in pixels
GREY = 120  # the level that pads a crop

BoxedPicture = tuple[Array, Array]  # an RGB picture, and one box in it


def crop(image_rgb: Array, box_xyxy: Array) -> BoxedPicture:
    """Scales the box's pixels into the middle of a grey square, keeping their aspect ratio."""
    last = np.array(image_rgb.shape[1::-1]) - 1
    x1, y1 = first = np.clip(np.round(box_xyxy[:2]), 0, last).astype(int)
    x2, y2 = np.clip(np.round(box_xyxy[2:]), first + 1, last + 1).astype(int)
    scale = SIDE / max(x2 - x1, y2 - y1)
    picture, (left, top, right, bottom) = centred(image_rgb[y1:y2, x1:x2], scale, SIDE)
    square = np.full((SIDE, SIDE, 3), GREY, np.uint8)
    square[top:bottom, left:right] = picture
    return square, np.array([left, top, right, bottom], np.float32)


def centred(image_rgb: Array, scale: float, side: int) -> tuple[Array, tuple[int, int, int, int]]:
    """Resizes the picture, and gives the box that it would fill in the middle of a square."""
    width, height = scaled_size(image_rgb.shape, scale)
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    left = (side - width) // 2
    top = (side - height) // 2
    resized = cv2.resize(image_rgb, (width, height), interpolation=interpolation)
    return resized, (left, top, left + width, top + height)
