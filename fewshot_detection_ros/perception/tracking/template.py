"""`Template`: a box's own pixels, found again by plain matching, with nothing to learn."""

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.tracking.patches import box_sides, halved, resampled

SIDE = 20  # samples along the box, and beyond each of its edges
REACH = 10
SAME = 0.7  # correlation; it is never learnt again, so it cannot drift, and a turn loses it


class Template:
    def __init__(self, image_rgb: Array, box_xyxy: Array) -> None:
        self._samples = _sampled(image_rgb, box_xyxy, 0)

    def find(self, image_rgb: Array, near_xyxy: Array) -> Array | None:
        """The box, up to half its size from `near_xyxy`. A plain one would match anything."""
        if self._samples.std() < 2:
            return None
        around = _sampled(image_rgb, near_xyxy, REACH)
        _, best, _, place = cv2.minMaxLoc(
            cv2.matchTemplate(around, self._samples, cv2.TM_CCOEFF_NORMED)
        )
        shift = np.subtract(place, REACH) * box_sides(near_xyxy) / SIDE
        return near_xyxy + np.tile(shift, 2) if best > SAME else None


def _sampled(image_rgb: Array, box_xyxy: Array, margin: int) -> Array:
    """In grey. It is taken twice as finely and then halved, against aliasing."""
    side = 2 * (SIDE + 2 * margin)
    step = box_sides(box_xyxy) / SIDE / 2
    return cv2.cvtColor(halved(resampled(image_rgb, box_xyxy, side, step)), cv2.COLOR_RGB2GRAY)
