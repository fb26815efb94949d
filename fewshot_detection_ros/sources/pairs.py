"""Depth from a rectified pair of ROS images, whether rclpy or rosbags made them."""

from typing import Any

from fewshot_detection_ros.boxes import Array
from fewshot_detection_ros.perception.stereo import stereo_depth_m
from fewshot_detection_ros.sources import encodings, messages


def pair_depth_m(left: Any, right: Any, left_info: Any, right_info: Any) -> Array | None:
    """None until both `CameraInfo`s have come and are calibrated."""
    camera, right_camera = (info and messages.camera(info) for info in (left_info, right_info))
    if camera is None or right_camera is None:
        return None
    return stereo_depth_m(
        encodings.image_rgb(left),
        encodings.image_rgb(right),
        camera,
        messages.baseline_m(right_info),
        right_camera.cx - camera.cx,
    )
