"""Masks, points, frames and `locate`, for a carton on a rendered table."""

import re
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import yaml
from fewshot_detection_ros.msg import LearnerStatus
from fewshot_detection_ros.srv import Forget, Locate
from geometry_msgs.msg import PoseStamped, Quaternion, Transform, TransformStamped, Vector3
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header, String
from stereo_msgs.msg import DisparityImage
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray

from benchmarks.common import until
from benchmarks.rendered import CAMERA, Thing, render
from benchmarks.rig import started
from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.detection.scored_boxes import ScoredBoxes
from fewshot_detection_ros.nodes.conversions import image_message
from fewshot_detection_ros.nodes.detector import DetectorNode
from fewshot_detection_ros.nodes.learner import LearnerNode
from fewshot_detection_ros.nodes.managed import LATCHED
from fewshot_detection_ros.nodes.solids import frame_name

ROOT = Path(__file__).parents[2]
CARTON = Thing((0.14, 0.07, 0.1), (0.02, 0.05, 0), yaw=0.5)
SEEN = render([CARTON], 40, 0.7)
RED = (200, 30, 30)


class Robot:
    """Its camera is fixed to `base`, and `base` moves in `odom`."""

    def __init__(self, client, source):
        self.client, self.source = client, source
        self.prefix = client.get_namespace().strip("/")  # every test shares /tf
        self.camera, self.base, self.odom = (f"{self.prefix}/{f}" for f in ("eye", "base", "odom"))
        self._images, self._infos = (
            client.advertise(Image, "image"),
            client.advertise(CameraInfo, "camera_info"),
        )
        self._depths = client.advertise(Image if source == "depth" else DisparityImage, source)
        turn = dict(zip("xyzw", Rotation.from_matrix(SEEN.pose[:3, :3]).as_quat(), strict=True))
        move = dict(zip("xyz", SEEN.pose[:3, 3], strict=True))
        mount = Transform(translation=Vector3(**move), rotation=Quaternion(**turn))
        self._tf = client.advertise(TFMessage, "/tf_static", LATCHED, listeners=0)
        self._mount = self._link(self.base, self.camera, mount)
        self.drive_to(0.0)

    def drive_to(self, x):
        place = self._link(self.odom, self.base, Transform(translation=Vector3(x=x)))
        self._tf.publish(TFMessage(transforms=[self._mount, place]))

    def show(self, carton=True):
        header = self.client.header()
        header.frame_id = self.camera
        k = np.array([CAMERA.fx, 0, CAMERA.cx, 0, CAMERA.fy, CAMERA.cy, 0, 0, 1])
        self._infos.publish(CameraInfo(header=header, width=640, height=480, k=k))
        values = SEEN.depth_m if self.source == "depth" else 60 / SEEN.depth_m
        depth = Image(header=header, width=640, height=480, step=2560, encoding="32FC1")
        depth.data = values.astype("<f4").tobytes()
        disparity = DisparityImage(header=header, image=depth, f=600.0, t=0.1, max_disparity=999.0)
        self._depths.publish(depth if self.source == "depth" else disparity)
        picture = np.where(SEEN.masks[0][..., None] & carton, RED, 120).astype(np.uint8)
        self._images.publish(image_message(header, picture))

    def show_until(self, condition, carton=True):
        def shown():
            self.show(carton)
            time.sleep(0.15)
            return condition()

        return until(shown)

    def locate(self, **fields):
        return self.client.call(Locate, "locate", **fields)

    def locate_once_seen(self, **fields):
        return self.show_until(lambda: (answer := self.locate(**fields)).success and answer)

    @staticmethod
    def _link(parent, child, transform):
        return TransformStamped(
            header=Header(frame_id=parent), child_frame_id=child, transform=transform
        )


@pytest.fixture
def robot(start, client, stage, segmenter, monkeypatch):
    """Starts the nodes. Their networks are random, so the carton is found by its colour."""

    def examine(_, image_rgb, *__):
        found = Detections.of(SEEN.boxes_xyxy, ["red carton"], [0.9])
        return ScoredBoxes(found[[(image_rgb == RED).all(axis=2).any()]], None, {}, {})

    def robot(source="depth", **parameters):
        start(LearnerNode, remap=["image:=unused", "depth:=none", "camera_info:=nor"])
        version = stage.teach("red carton").model_version
        (robot.detector,) = start(DetectorNode, source=source, **parameters)
        client.wait_for_model(version)
        return Robot(client, source)

    monkeypatch.setattr(Detector, "examine", examine)
    return robot


