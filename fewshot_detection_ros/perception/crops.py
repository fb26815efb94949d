"""Crops: a second look at a box alone, in which its size and its surroundings play no part."""

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array

SIDE = 112  # pixels
GREY = 120

BoxedPicture = tuple[Array, Array]  # an RGB picture, and one box in it


def crop(image_rgb: Array, box_xyxy: Array) -> BoxedPicture:
    """The box in its own shape, in the middle of a grey square."""
    last = np.array(image_rgb.shape[1::-1]) - 1
    x1, y1 = first = np.clip(np.round(box_xyxy[:2]), 0, last).astype(int)
    x2, y2 = np.clip(np.round(box_xyxy[2:]), first + 1, last + 1).astype(int)
    scale = SIDE / max(x2 - x1, y2 - y1)
    picture, (left, top, right, bottom) = centred(image_rgb[y1:y2, x1:x2], scale, SIDE)
    square = np.full((SIDE, SIDE, 3), GREY, np.uint8)
    square[top:bottom, left:right] = picture
    return square, np.array([left, top, right, bottom], np.float32)


def centred(image_rgb: Array, scale: float, side: int) -> tuple[Array, tuple[int, int, int, int]]:
    """The picture at that scale, and its corners in the middle of a square."""
    height, width = (max(round(length * scale), 1) for length in image_rgb.shape[:2])
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    left = (side - width) // 2
    top = (side - height) // 2
    resized = cv2.resize(image_rgb, (width, height), interpolation=interpolation)
    return resized, (left, top, left + width, top + height)
