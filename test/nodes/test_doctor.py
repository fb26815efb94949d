"""`fewshot doctor`, on cameras that publish over DDS."""

import numpy as np
import pytest
from geometry_msgs.msg import TransformStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from benchmarks.common import repeating
from fewshot_detection_ros.cli import main
from fewshot_detection_ros.core.settings import NetworkSettings
from fewshot_detection_ros.doctor import install
from fewshot_detection_ros.doctor.camera import camera
from fewshot_detection_ros.nodes import survey
from fewshot_detection_ros.nodes.conversions import image_message
from fewshot_detection_ros.nodes.managed import LATCHED
from fewshot_detection_ros.sources.bags import BagTopics


def scene(header, depth_frame=None, depth_lag_s=0):
    def info(header):
        return CameraInfo(
            header=header, width=64, height=48, k=np.array([60.0, 0, 32, 0, 60, 24, 0, 0, 1])
        )

    picture = image_message(header, np.zeros((48, 64, 3), np.uint8))
    topics = {"cam/color/image_raw": picture, "cam/color/camera_info": info(header)}
    if depth_frame:
        own = Header(frame_id=depth_frame)
        own.stamp.sec, own.stamp.nanosec = header.stamp.sec - depth_lag_s, header.stamp.nanosec
        data = np.full((48, 64), 900, "<u2").tobytes()
        depth = Image(header=own, width=64, height=48, step=128, encoding="16UC1", data=data)
        topics |= {"cam/depth/image_raw": depth, "cam/depth/camera_info": info(own)}
        topics["cam/infra1/image_raw"] = image_message(own, np.zeros((48, 64, 3), np.uint8))
    return topics


def filming(client, qos=10, **options):
    kinds = {topic: type(each) for topic, each in scene(client.header(), **options).items()}
    publishers = {topic: client.create_publisher(kind, topic, qos) for topic, kind in kinds.items()}

    def film(_):
        for topic, message in scene(client.header(), **options).items():
            publishers[topic].publish(message)

    return repeating(film, 0.05)


@pytest.fixture
def findings(context, monkeypatch):
    """Of a survey in the camera's own participant, which has nothing to discover."""
    monkeypatch.setattr(survey, "DISCOVERY_S", 0.2)
    node, executor = Node("doctor", context=context), SingleThreadedExecutor(context=context)
    executor.add_node(node)
    yield lambda: {f.subject: f for f in camera(survey.Survey(node, executor), BagTopics(), 1)}
    executor.shutdown()
    node.destroy_node()


def test_a_depth_camera_gets_its_launch_line(client, findings, namespace):
    with filming(client, depth_frame="camera"):
        found = findings()
    assert found["alignment"].text == "depth is aligned, and covers 100% of the picture"
    assert found["launch"].text.replace(namespace, "") == (
        "ros2 launch fewshot_detection_ros fewshot.launch.xml image:=/cam/color/image_raw"
        " depth:=/cam/depth/image_raw camera_info:=/cam/color/camera_info"
        " depth_camera_info:=/cam/depth/camera_info source:=depth"
    )


def test_a_best_effort_webcam(client, findings):
    with filming(client, qos_profile_sensor_data):
        found = findings()
    assert "64x48 at" in found["image"].text
    assert "best effort" in found["image"].text
    assert found["launch"].text.endswith("image_raw source:=colour")


def test_depth_from_another_sensor_needs_tf(client, findings):
    with filming(client, depth_frame="sensor"):
        assert "is not aligned" in findings()["camera"].text
        link = TransformStamped(header=client.header(), child_frame_id="sensor")
        links = client.advertise(TFMessage, "/tf_static", LATCHED, listeners=0)
        links.publish(TFMessage(transforms=[link]))
        assert "registered through TF" in findings()["alignment"].text


def test_stamps_that_never_pair_are_a_fault(client, findings):
    with filming(client, depth_frame="camera", depth_lag_s=100):
        assert findings()["stamps"].level == "fault"


def test_a_topic_on_which_nothing_arrives(client, findings, monkeypatch):
    monkeypatch.setattr(survey, "FIRST_MESSAGE_S", 0.2)
    client.advertise(Image, "image", listeners=0)
    assert "no pictures arrive" in findings()["camera"].text


def test_the_command_checks_the_install_and_fails_on_a_fault(
    networks, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(survey, "DISCOVERY_S", 0)
    assert main(["doctor", "--memory", str(tmp_path)]) == 0
    lines = {" ".join(line.split()[:2]) for line in capsys.readouterr().out.splitlines()}
    assert {"ok libraries", "ok device", "ok networks", "ok memory", "ok ROS"} <= lines
    (tmp_path / "memory.sqlite3").write_text("ruined " * 99)
    assert main(["doctor", "--memory", str(tmp_path)]) == 1


def test_networks_that_are_not_here_are_not_fetched(tmp_path):
    settings = NetworkSettings(region_network="nobody/nothing", detail_network=str(tmp_path))
    assert [finding.level for finding in install.networks(settings)] == ["warning", "fault"]
