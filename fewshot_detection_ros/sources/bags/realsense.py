"""Adapts recordings of the RealSense Viewer to look like those of a ROS driver.

They are ROS 1 bags in which every image has one frame id, depth is `mono16` in the camera's own
units, and each stream's pose is a bare `Transform` from a reference stream.
"""

import re
import struct
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy  # its parts load when they are first used
from rosbags.serde import SerdeError

from fewshot_detection_ros.sources.bags.types import new, new_header

_STREAM_TOPIC = re.compile(r"(/device_\d+)/sensor_\d+/(\w+)/(image/data|info/camera_info|tf/\d+)")
_DEPTH_UNITS_M = struct.Struct("<f")  # the SDK appends it to each image, but not to the definition


def is_stream(topic: str) -> bool:
    return _STREAM_TOPIC.fullmatch(topic) is not None


def transform_topics(topics: Iterable[str]) -> list[str]:
    return [topic for topic in topics if is_stream(topic) and "/tf/" in topic]


def message(topic: str, data: bytes, deserialise: Callable[[bytes], Any], has_tf: bool) -> Any:
    """Deserialises a stream's message. With `has_tf`, each stream gets its own TF frame."""
    device, stream, kind = _STREAM_TOPIC.findall(topic)[0]
    if kind.startswith("tf/"):
        return _static_link(f"{device}/{kind}", f"{device}/{stream}", deserialise(data))
    try:
        decoded = deserialise(data)
        units_m = getattr(decoded, "depth_units", 0)
    except SerdeError:
        decoded = deserialise(data[: -_DEPTH_UNITS_M.size])
        (units_m,) = _DEPTH_UNITS_M.unpack(data[-_DEPTH_UNITS_M.size :])
    if has_tf:
        decoded = replace(decoded, header=replace(decoded.header, frame_id=f"{device}/{stream}"))
    if kind == "image/data" and stream.startswith("Depth") and decoded.encoding == "mono16":
        return _as_depth(decoded, units_m)
    return decoded


def _as_depth(image: Any, units_m: float) -> Any:
    """Converts depth to 16UC1 millimetres, or to 32FC1 metres if it is in other units."""
    # A D405 counts tenths of a millimetre. Early recordings give no units, and count millimetres.
    if not units_m or np.isclose(units_m, 0.001):
        return replace(image, encoding="16UC1")
    metres = (image.data.view("<u2") * units_m).astype("<f4")
    return replace(image, encoding="32FC1", step=2 * image.step, data=metres.view(np.uint8))


def _static_link(reference: str, stream: str, to_stream: Any) -> Any:
    """Returns a `TFMessage` with the inverse transform: from the stream to the reference."""
    q = to_stream.rotation
    t = to_stream.translation
    inverse = scipy.spatial.transform.Rotation.from_quat([q.x, q.y, q.z, q.w]).inv()
    translation = new("geometry_msgs/Vector3", *-inverse.apply([t.x, t.y, t.z]))
    rotation = new("geometry_msgs/Quaternion", *inverse.as_quat())
    transform = new("geometry_msgs/Transform", translation, rotation)
    link = new("geometry_msgs/TransformStamped", new_header(0, reference), stream, transform)
    return new("tf2_msgs/TFMessage", [link])