def xyz(message):
    return np.array([message.x, message.y, message.z])


def assert_is_the_carton(detection, shift_x=0.0):
    np.testing.assert_allclose(
        xyz(detection.bbox.center.position), CARTON.centre_m - (shift_x, 0, 0), atol=0.01
    )
    np.testing.assert_allclose(xyz(detection.bbox.size), CARTON.size_m, rtol=0.15)
    turn = detection.bbox.center.orientation
    yaw, *tilt = Rotation.from_quat([*xyz(turn), turn.w]).as_euler("zyx")
    np.testing.assert_allclose([np.sin(yaw - CARTON.yaw), *tilt], 0, atol=0.1)
    assert 0.001 < detection.results[0].pose.covariance[0] ** 0.5 < 0.02


def points_of(cloud):
    kinds = {field.name: {7: "<f4", 5: "<i4"}[field.datatype] for field in cloud.fields}
    return np.frombuffer(cloud.data, list(kinds.items()))


@pytest.mark.parametrize("source", ["depth", "disparity"])
def test_masks_points_boxes_and_frames(robot, client, namespace, source):
    camera = robot(source, target_frame=f"{namespace[1:]}/base")
    flat, masks = client.listen(Detection2DArray, "detections"), client.listen(Image, "masks")
    boxes = client.listen(Detection3DArray, "detections_3d")
    clouds, frames = client.listen(PointCloud2, "object_points"), client.listen(TFMessage, "/tf")
    camera.show_until(lambda: flat and masks and boxes and clouds and frames)

    numbers = np.frombuffer(masks[-1].data, "<u2").reshape(480, 640)
    assert (masks[-1].encoding, numbers.max()) == ("mono16", 1)
    assert ((numbers == 1) ^ SEEN.masks[0]).sum() < 0.1 * SEEN.masks[0].sum()
    until(lambda: masks[-1].header in [each.header for each in flat])
    (carton,), points = boxes[-1].detections, points_of(clouds[-1])
    assert_is_the_carton(carton)
    assert clouds[-1].header.frame_id == camera.base
    assert set(points["track"]) == {int(carton.id)}
    assert 0 < points["z"].min() < points["z"].max() < 0.11
    assert np.median(points["rgb"].copy().view("<u4")) == 0xFFC81E1E
    (frame,) = frames[-1].transforms
    assert frame.child_frame_id == f"{camera.prefix}/red_carton_{carton.id}"
    np.testing.assert_allclose(xyz(frame.transform.translation), CARTON.centre_m, atol=0.01)


def test_a_stereo_pair_gives_3d_too(start, client, stage, monkeypatch):
    def lens(tx):
        p = np.array([300.0, 0, 160, tx, 0, 300, 120, 0, 0, 0, 1, 0])
        return CameraInfo(width=320, height=240, p=p, k=p.reshape(3, 4)[:, :3].ravel())

    def show():
        header = client.header()
        for publisher, shift in zip(images, (0, 20), strict=True):  # 1.5 m away
            publisher.publish(image_message(header, np.roll(wall, -shift, axis=1)))
        time.sleep(0.15)
        return boxes and boxes[-1].detections

    found = Detections.of([150, 90, 210, 150], ["mug"])
    monkeypatch.setattr(Detector, "examine", lambda *_: ScoredBoxes(found, None, {}, {}))
    start(LearnerNode, remap=["image:=unused", "camera_info:=none"])
    start(DetectorNode, source="stereo")
    client.wait_for_model(stage.teach("mug").model_version)
    boxes = client.listen(Detection3DArray, "detections_3d")
    client.advertise(CameraInfo, "camera_info").publish(lens(0))
    client.advertise(CameraInfo, "right/camera_info").publish(lens(-30))
    images = [client.advertise(Image, topic) for topic in ("image", "right/image")]
    wall = (
        np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    )
    (mug,) = until(show, 30)
    np.testing.assert_allclose(xyz(mug.bbox.center.position), (0.1, 0, 1.5), atol=0.03)


