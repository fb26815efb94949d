"""The `handheld` recording as a live camera, for lessons through the nodes and at frame rate."""

import itertools
import time
from array import array
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import numpy as np
from fewshot_detection_ros.srv import Teach
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from benchmarks.common import DATA
from benchmarks.rig import Client, command_line, ros_context, started
from fewshot_detection_ros.core.boxes import iou
from fewshot_detection_ros.demo.processes import keep_dds_on_loopback
from fewshot_detection_ros.nodes.conversions import image_message
from fewshot_detection_ros.sources import messages
from fewshot_detection_ros.sources.datasets import read_dataset

RATE_HZ = 30
WALL_MM, OBJECT_MM = 3000, 600


class HandheldCamera:
    def __init__(self, client, data):
        self.lesson_frames = list(read_dataset(data / "handheld/teach.json"))
        self.test_frames = list(read_dataset(data / "handheld/test.json"))
        self.client = client
        self._images = client.advertise(Image, "image", listeners=2)
        self._depths = client.advertise(Image, "depth", listeners=2)

    def teach(self, label):
        """A default lesson. The recording has no depth, so it is staged from the labelled boxes."""
        answer = self.client.ask(Teach, "teach", label=label)
        self.show_until(answer.done)
        if not answer.result().success:
            raise RuntimeError(answer.result().message)
        self.client.wait_for_model(answer.result().model_version)
        return answer.result()

    def show_until(self, done):
        for frame in paced(to_and_fro(self.lesson_frames), RATE_HZ / 6):
            if done():
                return
            self.publish(frame, with_depth=True)

    def publish(self, frame, with_depth=False):
        """Gives the stamp, which is the time of sending."""
        image = image_message(self.client.header(), frame.image_rgb)
        image.header = self.client.header()
        self._images.publish(image)
        if with_depth:
            depth_mm = np.full((image.height, image.width), WALL_MM, "<u2")
            x1, y1, x2, y2 = frame.objects.boxes_xyxy[0].astype(int)
            depth_mm[y1:y2, x1:x2] = OBJECT_MM
            image.encoding, image.step = "16UC1", 2 * image.width
            image.data = array("B", depth_mm.tobytes())
            self._depths.publish(image)
        return messages.stamp_ns(image.header)

    def answers(self):
        """A growing list of (stamp in ns, delay in seconds, detections)."""

        def keep(message):
            stamp_ns = messages.stamp_ns(message.header)
            return stamp_ns, (time.time_ns() - stamp_ns) / 1e9, messages.detections(message)

        return self.client.listen(Detection2DArray, "detections", keep=keep)


@contextmanager
def live_pipeline():
    """A `pipeline` process with default settings and an empty memory, and a camera before it."""
    keep_dds_on_loopback()
    with (
        TemporaryDirectory() as memory,
        started(command_line("pipeline", "/benchmark", memory=memory)) as process,
        ros_context() as context,
        Client(context, "/benchmark") as client,
    ):
        yield process, HandheldCamera(client, DATA)


def on_the_object(frame, found):
    """Whether the best detection is the labelled box, at IoU 0.5."""
    if not len(found):
        return False
    return iou(found.boxes_xyxy[[found.scores.argmax()]], frame.objects.boxes_xyxy).max() >= 0.5


def to_and_fro(frames):
    return itertools.cycle(frames + frames[-2:0:-1])


def paced(frames, rate_hz=RATE_HZ):
    began = time.monotonic()
    for number, frame in enumerate(frames):
        time.sleep(max(0.0, began + number / rate_hz - time.monotonic()))
        yield frame
