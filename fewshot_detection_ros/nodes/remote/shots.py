"""`ShotAssembler`: puts an image, its detections and its masks together again, by their stamp."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fewshot_detection_ros.console.browsers import Shot
from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.masks import Mask
from fewshot_detection_ros.sources import encodings, messages
from fewshot_detection_ros.sources.pairing import WAITING

MASKS_STOPPED = 3  # answers in a row without masks, after which none are waited for


class ShotAssembler:
    """The three may come in any order."""

    def __init__(self, show: Callable[[Shot, bool], None]) -> None:
        self._show = show
        self._white = encodings.WhiteLevel()
        self._parts: dict[int, dict[str, Any]] = {}  # by stamp, in the order of their coming
        self._without_masks = MASKS_STOPPED

    def clear(self) -> None:
        self._parts.clear()

    def add_image(self, image: Any) -> None:
        self._add("image", image)
        self._show(self._shot(image, Detections.empty()), False)

    def add_detections(self, message: Any) -> None:
        self._without_masks += 1
        self._add("detections", message)

    def add_masks(self, message: Any) -> None:
        self._without_masks = 0
        self._add("masks", message)

    def _add(self, part: str, message: Any) -> None:
        stamp_ns = messages.stamp_ns(message.header)
        parts = self._parts.setdefault(stamp_ns, {})
        parts[part] = message
        if len(self._parts) > WAITING:
            del self._parts[next(iter(self._parts))]
        has_masks = "masks" in parts or self._without_masks >= MASKS_STOPPED
        if "image" in parts and "detections" in parts and has_masks:
            found = messages.detections(parts.pop("detections"))
            if masks := parts.pop("masks", None):
                numbers = np.frombuffer(masks.data, "<u2").reshape(masks.height, masks.width)
                cutouts = [Mask.of(numbers == row + 1) for row in range(len(found))]
                found = found.with_masks(cutouts, numbers.shape)
            self._show(self._shot(parts["image"], found), True)
            while (oldest := next(iter(self._parts))) != stamp_ns:  # answers never go back
                del self._parts[oldest]

    def _shot(self, image: Any, found: Detections) -> Shot:
        return Shot(partial(encodings.image_rgb, image, self._white), found)
