"""`Thumbnail`: a picture in coarse cells, which is enough to tell where it has changed."""

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array

CELLS = 80  # along the longer side: small enough for a bolt, and large enough to average noise away
CHANGED = 12  # of 255; a webcam's and a Kinect's still cells differ by up to 9
CUT = 30.0  # on average, between two pictures that do not follow on from each other


class Thumbnail:
    def __init__(self, image_rgb: Array) -> None:
        self.shape = image_rgb.shape
        self._scale = min(CELLS / max(self.shape[:2]), 1)
        size = [max(round(self._scale * side), 1) for side in self.shape[1::-1]]
        self._cells_rgb = cv2.resize(image_rgb, size, interpolation=cv2.INTER_AREA)
        # A sensor's noise is mostly in hue, which counts for less here than in RGB.
        self._cells = cv2.cvtColor(self._cells_rgb, cv2.COLOR_RGB2YCrCb)

    def is_like(self, other: "Thumbnail", box_xyxy: Array | None = None) -> bool:
        """Whether nothing has changed, anywhere or under the box."""
        if self.shape != other.shape:
            return False
        changes = cv2.absdiff(self._cells, other._cells)
        if box_xyxy is not None:
            x1, y1, x2, y2 = (self._scale * box_xyxy).clip(0).astype(int).tolist()
            changes = changes[y1 : y2 + 1, x1 : x2 + 1]
        return bool(changes.max(initial=0) <= CHANGED)

    def is_cut_from(self, other: "Thumbnail") -> bool:
        """In cells so large that a moving camera changes them little."""
        ours, theirs = (
            cv2.resize(each._cells_rgb, (16, 12), interpolation=cv2.INTER_AREA)
            for each in (self, other)
        )
        return bool(np.mean(cv2.absdiff(ours, theirs)) > CUT)
