"""Taught pictures, as the memory keeps them."""

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError

OPTIONS = (
    *(cv2.IMWRITE_JPEG_QUALITY, 95),  # at 90, the features of a small crop already move
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, 0x111111),  # 4:4:4, for the colours of small things
    *(cv2.IMWRITE_JPEG_OPTIMIZE, 1),
)
LARGER = 1.25  # times the size of ours, up to which a picture's own JPEG is kept


def encode(image_rgb: Array) -> bytes:
    _, data = cv2.imencode(".jpg", cv2.cvtColor(image_rgb, cv2.COLOR_RGB2BGR), OPTIONS)
    return data.tobytes()


def as_stored(image_rgb: Array, own_jpeg: bytes) -> tuple[bytes, Array]:
    """The JPEG to keep, and its pixels. The picture's own loses nothing more, and is preferred."""
    ours = encode(image_rgb)
    if 0 < len(own_jpeg) <= LARGER * len(ours) and np.array_equal(_read(own_jpeg), image_rgb):
        return own_jpeg, image_rgb
    return ours, decode(ours)


def decode(jpeg: bytes) -> Array:
    if (image_rgb := _read(jpeg)).size == 0:
        raise FewshotError("the memory is damaged: a stored frame is not a picture")
    return image_rgb


def _read(jpeg: bytes) -> Array:
    image_bgr = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR) if jpeg else None
    return np.empty(0) if image_bgr is None else cv2.cvtColor(image_bgr, cv2.COLOR_BGR2RGB)
