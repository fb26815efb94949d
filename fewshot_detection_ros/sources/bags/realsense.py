"""Recordings of the RealSense Viewer, made to look like those of a ROS driver.

They are ROS 1 bags in which every image has one frame id, depth is `mono16` in the camera's own
units, and each stream's place is a bare `Transform` from a stream of reference.
"""

import re
import struct
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy  # its parts load when they are first used
from rosbags.serde import SerdeError

from fewshot_detection_ros.sources.bags.types import new, new_header

_TOPIC = re.compile(r"(/device_\d+)/sensor_\d+/(\w+)/(image/data|info/camera_info|tf/\d+)")
_UNITS = struct.Struct("<f")  # metres; the SDK appends it to each image, and not to the definition


def is_stream(topic: str) -> bool:
    return _TOPIC.fullmatch(topic) is not None


def placements(topics: list[str]) -> list[str]:
    return [topic for topic in topics if is_stream(topic) and "/tf/" in topic]


def message(topic: str, data: bytes, deserialise: Callable[[bytes], Any], is_placed: bool) -> Any:
    """With `is_placed`, the recording says where its streams are, and each gets its own frame."""
    device, stream, kind = _TOPIC.findall(topic)[0]
    if kind.startswith("tf/"):
        return _static_link(f"{device}/{kind}", f"{device}/{stream}", deserialise(data))
    try:
        read = deserialise(data)
        units_m = getattr(read, "depth_units", 0)
    except SerdeError:
        read = deserialise(data[: -_UNITS.size])
        (units_m,) = _UNITS.unpack(data[-_UNITS.size :])
    if is_placed:
        read = replace(read, header=replace(read.header, frame_id=f"{device}/{stream}"))
    if kind == "image/data" and stream.startswith("Depth") and read.encoding == "mono16":
        return _as_depth(read, units_m)
    return read


def _as_depth(image: Any, units_m: float) -> Any:
    """A D405 counts tenths of a millimetre. Early recordings say nothing, and count millimetres."""
    if not units_m or np.isclose(units_m, 0.001):
        return replace(image, encoding="16UC1")
    metres = (image.data.view("<u2") * units_m).astype("<f4")
    return replace(image, encoding="32FC1", step=2 * image.step, data=metres.view(np.uint8))


def _static_link(reference: str, stream: str, to_stream: Any) -> Any:
    """A `TFMessage`, whose transform goes the other way: from the stream to the reference."""
    turn = to_stream.rotation
    move = to_stream.translation
    back = scipy.spatial.transform.Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).inv()
    transform = new(
        "geometry_msgs/Transform",
        new("geometry_msgs/Vector3", *-back.apply([move.x, move.y, move.z])),
        new("geometry_msgs/Quaternion", *back.as_quat()),
    )
    link = new("geometry_msgs/TransformStamped", new_header(0, reference), stream, transform)
    return new("tf2_msgs/TFMessage", [link])
