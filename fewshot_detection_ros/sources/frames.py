"""`Frame`: one picture, and what a teacher or a data set says is in it."""

from dataclasses import dataclass, field

from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.perception.camera import ReadDepth


@dataclass(frozen=True, eq=False)
class Frame:
    image_rgb: Array  # (height, width, 3) uint8
    objects: Detections = field(default_factory=Detections.empty)
    ignored: Detections = field(default_factory=Detections.empty)  # crowds: neither right nor wrong
    name: str = ""  # says where it came from, in results and errors
    stamp_ns: int | None = None  # None for a picture that is not part of a recording
    jpeg: bytes = b""  # the file that it was read from, if that holds nothing but the picture
    depth: ReadDepth | None = None
