"""Checks the pictures and boxes that a Python caller passes, and makes frames of them."""

from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import check_lesson_length, check_picture_size
from fewshot_detection_ros.sources.frames import Frame

Picture = Array | Image.Image


def as_rgb(picture: Any) -> Array:
    """Converts a grey, RGB or RGBA array, or a Pillow image, to (height, width, 3) uint8."""
    if isinstance(picture, Image.Image):
        picture = ImageOps.exif_transpose(picture).convert("RGB")
    pixels = np.asarray(picture)
    if pixels.dtype != np.uint8 or not _is_picture_shape(pixels.shape):
        raise FewshotError(
            "a picture is a uint8 array of (height, width, 3) in RGB order, "
            f"not {pixels.dtype} of {pixels.shape}"
        )
    check_picture_size(pixels.shape[1], pixels.shape[0])
    if pixels.ndim == 2 or pixels.shape[2] == 1:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    return np.ascontiguousarray(pixels[..., :3])


def as_boxes(boxes_xyxy: Any) -> Array:
    """Converts one box or several to an (N, 4) array."""
    try:
        boxes = np.asarray(boxes_xyxy, np.float32)
    except (TypeError, ValueError) as error:
        raise FewshotError(f"a box is four numbers, (x1, y1, x2, y2): {error}") from error
    if boxes.size and (boxes.ndim not in (1, 2) or boxes.shape[-1] != 4):
        raise FewshotError(f"a box is four numbers, (x1, y1, x2, y2), not {boxes.shape} of them")
    return boxes.reshape(-1, 4)


def frames_of(
    pictures: Picture | Iterable[Picture], label: str, boxes_xyxy: ArrayLike | None
) -> Iterator[Frame]:
    """Makes a frame of each picture, given one picture or several and the boxes of each.

    With no boxes, the object fills each picture. With no label either, nothing in them is boxed.
    """
    is_single = _is_one_picture(pictures)
    picture_list: list[Any] = [pictures] if is_single else _as_list(pictures, "pictures")
    check_lesson_length(len(picture_list))
    if boxes_xyxy is None:
        boxes: list[Any] = [None] * len(picture_list)
    else:
        boxes = [boxes_xyxy] if is_single else _as_list(boxes_xyxy, "boxes")
    if len(boxes) != len(picture_list):
        raise FewshotError(
            f"the counts of pictures ({len(picture_list)}) and boxes ({len(boxes)}) differ; "
            "give a box, or a list of boxes, for each picture"
        )
    return (_frame(f"picture {n}", each, boxes[n], label) for n, each in enumerate(picture_list))


def _frame(name: str, picture: Any, boxes_xyxy: Any, label: str) -> Frame:
    try:
        image_rgb = as_rgb(picture)
        whole_xyxy = [0, 0, image_rgb.shape[1], image_rgb.shape[0]] if label else []
        boxes = as_boxes(whole_xyxy if boxes_xyxy is None else boxes_xyxy)
    except FewshotError as error:
        raise FewshotError(f"{name}: {error}") from error
    return Frame(image_rgb, Detections.of(boxes, [label] * len(boxes)), name=name)


def _as_list(given: Any, what: str) -> list[Any]:
    if not isinstance(given, Iterable):
        raise FewshotError(f"the {what} must be a list or an array, not {type(given).__name__}")
    return list(given)


def _is_one_picture(given: Any) -> bool:
    is_array = isinstance(given, np.ndarray)
    return isinstance(given, Image.Image) or (is_array and _is_picture_shape(given.shape))


def _is_picture_shape(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4))