def test_locate_now_and_after_the_robot_has_moved(robot, client):
    camera = robot()
    assert "waiting on" in camera.locate().message
    answer = camera.locate_once_seen(label="Red carton", frame_id=camera.base)
    assert_is_the_carton(answer.objects[0])
    assert re.fullmatch(
        r'"red carton" is 0\.6\d m from the camera, straight ahead\.', answer.message
    )
    assert len(points_of(answer.points[0])) > 1000
    assert camera.locate_once_seen().objects[0].header.frame_id == camera.camera
    assert "does not connect" in camera.locate(frame_id="moon").message
    assert "no object called" in camera.locate(label="hat").message
    assert "max_age" in camera.locate(max_age=-1.0).message

    camera.show_until(lambda: "is not in view" in camera.locate().message, carton=False)
    camera.drive_to(2.0)
    answer = until(
        lambda: "behind" in (a := camera.locate(frame_id=camera.base, max_age=600.0)).message and a
    )
    assert "was last seen" in answer.message
    assert_is_the_carton(answer.objects[0], shift_x=2.0)
    assert not camera.locate(max_age=1e-4).success
    assert client.call(Forget, "forget", label="red carton").success
    client.wait_for_model(2)
    assert not camera.locate(max_age=600.0).success


def test_where_is_it_is_answered_in_words(robot, client):
    camera, statuses = robot(), client.listen(LearnerStatus, "learner_status", LATCHED)
    camera.locate_once_seen()
    client.advertise(String, "command").publish(String(data="Where's the red carton?"))
    answer = camera.show_until(lambda: [each for each in statuses if "camera" in each.message])
    assert (answer[0].success, answer[0].state) == (True, "idle")


def test_it_keeps_watch_with_no_listener_and_outlives_a_bad_picture(
    robot, client, namespace, diagnosis
):
    camera = robot(target_frame=f"{namespace[1:]}/base")
    camera.show_until(lambda: robot.detector._spatial.last_seen.last_seen("red carton", np.inf)[1])
    client.advertise(Image, "image").publish(Image(width=9, height=9, step=27, encoding="rgb8"))
    diagnosis("detector", "refused a message")
    answer = camera.show_until(
        lambda: (a := camera.locate(max_age=600.0)).success and a, carton=False
    )
    assert "was last seen" in answer.message


def test_the_example_gives_a_grasp_from_above(robot, client, namespace, tmp_path):
    camera = robot()
    camera.locate_once_seen(frame_id=camera.base)
    poses = client.listen(PoseStamped, "grasp_pose", LATCHED, wait=False)
    example = [sys.executable, ROOT / "examples/grasp_client.py", "red carton", camera.base]
    with started([*example, "--ros-args", "-r", f"__ns:={namespace}"]) as process:
        camera.show_until(lambda: poses or process.poll() is not None)
    pose = poses[0].pose
    np.testing.assert_allclose(xyz(pose.position), (0.02, 0.05, 0.07), atol=0.01)
    _, closing, approach = (
        Rotation.from_quat([*xyz(pose.orientation), pose.orientation.w]).as_matrix().T
    )
    assert approach[2] < -0.99
    assert abs(closing @ (np.cos(CARTON.yaw), np.sin(CARTON.yaw), 0)) < 0.1


def test_the_mask_network_waits_for_a_listener_and_its_loss_stops_nothing(
    robot, client, diagnosis, tmp_path
):
    camera = robot(mask_network=str(tmp_path))
    boxes = client.listen(Detection3DArray, "detections_3d")
    camera.show_until(lambda: boxes)
    assert robot.detector._live.problems() == []
    clouds = client.listen(PointCloud2, "object_points")
    camera.show_until(lambda: clouds and robot.detector._live.problems())
    diagnosis("detector", "no masks: cannot read the network")
    assert clouds[-1].width > 1000


@pytest.mark.parametrize(
    ("label", "name"),
    [("Café mug!", "Cafe_mug_7"), ("茶碗", "object_7"), ("../3 way", "object_3_way_7")],
)
def test_any_label_gives_a_valid_frame(label, name):
    assert (frame_name("/", label, 7), frame_name("/a/b", label, 7)) == (name, f"a/b/{name}")


def test_the_rviz_configuration_shows_topics_that_exist(start, client):
    start(LearnerNode, DetectorNode)
    displays = yaml.safe_load((ROOT / "config/fewshot.rviz").read_text())["Visualization Manager"]
    for display in (each for each in displays["Displays"] if "Topic" in each):
        (publisher,) = until(
            lambda d=display: client.get_publishers_info_by_topic(d["Topic"]["Value"])
        )
        assert publisher.topic_type.split("/")[-1] == display["Class"].split("/")[-1]
