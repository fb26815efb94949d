"""Real nodes over real DDS. Most run inside the test's process, which saves importing torch."""

import itertools
from contextlib import ExitStack
from dataclasses import asdict, replace

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from fewshot_detection_ros.srv import Teach
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from benchmarks.common import repeating, until
from benchmarks.rig import Client, node_of, ros_context
from fewshot_detection_ros.core.boxes import Detections, iou
from fewshot_detection_ros.core.settings import NetworkSettings
from fewshot_detection_ros.demo import photographs
from fewshot_detection_ros.demo.staging import Pose, paste
from fewshot_detection_ros.nodes.conversions import box_message, detections_message, image_message
from fewshot_detection_ros.nodes.running import spinning
from fewshot_detection_ros.perception.shared import shared_networks
from fewshot_detection_ros.sources import messages

_numbers = itertools.count()


@pytest.fixture(scope="package")
def context():
    with ros_context() as made:
        yield made


@pytest.fixture
def namespace():
    return f"/robot_{next(_numbers)}"


@pytest.fixture
def client(context, namespace):
    """In the nodes' own DDS participant. Between two, with hundreds of endpoints coming and going,
    discovery stalls for seconds or for good. test_processes.py crosses participants.
    """
    with Client(context, namespace) as made:
        yield made


@pytest.fixture
def stranger(namespace):
    """A client in a participant of its own, where a topic may have another type."""
    with ros_context() as own, Client(own, namespace) as made:
        yield made


@pytest.fixture(scope="package")
def network_parameters(tiny_settings):
    kept_loaded = shared_networks(tiny_settings)
    yield asdict(tiny_settings)
    del kept_loaded


@pytest.fixture
def real(networks):
    """The parameters that give a node the real networks, for a test of what it finds."""
    return asdict(NetworkSettings())


@pytest.fixture
def start(context, namespace, network_parameters, tmp_path):
    """Starts nodes with tiny, random networks and a new memory. `start.stop()` ends them all."""
    with ExitStack() as stack:

        def start(*kinds, namespace=namespace, remap=(), **parameters):
            given = {"memory": str(tmp_path / "memory"), **network_parameters}
            nodes = [node_of(kind, context, namespace, given | parameters, remap) for kind in kinds]
            stack.enter_context(spinning(nodes))
            return nodes

        start.stop = stack.close
        yield start


class Stage:
    """One of the demo's props before a wall, as seen by a camera and boxed by a teacher."""

    BOX = np.array([60.0, 40.0, 120.0, 100.0])
    PROPS = (*photographs.taught_props()[::2], *photographs.untaught_props()[::-1])

    def __init__(self, client):
        self.client = client

    def picture(self, seed=0, shift=0):
        """Seeds 0 to 3 are a cup, a patch, a coin and a postcard."""
        prop = self.PROPS[seed % len(self.PROPS)]
        square = replace(prop, image_rgba=cv2.resize(prop.image_rgba, (120, 120)), length_px=60)
        image_rgb = np.full((144, 192, 3), 120, np.uint8)
        paste(image_rgb, square, Pose(90 + shift, 70, zoom=1, roll=0, yaw=0, light=1))
        return image_rgb

    def assert_shows(self, message, label, shift=0, overlap=0.75):
        """That the `Detection2DArray` has that object where it is, and nothing else."""
        found = messages.detections(message)
        assert list(found.labels) == [label]
        assert iou(found.boxes_xyxy, np.add([self.BOX], [shift, 0, shift, 0])) > overlap

    def image(self, seed=0, shift=0):
        return image_message(self.client.header(), self.picture(seed, shift))

    def request(self, label, seed=0):
        return {"label": label, "images": [self.image(seed)], "boxes": [box_message(self.BOX)]}

    def teach(self, label, seed=0):
        answer = self.client.call(Teach, "teach", **self.request(label, seed))
        assert answer.success, answer.message
        return answer

    def showing(self, boxes=True, box_offset_s=0):
        """Streams frames whose stamps run ten times too fast, so that lessons are short."""
        images = self.client.advertise(Image, "image")
        teacher = boxes and self.client.advertise(Detection2DArray, "teacher_box")

        def show(number):
            shift = abs(number % 40 - 20)
            image = self.image(shift=shift)
            image.header.stamp.sec, image.header.stamp.nanosec = divmod(number * 3 * 10**8, 10**9)
            images.publish(image)
            if teacher:
                image.header.stamp.sec += box_offset_s
                box = Detections.of(np.add(self.BOX, [shift, 0, shift, 0]), [""])
                teacher.publish(detections_message(image.header, box))

        return repeating(show, 0.03)


@pytest.fixture
def stage(client):
    return Stage(client)


@pytest.fixture
def diagnosis(client):
    """`diagnosis(node, words)` waits for a status that holds the words, and gives its values."""
    heard = client.listen(DiagnosticArray, "/diagnostics", wait=False, keep=lambda m: m.status[0])

    def diagnosis(node, words):
        name = f"{client.get_namespace()}/{node}"
        found = until(lambda: [s for s in heard if s.name == name and words in s.message], 30)
        return {"message": found[-1].message, **{v.key: v.value for v in found[-1].values}}

    return diagnosis
