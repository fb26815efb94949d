"""`recording`: a small staged lesson, written as a bag in any of the formats."""

import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.convert.converter import migrate_message
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.sources.bags.types import new, new_boxes, new_header, ros2_types

RANDOM = np.random.default_rng(0)
WALL = cv2.resize(RANDOM.integers(0, 256, (60, 100, 3), np.uint8), (200, 120))
PATCH = cv2.resize(RANDOM.integers(0, 256, (20, 20, 3), np.uint8), (40, 40))
FOCAL, BASELINE_M, NEAR_M, FAR_M = 150.0, 0.06, 0.6, 3.0

ROS1_VISION = {
    "BoundingBox2D": "geometry_msgs/Pose2D center\nfloat64 size_x\nfloat64 size_y",
    "ObjectHypothesisWithPose": "int64 id\nfloat64 score",
    "Detection2D": "Header header\nObjectHypothesisWithPose[] results\nBoundingBox2D bbox",
    "Detection2DArray": "Header header\nDetection2D[] detections",
}


class Recording:
    """A patch drifts before a wall, filmed at 10 Hz. Times are given in frames."""

    def __init__(self, folder):
        self.folder, self.messages = folder, []

    @staticmethod
    def stamp_ns(index):
        return 1_700_000_000 * 10**9 + round(index * 10**8)

    @staticmethod
    def box(index):
        return [70 + index % 40, 40, 110 + index % 40, 80]

    def picture(self, index, right=False):
        near, far = (round(right * FOCAL * BASELINE_M / metres) for metres in (NEAR_M, FAR_M))
        picture, (x1, y1, x2, y2) = np.roll(WALL, -far, axis=1), self.box(index)
        picture[y1:y2, x1 - near : x2 - near] = PATCH
        return picture

    def add(self, topic, indices, make, late=0.0):
        for index in indices:
            header = new_header(self.stamp_ns(index), "camera")
            self.messages.append((self.stamp_ns(index + late), topic, make(header, index)))
        return self

    def images(self, indices, topic="/camera/image", right=False):
        def make(header, index):
            return _image(header, self.picture(index, right), "rgb8")

        return self.add(topic, indices, make)

    def depth(self, indices, topic="/camera/depth", every=1, disparity=False):
        def make(header, index):
            metres, (x1, y1, x2, y2) = np.full((120, 200), FAR_M, np.float32), self.box(index)
            metres[y1:y2, x1:x2] = NEAR_M
            if not disparity:
                return _image(header, (metres[::every, ::every] * 1000).astype("u2"), "16UC1")
            image = _image(header, FOCAL * BASELINE_M / metres, "32FC1")
            fields = FOCAL, BASELINE_M, _whole_picture(), 0.0, 64.0, 0.0
            return new("stereo_msgs/DisparityImage", header, image, *fields)

        return self.add(topic, indices, make)

    def info(self, topic="/camera/camera_info", right=False):
        k = np.array([[FOCAL, 0, 100], [0, FOCAL, 60], [0, 0, 1]])
        p = np.column_stack([k, [-FOCAL * BASELINE_M * right, 0, 0]])
        fields = 120, 200, "plumb_bob", np.zeros(5), k.ravel(), np.eye(3).ravel(), p.ravel(), 0, 0

        def make(header, _):
            return new("sensor_msgs/CameraInfo", header, *fields, _whole_picture())

        return self.add(topic, [-1], make)

    def boxes(self, indices, topic="/teacher_box", label="", late=0.3):
        def make(header, index):
            return new_boxes(header, Detections.of(self.box(index), [label]))

        return self.add(topic, indices, make, late)

    def say(self, index, text):
        return self.add("/command", [index - 0.5], lambda *_: new("std_msgs/String", text))

    def save(self, form="mcap"):
        store, path = ros2_types(), self.folder / ("lesson.bag" if form == "ros1" else "lesson")
        if form == "ros1":
            store, writer = _ros1_types(), rosbag1.Writer(path)
        else:
            writer = rosbag2.Writer(
                path, version=8, storage_plugin=rosbag2.StoragePlugin[form.upper()]
            )
        with writer:
            connections = {}
            for time_ns, topic, message in sorted(self.messages, key=lambda each: each[0]):
                name = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, name, typestore=store)
                if form == "ros1":
                    data = store.serialize_ros1(_as_ros1(store, message), name)
                else:
                    data = store.serialize_cdr(message, name)
                writer.write(connections[topic], time_ns, data)
        return path


def _image(header, pixels, encoding):
    data = np.frombuffer(pixels.tobytes(), np.uint8)
    return new("sensor_msgs/Image", header, *pixels.shape[:2], encoding, 0, pixels[0].nbytes, data)


def _whole_picture():
    return new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)


def _ros1_types():
    store = get_typestore(Stores.ROS1_NOETIC)
    for name, fields in ROS1_VISION.items():
        store.register(get_types_from_msg(fields, f"vision_msgs/msg/{name}"))
    return store


def _as_ros1(store, message):
    name = message.__msgtype__
    old = migrate_message(ros2_types(), store, name, name, {}, message)
    for before, after in zip(
        getattr(old, "detections", []), getattr(message, "detections", []), strict=True
    ):
        centre = after.bbox.center.position
        before.bbox.center.x, before.bbox.center.y = centre.x, centre.y
        before.results[0].id, before.results[0].score = 7, 1.0
    return old


@pytest.fixture
def recording(tmp_path):
    return Recording(tmp_path)


@pytest.fixture(params=["mcap", "sqlite3", "ros1"])
def form(request):
    return request.param
