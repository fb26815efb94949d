import itertools
from array import array

import cv2
import numpy as np
import pytest
from fewshot_detection_ros.msg import LearnerStatus
from fewshot_detection_ros.srv import Teach
from geometry_msgs.msg import TransformStamped
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from stereo_msgs.msg import DisparityImage
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray

from benchmarks.common import until
from fewshot_detection_ros.core.boxes import iou
from fewshot_detection_ros.nodes.conversions import image_message
from fewshot_detection_ros.nodes.learner import LearnerNode
from fewshot_detection_ros.nodes.managed import LATCHED
from fewshot_detection_ros.nodes.stereo_box import StereoBoxNode
from fewshot_detection_ros.sources import messages

WIDTH, HEIGHT, FOCAL, BASELINE_M = 320, 240, 300.0, 0.06
BOX = np.array([[140, 80, 210, 160]])
NEAR, FAR = 24, 6  # disparities: an object at 0.75 m before a wall at 3 m


def disparity(shown=True):
    pixels = np.full((HEIGHT, WIDTH), FAR, np.float32)
    pixels[80:160, 140:210] = NEAR if shown else FAR
    return pixels


def floats(header, values):
    data = array("B", values.astype("<f4").tobytes())
    return Image(
        header=header, width=WIDTH, height=HEIGHT, step=4 * WIDTH, encoding="32FC1", data=data
    )


def info(baseline_m=0.0):
    p = [FOCAL, 0, WIDTH / 2, -FOCAL * baseline_m, 0, FOCAL, HEIGHT / 2, 0, 0, 0, 1, 0]
    return CameraInfo(
        width=WIDTH, height=HEIGHT, p=np.array(p), k=np.reshape(p, (3, 4))[:, :3].ravel()
    )


def from_depth(header, shown=True):
    return {"depth": floats(header, FOCAL * BASELINE_M / disparity(shown))}


def from_compressed_depth(header):
    png = cv2.imencode(".png", (1000 * FOCAL * BASELINE_M / disparity()).astype(np.uint16))[1]
    data, form = bytes(12) + png.tobytes(), "16UC1; compressedDepth"
    return {"depth/compressedDepth": CompressedImage(header=header, format=form, data=data)}


def from_disparity(header):
    image = floats(header, disparity())
    fields = {"f": FOCAL, "t": BASELINE_M, "max_disparity": 64.0}
    return {"disparity": DisparityImage(header=header, image=image, **fields)}


def from_pair(header):
    wall, thing = np.random.default_rng(0).integers(0, 256, (2, HEIGHT, WIDTH, 3), np.uint8)
    left, right = wall.copy(), np.roll(wall, -FAR, axis=1)
    left[80:160, 140:210] = right[80:160, 140 - NEAR : 210 - NEAR] = thing[:80, :70]
    return {
        "camera_info": info(),
        "right/camera_info": info(BASELINE_M),
        "image": image_message(header, left),
        "right/image": image_message(header, right),
    }


def keep_sending(client, scene, done):
    kinds = {topic: type(message) for topic, message in scene(client.header()).items()}
    publishers = {topic: client.create_publisher(kind, topic, 10) for topic, kind in kinds.items()}
    headers = []

    def send():
        headers.append(client.header())
        for topic, message in scene(headers[-1]).items():
            publishers[topic].publish(message)
        return done()

    until(send)
    return headers


@pytest.mark.parametrize(
    ("parameters", "scene"),
    [
        ({}, from_depth),
        ({"depth_transport": "compressedDepth"}, from_compressed_depth),
        ({"source": "disparity"}, from_disparity),
        ({"source": "stereo"}, from_pair),
    ],
)
def test_the_shown_object_is_boxed(start, client, parameters, scene):
    start(StereoBoxNode, **parameters)
    boxes = client.listen(Detection2DArray, "teacher_box")
    headers = keep_sending(client, scene, lambda: boxes)
    assert boxes[0].header in headers
    assert messages.is_depth_guess(boxes[0])
    assert iou(messages.detections(boxes[0]).boxes_xyxy, BOX)[0, 0] > 0.75


@pytest.mark.parametrize("topic", ["camera_info", "image"])
def test_the_box_is_in_the_image_s_pixels_when_depth_is_smaller(start, client, topic):
    def scene(header):
        if topic == "image":
            large = image_message(header, np.zeros((2 * HEIGHT, 2 * WIDTH, 3), np.uint8))
        else:
            large = CameraInfo(width=2 * WIDTH, height=2 * HEIGHT, k=2 * info().k)
        return {topic: large} | from_depth(header)

    start(StereoBoxNode)
    boxes = client.listen(Detection2DArray, "teacher_box")
    keep_sending(client, scene, lambda: len(boxes) > 20)
    assert iou(messages.detections(boxes[-1]).boxes_xyxy, 2 * BOX)[0, 0] > 0.75


def test_no_box_when_nothing_is_shown(start, client):
    start(StereoBoxNode)
    boxes = client.listen(Detection2DArray, "teacher_box")
    keep_sending(client, lambda header: from_depth(header, shown=False), lambda: boxes)
    assert boxes[0].detections == []


@pytest.mark.parametrize("has_depth", [False, True])
def test_it_works_for_a_learner_only_in_a_lesson_without_depth(start, client, namespace, has_depth):
    def scene(header):
        return from_depth(header) | {"image": from_pair(header)["image"]}

    def send(count):
        before = stereo_box.counts()[f"{namespace}/depth"]
        keep_sending(
            client, scene, lambda: stereo_box.counts()[f"{namespace}/depth"] > before + count
        )

    (stereo_box,) = start(StereoBoxNode)
    start(LearnerNode, remap=[] if has_depth else ["depth:=elsewhere"])
    statuses = client.listen(LearnerStatus, "learner_status", LATCHED)
    send(10)
    assert stereo_box._worker.finished == 0
    client.ask(Teach, "teach", label="mug")
    keep_sending(client, scene, lambda: statuses and statuses[-1].collected)
    send(10)
    assert (stereo_box._worker.finished == 0) == has_depth


def unaligned(header):
    """The depth sensor stands `BASELINE_M` to the right of the camera."""
    own = Header(stamp=header.stamp, frame_id="sensor")
    depth_m = FOCAL * BASELINE_M / np.roll(disparity(), -NEAR, axis=1)
    colour_info, depth_info = info(), info()
    colour_info.header, depth_info.header = header, own
    return {
        "camera_info": colour_info,
        "d/camera_info": depth_info,
        "d/image": floats(own, depth_m),
    }


def test_unaligned_depth_is_refused_until_tf_can_register_it(start, client, diagnosis):
    start(StereoBoxNode, remap=["depth:=d/image"])
    infos = client.advertise(CameraInfo, "camera_info")
    infos.publish(unaligned(client.header())["camera_info"])
    diagnosis("stereo_box", "")
    boxes = client.listen(Detection2DArray, "teacher_box")
    counter = itertools.count()
    keep_sending(client, unaligned, lambda: next(counter) > 100)
    diagnosis("stereo_box", "is not aligned with the image (frame 'camera')")
    assert boxes == []

    link = TransformStamped(header=client.header(), child_frame_id="sensor")
    link.transform.translation.x = BASELINE_M
    client.advertise(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=[link]))
    keep_sending(client, unaligned, lambda: boxes)
    assert boxes[0].header.frame_id == "camera"
    assert iou(messages.detections(boxes[0]).boxes_xyxy, BOX)[0, 0] > 0.85
