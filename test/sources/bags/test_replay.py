"""The replay node over real DDS; here, beside the recordings that it plays."""

import signal
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest

pytest.importorskip("rclpy")

from rclpy.parameter import Parameter
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image
from vision_msgs.msg import Detection2DArray

from benchmarks.common import until
from benchmarks.rig import Client, command_line, ros_context, started
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.nodes.learner import LearnerNode
from fewshot_detection_ros.nodes.running import spinning
from fewshot_detection_ros.service.files import apply_all, lessons_in
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.sources import encodings, messages
from fewshot_detection_ros.sources.bags import BagTopics


@pytest.fixture(scope="module")
def context():
    with ros_context() as made:
        yield made


@pytest.fixture
def client(context):
    with Client(context, "/") as made:
        yield made


@pytest.mark.parametrize("form", ["mcap", "ros1"])
def test_publishes_the_bag_and_its_clock(recording, form, client):
    path = recording.images(range(4)).boxes(range(4)).info().save(form)
    images = client.listen(Image, "/camera/image", wait=False)
    infos = client.listen(CameraInfo, "/camera/camera_info", wait=False)
    boxes = client.listen(Detection2DArray, "/teacher_box", wait=False, keep=messages.detections)
    ticks = client.listen(
        Clock, "/clock", wait=False, keep=lambda m: m.clock.sec * 10**9 + m.clock.nanosec
    )
    subprocess.run(command_line("replay", "/", bag=path, wait=60), check=True, timeout=120)
    until(lambda: len(images) == len(boxes) == 4 and infos and recording.stamp_ns(3.3) in ticks, 10)
    assert [messages.stamp_ns(m.header) for m in images] == list(map(recording.stamp_ns, range(4)))
    assert np.array_equal(encodings.image_rgb(images[2]), recording.picture(2))
    assert boxes[2].boxes_xyxy.tolist() == [recording.box(2)]
    assert messages.camera(infos[0]).fx == 150
    assert ticks == sorted(ticks)
    assert ticks[0] == recording.stamp_ns(-1)


def test_the_command_loops_until_ctrl_c(recording, client):
    path = recording.images(range(2)).save("sqlite3")
    stamps = client.listen(
        Image, "/camera/image", wait=False, keep=lambda m: messages.stamp_ns(m.header)
    )
    command = [f"{sys.prefix}/bin/fewshot", "replay", path, "--loop", "--rate", "2", "--wait", "60"]
    with started(command, stderr=subprocess.PIPE, text=True) as process:
        until(lambda: len(stamps) >= 4)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 0
    assert stamps[:4] == [recording.stamp_ns(0), recording.stamp_ns(1)] * 2


def test_a_missing_bag_names_the_cause(tmp_path):
    command = command_line("replay", "/", bag=tmp_path / "gone")
    ran = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert ran.returncode == 1
    assert ran.stderr.splitlines()[-1] == f"Error: {tmp_path}/gone: there is no such bag"


def test_a_bag_teaches_the_frames_that_it_teaches_live(
    recording, context, tiny_settings, tiny_networks, tmp_path
):
    recording.say(0, "this is a mug").say(30, "that is not the MUG")
    recording.say(51, "none of these are mine")
    shown = [*range(5, 25), *range(35, 45), *range(56, 78)]  # a pause round each command
    path = recording.images(shown, "/image").boxes(shown).save()

    live = Memory(tmp_path / "live")
    given = {"memory": str(live.folder), **asdict(tiny_settings)}
    overrides = [Parameter(name, value=value) for name, value in given.items()]
    with spinning([LearnerNode(context=context, parameter_overrides=overrides)]):
        subprocess.run(command_line("replay", "/", bag=path, wait=60), check=True, timeout=120)
        until(lambda: live.history().version == 3, 60)

    learner = Learner(Memory(tmp_path / "offline"), tiny_networks)
    list(apply_all(lessons_in(str(path), BagTopics()), learner))

    def record(memory):
        return [(each.kind, each.frames) for each in memory.history().lessons]

    assert live.objects() == {"mug": 4}
    assert record(live) == record(learner.memory)
