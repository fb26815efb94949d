"""Reads stamps, calibrations and boxes from ROS messages, and classifies topics by name.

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
MAX_COORDINATE_PX = 1e7  # up to here, float32 still tells neighbouring pixels apart

OWN_IMAGE_TOPICS = ("debug_image", "teacher_image", "masks")  # our nodes' outputs, not cameras

_TRANSPORT_SUFFIX = re.compile(r"/(compressed|compressedDepth|zstd)$")


def stamp_ns(header: Any) -> int:
    return int(header.stamp.sec) * 1_000_000_000 + int(header.stamp.nanosec)


def frame_id(header: Any) -> str:
    """Returns the TF frame's name, without the leading slash that ROS 1 drivers may add."""
    return str(header.frame_id).lstrip("/")


def camera(info: Any) -> Camera | None:
    """Returns the rectified camera of a `CameraInfo`, cropped and binned; None if uncalibrated."""
    if info is None:
        return None
    k = _calibration_matrix(info, "k")
    p = _calibration_matrix(info, "p")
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
    """Returns the distance between a stereo pair's cameras, from the right one's `CameraInfo`."""
    p = _calibration_matrix(right_info, "p")
    baseline = float(-p[3] / p[0]) if p[0] > 0 else 0.0
    if not 0 < baseline < math.inf:
        raise FewshotError(
            f"right/camera_info gives no baseline: p[3] must be -fx * baseline, and is {p[3]:g}"
        )
    return baseline


def box_xyxy(box: Any) -> Array:
    """Returns the (4,) axis-aligned bounds of a `BoundingBox2D`, which may be rotated."""
    centre = getattr(box.center, "position", box.center)  # ROS 1 has x and y in the pose itself
    values = centre.x, centre.y, box.size_x, box.size_y, box.center.theta
    x, y, width, height, angle = values
    if not all(abs(value) < MAX_COORDINATE_PX for value in values) or min(width, height) <= 0:
        raise FewshotError(f"a box of {width:g}x{height:g} pixels at ({x:g}, {y:g}) is not valid")
    cos = abs(math.cos(angle))
    sin = abs(math.sin(angle))
    half_width = (width * cos + height * sin) / 2
    half_height = (width * sin + height * cos) / 2
    return np.array([x - half_width, y - half_height, x + half_width, y + half_height], np.float32)


def detections(message: Any) -> Detections:
    """Reads a `Detection2DArray`. Each box takes its best hypothesis, or "" if it has none."""
    if len(message.detections) > MAX_BOXES:
        raise FewshotError(f"a message may hold {MAX_BOXES:,} boxes, not {len(message.detections)}")
    hypotheses = [best_hypothesis(detection) for detection in message.detections]
    tracks = [getattr(detection, "id", "") for detection in message.detections]
    return Detections.of(
        [box_xyxy(detection.bbox) for detection in message.detections],
        [label for _, label in hypotheses],
        [score for score, _ in hypotheses],
        [int(track) if track.isdecimal() and len(track) < 19 else NO_TRACK for track in tracks],
    )


def is_depth_guess(message: Any) -> bool:
    """Whether a `Detection2DArray` holds a box of `stereo_box`'s. ROS 1 has no ids."""
    return any(getattr(each, "id", "") == DEPTH_GUESS_ID for each in message.detections)


def best_hypothesis(detection: Any) -> tuple[float, str]:
    """Returns the score and label of a `Detection2D`'s likeliest hypothesis."""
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


def _calibration_matrix(info: Any, name: str) -> Array:
    """Reads a `CameraInfo` matrix, whose name is in capitals in ROS 1."""
    return np.asarray(getattr(info, name if hasattr(info, name) else name.upper()), np.float64)


def without_transport(topic: str) -> str:
    """Strips image_transport's suffix, such as /compressed, to give the raw topic's name."""
    return _TRANSPORT_SUFFIX.sub("", topic)


def has_base_name(topic: str, name: str) -> bool:
    return topic.rpartition("/")[2] == name


def is_own_image_topic(topic: str) -> bool:
    return any(has_base_name(without_transport(topic), name) for name in OWN_IMAGE_TOPICS)
