"""`DetectionsWriter`: detections as a ROS 2 bag, to play beside the one they came from."""

from pathlib import Path
from typing import Final

from rosbags.rosbag2 import StoragePlugin, Writer

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.bags.frames import RecordedFrame
from fewshot_detection_ros.sources.bags.types import BOXES, new_boxes, new_header, ros2_types
from fewshot_detection_ros.sources.frames import Frame

_FORMAT_VERSION: Final = 8  # the later one writes QoS in a way that Humble cannot read


class DetectionsWriter:
    """A context manager that makes the folder `path`, an mcap bag with the topic /detections."""

    def __init__(self, path: str | Path) -> None:
        if Path(path).exists():
            raise FewshotError(f"{path} exists already, and a bag is never overwritten")
        self._writer = Writer(path, version=_FORMAT_VERSION, storage_plugin=StoragePlugin.MCAP)

    def __enter__(self) -> "DetectionsWriter":
        try:
            self._writer.open()
        except OSError as error:
            raise FewshotError(f"{self._writer.path}: {error.strerror}") from error
        self._topic = self._writer.add_connection("/detections", BOXES, typestore=ros2_types())
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()  # after an error too: what was written so far stays readable

    def write(self, frame: Frame, detections: Detections) -> None:
        """Recorded at the picture's stamp, with the picture's header."""
        stamp_ns = frame.stamp_ns or 0
        frame_id = frame.frame_id if isinstance(frame, RecordedFrame) else ""
        message = new_boxes(new_header(stamp_ns, frame_id), detections)
        self._writer.write(self._topic, stamp_ns, ros2_types().serialize_cdr(message, BOXES))
