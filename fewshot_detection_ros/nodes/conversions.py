"""Arrays and detections as ROS messages; `sources.messages` goes the other way.

Every number is cast, since rclpy sends an int or a float32 in a float64 field as garbage.
"""

from array import array
from collections.abc import Iterable

import numpy as np
from builtin_interfaces.msg import Time
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header
from vision_msgs.msg import (
    BoundingBox2D,
    Detection2D,
    Detection2DArray,
    ObjectHypothesis,
    ObjectHypothesisWithPose,
)

from fewshot_detection_ros.core.boxes import NO_TRACK, Array, Detections


def header_message(stamp_ns: int, frame_id: str) -> Header:
    seconds, nanoseconds = divmod(stamp_ns, 1_000_000_000)
    return Header(stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=frame_id)


def image_message(header: Header, pixels: Array, encoding: str = "rgb8") -> Image:
    height, width = pixels.shape[:2]
    return Image(
        header=header,
        height=height,
        width=width,
        encoding=encoding,
        step=pixels[0].nbytes,
        data=array("B", pixels.tobytes()),
    )


def masks_message(header: Header, found: Detections, shape: tuple[int, ...]) -> Image:
    """0 is nothing, and n is the nth detection. Of two that overlap, the likelier is on top."""
    numbers = np.zeros(shape[:2], "<u2")
    for row in np.argsort(found.scores, kind="stable").tolist():
        if mask := found.mask(row):
            mask.paint(numbers, row + 1)
    return image_message(header, numbers, "mono16")


def jpeg_message(jpeg: bytes) -> CompressedImage:
    return CompressedImage(format="jpeg", data=array("B", jpeg))


def box_message(box_xyxy: Iterable[float]) -> BoundingBox2D:
    x1, y1, x2, y2 = map(float, box_xyxy)
    box = BoundingBox2D(size_x=x2 - x1, size_y=y2 - y1)
    box.center.position.x = (x1 + x2) / 2
    box.center.position.y = (y1 + y2) / 2
    return box


def detections_message(header: Header, detections: Detections) -> Detection2DArray:
    return Detection2DArray(
        header=header,
        detections=[
            Detection2D(
                header=header,
                results=[hypothesis(detections.labels[row], detections.scores[row])],
                bbox=box_message(detections.boxes_xyxy[row]),
                id=track_id(detections.track_ids[row]),
            )
            for row in range(len(detections))
        ],
    )


def hypothesis(label: str, score: float) -> ObjectHypothesisWithPose:
    return ObjectHypothesisWithPose(hypothesis=ObjectHypothesis(class_id=label, score=float(score)))


def track_id(track: int) -> str:
    return "" if track == NO_TRACK else str(track)
