"""One box, carried from frame to frame."""

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array, areas, centres, clip
from fewshot_detection_ros.perception.tracking.correlation import CorrelationFilter
from fewshot_detection_ros.perception.tracking.patches import halved
from fewshot_detection_ros.perception.tracking.template import Template

SEEN = 0.4  # the least similarity of an object that was there a frame ago
SEEN_AGAIN = 0.5  # of one that was hidden
WHOLE = 1.0  # of one that nothing covers
STILL = 2.0  # grey levels by which a box's thumbnail may change without anything having moved
MOVING = 0.5  # pixels a frame
RESIZE_EVERY = 2  # frames
COASTING = 0.9  # the share of its speed that a hidden object is expected to keep each frame


class Track:
    """Takes working copies of the frames, and keeps its box in their pixels.

    A track that is not `followed` by a filter costs far less, and is lost once its object turns.
    Size and colours are learnt only from a clear view, or the box would leave with what passes in
    front. One that is `alone`, with no network to renew them, has to learn them all the time.
    """

    def __init__(
        self, image_rgb: Array, box_xyxy: Array, followed: bool = True, alone: bool = False
    ) -> None:
        self._alone = alone
        self.box_xyxy = box_xyxy
        self.frames_hidden = 0
        self.seen_s = 0.0  # when it was last in view, for whoever keeps the time
        self.similarity = 1.0
        self.filter = CorrelationFilter(image_rgb, box_xyxy) if followed else None
        self._template = None if followed else Template(image_rgb, box_xyxy)
        self._size = image_rgb.shape[1::-1]
        self._velocity = np.zeros(2)
        self._moves = 0
        self._thumbnail = _thumbnail(image_rgb, box_xyxy)

    @property
    def is_moving(self) -> bool:
        return bool(np.abs(self._velocity).max() > MOVING)

    def advance(self, image_rgb: Array) -> None:
        size = image_rgb.shape[1::-1]
        if size != self._size:
            self.box_xyxy = self.box_xyxy * np.tile(np.divide(size, self._size), 2)
            self._size = size
        if np.abs(_thumbnail(image_rgb, self.box_xyxy) - self._thumbnail).mean() < STILL:
            self.frames_hidden = 0
            self._velocity = np.zeros(2)
            return
        frames = self.frames_hidden + 1
        coasted = self._velocity * (1 - COASTING**frames) / (1 - COASTING)
        near_xyxy = self.box_xyxy + np.tile(coasted, 2)
        if (found_xyxy := self._find(image_rgb, near_xyxy)) is None:
            self.frames_hidden = frames
            return
        moved = centres(found_xyxy - self.box_xyxy) / frames
        self._velocity = (self._velocity + moved) / 2
        self.box_xyxy = found_xyxy
        self.frames_hidden = 0
        self._thumbnail = _thumbnail(image_rgb, found_xyxy)

    def _find(self, image_rgb: Array, near_xyxy: Array) -> Array | None:
        if (look := self.filter) is None:
            return self._template.find(image_rgb, near_xyxy) if self._template else None
        patch = look.find(image_rgb, near_xyxy)
        self.similarity = look.similarity(patch)
        in_view = areas(clip(patch.box_xyxy, *self._size)) > 0.3 * areas(patch.box_xyxy)
        if not in_view or self.similarity < (SEEN_AGAIN if self.frames_hidden else SEEN):
            return None
        self._moves += 1
        adapts = self._alone or self.similarity > WHOLE
        if adapts and self._moves % RESIZE_EVERY == 0:
            patch = look.resize(image_rgb, patch)
        look.learn(patch, colours_too=adapts)
        return patch.box_xyxy


def _thumbnail(image_rgb: Array, box_xyxy: Array) -> Array:
    """A box and its rim, 12 pixels square: coarse enough to average a camera's noise away."""
    x1, y1, x2, y2 = np.add(box_xyxy, (-2, -2, 2, 2)).clip(0).round().astype(int)
    crop = image_rgb[y1:y2, x1:x2]
    if not crop.size:
        return np.full((12, 12, 3), np.nan, np.float32)  # like no other, itself included
    return halved(halved(cv2.resize(crop, (48, 48)))).astype(np.float32)
