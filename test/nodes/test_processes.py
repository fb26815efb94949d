"""The installed executables, as separate processes."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from fewshot_detection_ros.msg import LearnerStatus, Model
from fewshot_detection_ros.srv import Teach
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from benchmarks.common import until
from benchmarks.handheld_camera import HandheldCamera, on_the_object
from benchmarks.rig import command_line, started
from fewshot_detection_ros import ObjectDetector
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.nodes.learner import LearnerNode
from fewshot_detection_ros.nodes.managed import LATCHED
from fewshot_detection_ros.sources.frames import Frame

EXAMPLE = Path(__file__).parents[2] / "examples" / "teach_client.py"
PIPED = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


def test_the_real_networks_learn_a_can_through_three_processes(data, client, namespace, tmp_path):
    with ExitStack() as stack:
        for executable in ("learner", "detector", "stereo_box"):
            stack.enter_context(started(command_line(executable, namespace, memory=tmp_path)))
        camera = HandheldCamera(client, data)
        camera.teach("can")
        answers = camera.answers()

        def detect(frame):
            stamp_ns = camera.publish(frame)
            until(lambda: answers and answers[-1][0] == stamp_ns)
            return answers[-1][2]

        hits = [on_the_object(frame, detect(frame)) for frame in camera.test_frames[::10]]
        assert sum(hits) >= 0.8 * len(hits)

        twins = camera.test_frames[0].image_rgb.copy()
        twins[:, 360:560] = twins[:, 160:360]
        assert list(detect(Frame(twins)).labels) == ["can", "can"]


def test_the_example_and_then_ctrl_c_in_mid_lesson(
    client, stage, namespace, network_parameters, tmp_path
):
    command = command_line(
        "pipeline", namespace, memory=tmp_path, threshold=0, **network_parameters
    )
    example = [sys.executable, EXAMPLE, "mug", "--ros-args", "-r", f"__ns:={namespace}"]
    with started(command, **PIPED) as pipeline:
        statuses = client.listen(LearnerStatus, "learner_status", LATCHED)
        with stage.showing():
            with started(example, **PIPED) as teacher:
                assert any(line.startswith("mug (") for line in teacher.stdout)
                teacher.send_signal(signal.SIGINT)
                assert "Traceback" not in teacher.communicate(timeout=30)[0]
            answer = client.ask(Teach, "teach", label="can", frames=5000)
            until(lambda: statuses[-1].label == "can" and statuses[-1].collected > 2)
            pipeline.send_signal(signal.SIGINT)
            log = pipeline.communicate(timeout=60)[0]
    assert pipeline.returncode == 0
    assert "Traceback" not in log
    assert "nothing was stored" in client.answer(answer).message
    assert list(Memory(tmp_path).objects()) == ["mug"]


@pytest.mark.parametrize(
    ("executable", "name", "value"),
    [
        ("detector", "threshold", 1.5),
        ("detector", "more_cameras", "a/b"),
        ("learner", "head", "yolo"),
        ("stereo_box", "source", 3),
    ],
)
def test_a_bad_parameter_ends_a_node_with_one_line(executable, name, value):
    ended = subprocess.run(command_line(executable, "/", **{name: value}), timeout=60, **PIPED)
    assert ended.returncode == 1
    (line,) = [each for each in ended.stdout.splitlines() if "_PROFILES_FILE" not in each]
    assert name in line


def test_a_second_camera_shares_the_process_and_the_model(
    stranger, stage, namespace, network_parameters, tmp_path
):
    def answers_to(camera, topic):
        answers = stranger.listen(Detection2DArray, topic)
        images, image = stranger.advertise(Image, camera), stage.image()
        image.header.frame_id = camera
        until(lambda: images.publish(image) or any(each.detections for each in answers))
        return answers

    ObjectDetector(tmp_path, **network_parameters).teach(stage.picture(), "mug", stage.BOX)
    given = {"memory": tmp_path, "threshold": 0, "more_cameras": "rear", **network_parameters}
    rules = ["-r", "image:=front", "-r", f"{namespace}/rear/image:={namespace}/back"]
    with started([*command_line("pipeline", namespace, **given), *rules]):
        front, back = answers_to("front", "detections"), answers_to("back", "rear/detections")
    assert {each.header.frame_id for each in front} == {"front"}
    assert {each.header.frame_id for each in back} == {"back"}


def test_a_damaged_memory_stops_the_learner_and_is_left_alone(start, tmp_path, capfd):
    damaged = Memory(tmp_path).path
    damaged.write_bytes(b"not a database" * 100)
    with pytest.raises(SystemExit):
        start(LearnerNode, memory=str(tmp_path))
    assert str(damaged) in capfd.readouterr().err
    assert damaged.read_bytes() == b"not a database" * 100


def test_a_large_model_reaches_a_late_subscriber(client, namespace):
    publish = f"""
