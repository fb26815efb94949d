"""One box, carried from frame to frame."""

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array, areas, centres, clip
from fewshot_detection_ros.perception.tracking.correlation import CorrelationFilter
from fewshot_detection_ros.perception.tracking.patches import Template, halved

MIN_SIMILARITY = 0.4  # of an object that was in view a frame ago
MIN_SIMILARITY_AFTER_HIDDEN = 0.5
UNOCCLUDED_SIMILARITY = 1.0  # above this, nothing covers the object
MAX_STILL_CHANGE = 2.0  # grey levels by which a still box's thumbnail may change
MIN_MOVING_SPEED_PX = 0.5  # per frame
RESIZE_EVERY_FRAMES = 2
VELOCITY_DECAY = 0.9  # the share of its speed that a hidden object is taken to keep each frame


class Track:
    """Follows one box through the frames' working copies, and keeps it in their pixels.

    Without `use_filter` it matches a template, which costs far less but loses a turning object.
    Size and colours are learnt only from a clear view, or the box would leave with what passes in
    front. `always_adapt` learns them all the time, for when there is no network to renew them.
    """

    def __init__(
        self, image_rgb: Array, box_xyxy: Array, use_filter: bool = True, always_adapt: bool = False
    ) -> None:
        self._always_adapt = always_adapt
        self.box_xyxy = box_xyxy
        self.frames_hidden = 0
        self.seen_s = 0.0  # when it was last in view, for whoever keeps the time
        self.similarity = 1.0
        self.filter = CorrelationFilter(image_rgb, box_xyxy) if use_filter else None
        self._template = None if use_filter else Template(image_rgb, box_xyxy)
        self._size = image_rgb.shape[1::-1]
        self._velocity = np.zeros(2)
        self._updates = 0
        self._thumbnail = _thumbnail(image_rgb, box_xyxy)

    @property
    def is_moving(self) -> bool:
        return bool(np.abs(self._velocity).max() > MIN_MOVING_SPEED_PX)

    def advance(self, image_rgb: Array) -> None:
        size = image_rgb.shape[1::-1]
        if size != self._size:
            self.box_xyxy = self.box_xyxy * np.tile(np.divide(size, self._size), 2)
            self._size = size
        if np.abs(_thumbnail(image_rgb, self.box_xyxy) - self._thumbnail).mean() < MAX_STILL_CHANGE:
            self.frames_hidden = 0
            self._velocity = np.zeros(2)
            return
        frames = self.frames_hidden + 1
        coasted = self._velocity * (1 - VELOCITY_DECAY**frames) / (1 - VELOCITY_DECAY)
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
        if self.filter is None:
            return self._template.find(image_rgb, near_xyxy) if self._template else None
        patch = self.filter.find(image_rgb, near_xyxy)
        self.similarity = self.filter.similarity(patch)
        in_view = areas(clip(patch.box_xyxy, *self._size)) > 0.3 * areas(patch.box_xyxy)
        needed = MIN_SIMILARITY_AFTER_HIDDEN if self.frames_hidden else MIN_SIMILARITY
        if not in_view or self.similarity < needed:
            return None
        self._updates += 1
        adapts = self._always_adapt or self.similarity > UNOCCLUDED_SIMILARITY
        if adapts and self._updates % RESIZE_EVERY_FRAMES == 0:
            patch = self.filter.resize(image_rgb, patch)
        self.filter.learn(patch, colours_too=adapts)
        return patch.box_xyxy


def _thumbnail(image_rgb: Array, box_xyxy: Array) -> Array:
    """A box and its rim, 12 pixels square: coarse enough to average a camera's noise away."""
    x1, y1, x2, y2 = np.add(box_xyxy, (-2, -2, 2, 2)).clip(0).round().astype(int)
    crop = image_rgb[y1:y2, x1:x2]
    if not crop.size:
        return np.full((12, 12, 3), np.nan, np.float32)  # NaN matches nothing, not even itself
    return halved(halved(cv2.resize(crop, (48, 48)))).astype(np.float32)
