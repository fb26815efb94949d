"""`DepthMap`: how far away each part of a picture is."""

from collections.abc import Callable
from dataclasses import dataclass

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.camera import Camera


@dataclass(frozen=True, eq=False)
class DepthMap:
    depth_m: Array  # the picture's view, at any size; NaN where unknown
    camera: Camera | None  # the picture's, if it is calibrated


ReadDepth = Callable[[], DepthMap]  # decoding or matching takes time, so it waits until needed