import array, rclpy
from fewshot_detection_ros.msg import Model
from fewshot_detection_ros.nodes.managed import LATCHED
rclpy.init()
node = rclpy.create_node("learner", namespace="{namespace}")
model = Model(data=array.array("B", b"ab" * 25_000_000))
node.create_publisher(Model, "model", LATCHED).publish(model)
print(flush=True)
rclpy.spin(node)
"""
    with started([sys.executable, "-c", publish], **PIPED) as learner:
        learner.stdout.readline()
        models = client.listen(Model, "model", LATCHED)
        assert until(lambda: models)[0].data.tobytes() == b"ab" * 25_000_000


@pytest.fixture
def two_hosts():
    """Command prefixes for two network namespaces joined to each other and nothing else."""
    if not shutil.which("ip"):
        pytest.skip("network namespaces need iproute2")
    hosts = [f"fewshot-{os.getpid()}-{side}" for side in "ab"]
    with ExitStack() as stack:

        def ip(line):
            done = subprocess.run(["ip", *line.split()], **PIPED)
            if done.returncode:
                pytest.skip(f"network namespaces cannot be made here: {done.stdout.strip()}")

        for host in hosts:
            ip(f"netns add {host}")
            stack.callback(ip, f"netns delete {host}")
        ip(f"-n {hosts[0]} link add wire type veth peer name wire netns {hosts[1]}")
        for number, host in enumerate(hosts, 1):
            ip(f"-n {host} address add 192.0.2.{number}/24 dev wire")
            ip(f"-n {host} link set wire up")
            ip(f"-n {host} link set lo up")
        # A robot's ordinary discovery, less the shared memory that would bypass the wire.
        dds = (
            "env -u FASTDDS_DEFAULT_PROFILES_FILE -u FASTRTPS_DEFAULT_PROFILES_FILE "
            "ROS_AUTOMATIC_DISCOVERY_RANGE=SUBNET FASTDDS_BUILTIN_TRANSPORTS=UDPv4"
        )
        yield [["ip", "netns", "exec", host, *dds.split()] for host in hosts]


def test_a_late_detector_on_another_host(two_hosts, start, stage, network_parameters, tmp_path):
    start(LearnerNode)
    stage.teach("mug")
    start.stop()
    ask = """
import numpy, rclpy
from benchmarks.common import until
from benchmarks.rig import Client, ros_context
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray
from fewshot_detection_ros.nodes.conversions import image_message
with ros_context() as context, Client(context, "/") as client:
    client.wait_for_model(1)
    heard, images = client.listen(Detection2DArray, "detections"), client.advertise(Image, "image")
    images.publish(image_message(client.header(), numpy.full((480, 640, 3), 120, numpy.uint8)))
    print(until(lambda: heard, 30)[0].detections[0].results[0].hypothesis.class_id)
"""
    here, there = two_hosts
    learner = command_line("learner", "/", memory=tmp_path / "memory", **network_parameters)
    detector = command_line("detector", "/", threshold=0, **network_parameters)
    with started(here + learner, **PIPED) as first:
        assert any("ready" in line for line in first.stdout)
        with started(there + detector):
            asked = subprocess.run([*here, sys.executable, "-c", ask], timeout=150, **PIPED)
    assert asked.stdout.split() == ["mug"]
