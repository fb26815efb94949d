"""Converts objects located in 3D to ROS messages: boxes, point clouds, TF frames and markers."""

import re
import unicodedata
from array import array
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point, Pose, Quaternion, TransformStamped, Vector3
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import ColorRGBA, Header
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import BoundingBox3D, Detection3D, Detection3DArray
from visualization_msgs.msg import Marker, MarkerArray

from fewshot_detection_ros.core.boxes import NO_TRACK
from fewshot_detection_ros.core.drawing import colour_of
from fewshot_detection_ros.nodes.conversions import header_message, hypothesis, track_id
from fewshot_detection_ros.streaming.last_seen import Located

LIFETIME = Duration(sec=2)  # of a marker
TEXT_SIZE_M = Vector3(x=0.02, z=0.04)  # the width of a space, and the height
WHITE = ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)
POINT_DTYPE = np.dtype([("xyz", "<f4", 3), ("bgra", "u1", 4), ("track", "<i4")])
POINT_FIELDS = (  # PCL and RViz take a colour as four bytes that are declared a float
    *((name, PointField.FLOAT32) for name in ("x", "y", "z", "rgb")),
    ("track", PointField.INT32),
)


def detection_3d(located: Located) -> Detection3D:
    box = located.solid.box
    pose = Pose(position=_from_xyzw(Point, box.centre_m), orientation=_orientation(located))
    result = hypothesis(located.label, located.score)
    result.pose.pose = pose
    result.pose.covariance = box.covariance.ravel().astype(float)
    return Detection3D(
        header=header_message(located.stamp_ns, located.frame_id),
        results=[result],
        bbox=BoundingBox3D(center=pose, size=_from_xyzw(Vector3, box.size_m)),
        id=track_id(located.track_id),
    )


def point_cloud(header: Header, objects: Sequence[Located]) -> PointCloud2:
    parts = [np.zeros(0, POINT_DTYPE)]
    for each in objects:
        points = np.zeros(len(each.solid.points_m), POINT_DTYPE)
        points["xyz"] = each.solid.points_m
        points["track"] = each.track_id
        points["bgra"] = np.insert(each.solid.colours_rgb[:, ::-1], 3, 255, axis=1)
        parts.append(points)
    cloud = np.concatenate(parts)
    return PointCloud2(
        header=header,
        height=1,
        width=len(cloud),
        fields=[
            PointField(name=name, offset=4 * number, datatype=kind, count=1)
            for number, (name, kind) in enumerate(POINT_FIELDS)
        ],
        point_step=POINT_DTYPE.itemsize,
        row_step=cloud.nbytes,
        data=array("B", cloud.tobytes()),
        is_dense=True,
    )


def tf_message(objects: Sequence[Located], namespace: str) -> TFMessage:
    """Makes a TF frame at the centre of each tracked object."""
    links = []
    for each in objects:
        if each.track_id != NO_TRACK:
            link = TransformStamped(header=header_message(each.stamp_ns, each.frame_id))
            link.child_frame_id = frame_name(namespace, each.label, each.track_id)
            link.transform.translation = _from_xyzw(Vector3, each.solid.box.centre_m)
            link.transform.rotation = _orientation(each)
            links.append(link)
    return TFMessage(transforms=links)


def frame_name(namespace: str, label: str, track: int) -> str:
    """Names a TF frame, such as `robot/red_mug_7`. The track's number keeps it unique."""
    plain = unicodedata.normalize("NFKD", label).encode("ascii", "ignore").decode()
    name = "_".join(re.findall("[A-Za-z0-9]+", plain))
    name = name if name[:1].isalpha() else f"object_{name}".rstrip("_")
    return f"{namespace.strip('/')}/{name}_{track}".lstrip("/")


def markers(located: Detection3DArray) -> MarkerArray:
    """Clears RViz's earlier markers, and draws a translucent box and a label for each object."""
    header = located.header
    drawn = [Marker(header=header, action=Marker.DELETEALL)]
    for number, detection in enumerate(located.detections):
        label = detection.results[0].hypothesis.class_id
        red, green, blue = (level / 255 for level in colour_of(label))
        colour = ColorRGBA(r=red, g=green, b=blue, a=0.4)
        box = detection.bbox
        marker = partial(Marker, header=header, id=number, pose=box.center, lifetime=LIFETIME)
        cube = marker(ns="boxes", type=Marker.CUBE, scale=box.size, color=colour)
        text = marker(ns="labels", type=Marker.TEXT_VIEW_FACING, scale=TEXT_SIZE_M, color=WHITE)
        text.text = label
        drawn += [cube, text]
    return MarkerArray(markers=drawn)


def _orientation(located: Located) -> Any:
    return _from_xyzw(Quaternion, Rotation.from_matrix(located.solid.box.pose[:3, :3]).as_quat())


def _from_xyzw(kind: type, values: Any) -> Any:
    return kind(**dict(zip("xyzw", map(float, values), strict=False)))
