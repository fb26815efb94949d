"""Stamps, calibrations and boxes from ROS messages, and what a topic's name says about them.

The messages may come from rclpy or from rosbags.
"""

import math
import re
from typing import Any

import numpy as np

from fewshot_detection_ros.core.boxes import NO_TRACK, Array, Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import clean_label
from fewshot_detection_ros.perception.camera import Camera

DEPTH_GUESS_ID = "stereo_box"  # marks that node's boxes, which the learner weighs but may overrule
MAX_BOXES = 10_000
MAX_COORDINATE = 1e7  # pixels; float32 still tells neighbours apart

OWN_PICTURES = ("debug_image", "teacher_image", "masks")  # which are never a camera's

_TRANSPORT = re.compile(r"/(compressed|compressedDepth|zstd)$")


def stamp_ns(header: Any) -> int:
    return int(header.stamp.sec) * 1_000_000_000 + int(header.stamp.nanosec)


def camera(info: Any) -> Camera | None:
    """The camera of a `CameraInfo`'s rectified images, as cropped and binned, if calibrated."""
    if info is None:
        return None
    k = _matrix(info, "k")
    p = _matrix(info, "p")
    fx, fy, cx, cy = p[[0, 5, 2, 6]] if p[0] else k[[0, 4, 2, 5]]
    bin_x = max(info.binning_x, 1)
    bin_y = max(info.binning_y, 1)
    width = (info.roi.width or info.width) // bin_x
    height = (info.roi.height or info.height) // bin_y
    if not (np.isfinite([fx, fy, cx, cy]).all() and min(fx, fy, width, height) > 0):
        return None
    return Camera(
        float(fx / bin_x),
        float(fy / bin_y),
        float((cx - info.roi.x_offset) / bin_x),
        float((cy - info.roi.y_offset) / bin_y),
        int(width),
        int(height),
    )


def baseline_m(right_info: Any) -> float:
    """The distance between a stereo pair's cameras, from the right one's `CameraInfo`."""
    p = _matrix(right_info, "p")
    baseline = float(-p[3] / p[0]) if p[0] > 0 else 0.0
    if not 0 < baseline < math.inf:
        raise FewshotError(
            f"right/camera_info gives no baseline: p[3] must be -fx * baseline, and is {p[3]:g}"
        )
    return baseline


def box_xyxy(box: Any) -> Array:
    """(4,) the upright box round a `BoundingBox2D`, which may be turned."""
    centre = getattr(box.center, "position", box.center)  # ROS 1 has x and y in the pose itself
    values = centre.x, centre.y, box.size_x, box.size_y, box.center.theta
    x, y, width, height, angle = values
    if not all(abs(value) < MAX_COORDINATE for value in values) or min(width, height) <= 0:
        raise FewshotError(f"a box of {width:g}x{height:g} pixels at ({x:g}, {y:g}) is not valid")
    cos = abs(math.cos(angle))
    sin = abs(math.sin(angle))
    across = (width * cos + height * sin) / 2
    down = (width * sin + height * cos) / 2
    return np.array([x - across, y - down, x + across, y + down], np.float32)


def detections(message: Any) -> Detections:
    """A `Detection2DArray`, with each box's best hypothesis; the label is "" where it has none."""
    if len(message.detections) > MAX_BOXES:
        raise FewshotError(f"a message may hold {MAX_BOXES:,} boxes, not {len(message.detections)}")
    named = [best_hypothesis(detection) for detection in message.detections]
    tracks = [getattr(detection, "id", "") for detection in message.detections]
    return Detections.of(
        [box_xyxy(detection.bbox) for detection in message.detections],
        [label for _, label in named],
        [score for score, _ in named],
        [int(track) if track.isdecimal() and len(track) < 19 else NO_TRACK for track in tracks],
    )


def is_depth_guess(message: Any) -> bool:
    """Whether a `Detection2DArray` holds a box of `stereo_box`'s. ROS 1 has no ids."""
    return any(getattr(each, "id", "") == DEPTH_GUESS_ID for each in message.detections)


def best_hypothesis(detection: Any) -> tuple[float, str]:
    """A `Detection2D`'s score and label."""
    hypotheses = [
        (result.hypothesis.score, result.hypothesis.class_id)
        if hasattr(result, "hypothesis")
        else (result.score, str(result.id))  # ROS 1
        for result in detection.results
    ]
    score, label = max(hypotheses, default=(1.0, ""))
    if not math.isfinite(score):
        raise FewshotError(f"a box has the score {score}")
    return min(max(score, 0.0), 1.0), clean_label(label) if label.strip() else ""


def _matrix(info: Any, name: str) -> Array:
    """ROS 1 writes these fields' names in capitals."""
    return np.asarray(getattr(info, name if hasattr(info, name) else name.upper()), np.float64)


def without_transport(topic: str) -> str:
    """The name of the raw topic, of which image_transport sends compressed copies."""
    return _TRANSPORT.sub("", topic)


def is_called(topic: str, name: str) -> bool:
    return topic.rpartition("/")[2] == name


def is_own_picture(topic: str) -> bool:
    return any(is_called(without_transport(topic), name) for name in OWN_PICTURES)
