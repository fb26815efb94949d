"""Defines and builds ROS 2 messages for rosbags, including the vision_msgs that it lacks."""

import re
from functools import cache
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from fewshot_detection_ros.core.boxes import NO_TRACK, Detections

IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
DISPARITY = "stereo_msgs/msg/DisparityImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
BOXES = "vision_msgs/msg/Detection2DArray"
TEXT = "std_msgs/msg/String"

_VISION_MSGS = {
    "Point2D": "float64 x, float64 y",
    "Pose2D": "Point2D position, float64 theta",
    "BoundingBox2D": "Pose2D center, float64 size_x, float64 size_y",
    "ObjectHypothesis": "string class_id, float64 score",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis, "
    "geometry_msgs/PoseWithCovariance pose",
    "Detection2D": "std_msgs/Header header, ObjectHypothesisWithPose[] results, "
    "BoundingBox2D bbox, string id",
    "Detection2DArray": "std_msgs/Header header, Detection2D[] detections",
}


@cache
def ros2_types() -> Typestore:
    """Returns our own definitions, for writing and for Humble's bags, which store none."""
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, fields in _VISION_MSGS.items():
        store.register(get_types_from_msg(fields.replace(", ", "\n"), f"vision_msgs/msg/{name}"))
    return store


@cache
def typestore_for(name: str, definition: str) -> Typestore:
    """Parses a type's definition from a bag. If that is empty, returns our own definitions."""
    if not definition.strip():
        return ros2_types()
    store = get_typestore(Stores.EMPTY)
    _, *idl_files = re.split(r"(?m)^=+\nIDL: .*\n", definition)
    if idl_files:
        store.register({n: t for text in idl_files for n, t in get_types_from_idl(text).items()})
    else:
        store.register(get_types_from_msg(definition, name))
    return store


def new(name: str, *fields: Any) -> Any:
    """Builds a message of a type such as "std_msgs/Header"."""
    return ros2_types().types[name.replace("/", "/msg/")](*fields)


def new_header(stamp_ns: int, frame_id: str) -> Any:
    stamp = new("builtin_interfaces/Time", *divmod(stamp_ns, 1_000_000_000))
    return new("std_msgs/Header", stamp, frame_id)


def new_boxes(header: Any, detections: Detections) -> Any:
    """Builds a `Detection2DArray`."""
    origin = new("geometry_msgs/Point", 0.0, 0.0, 0.0)
    identity = new("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0)
    pose = new("geometry_msgs/Pose", origin, identity)
    no_pose = new("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
    messages = []
    for row, (x1, y1, x2, y2) in enumerate(detections.boxes_xyxy.tolist()):
        score = float(detections.scores[row])
        hypothesis = new("vision_msgs/ObjectHypothesis", detections.labels[row], score)
        result = new("vision_msgs/ObjectHypothesisWithPose", hypothesis, no_pose)
        centre = new("vision_msgs/Point2D", (x1 + x2) / 2, (y1 + y2) / 2)
        pose_2d = new("vision_msgs/Pose2D", centre, 0.0)
        box = new("vision_msgs/BoundingBox2D", pose_2d, x2 - x1, y2 - y1)
        track = "" if detections.track_ids[row] == NO_TRACK else str(detections.track_ids[row])
        messages.append(new("vision_msgs/Detection2D", header, [result], box, track))
    return new("vision_msgs/Detection2DArray", header, messages)
