"""Pictures, as a browser is sent them."""

import itertools
import json
import struct
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import ArrayLike

from fewshot_detection_ros.core.boxes import Array, Detections, as_json
from fewshot_detection_ros.core.drawing import colour_of, square_round

LONGEST_PX = 1280
THUMBNAIL_PX = 240
QUALITY = 80

_numbers = itertools.count(1)


class Shot:
    """A camera's frame with its own detections. Nothing is decoded or encoded until it is sent."""

    def __init__(self, read_rgb: Callable[[], Array], found: Detections, jpeg: bytes = b"") -> None:
        self.number = next(_numbers)
        self.read_rgb = read_rgb
        self._found = found
        self._jpeg = jpeg
        self._packet = b""

    def packet(self) -> bytes:
        """The length of some JSON, that JSON, and a JPEG. So no box can part from its picture."""
        if not self._packet:
            image_rgb = self.read_rgb()
            height, width = image_rgb.shape[:2]
            found = [_described(self._found, row) for row in range(len(self._found))]
            about = {"number": self.number, "width": width, "height": height, "found": found}
            text = json.dumps(about, separators=(",", ":")).encode()
            self._packet = struct.pack(">I", len(text)) + text + (self._jpeg or to_jpeg(image_rgb))
        return self._packet


def to_jpeg(image_rgb: Array) -> bytes:
    if (shrink := LONGEST_PX / max(image_rgb.shape)) < 1:
        size = [max(round(shrink * side), 1) for side in image_rgb.shape[1::-1]]
        image_rgb = cv2.resize(image_rgb, size)
    image_bgr = cv2.cvtColor(image_rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", image_bgr, (cv2.IMWRITE_JPEG_QUALITY, QUALITY))[1].tobytes()


def thumbnail(image_rgb: Array, box_xyxy: ArrayLike | None) -> bytes:
    """The box fills the middle three quarters, as the page assumes. With none, all is shown."""
    size = np.array(image_rgb.shape[1::-1])
    whole_xy = np.array([size / 8, size * 7 / 8])
    corners_xy = whole_xy if box_xyxy is None else np.reshape(box_xyxy, (2, 2)).clip(0, size)
    return to_jpeg(square_round(image_rgb, corners_xy, THUMBNAIL_PX)[0])


def css_colour(label: str) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour_of(label))


def _described(found: Detections, row: int) -> dict[str, object]:
    label = found.labels[row]
    mask = found.mask(row)
    return {
        **as_json(label, found.scores[row], found.boxes_xyxy[row]),
        "track": int(found.track_ids[row]),
        "colour": css_colour(label),
        "outline": mask.polygon() if mask else [],
    }
