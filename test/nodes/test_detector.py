import math
import threading
from array import array

import cv2
import numpy as np
import pytest
import torch
from fewshot_detection_ros.msg import Model
from fewshot_detection_ros.srv import Correct, Detect, Forget, Teach
from geometry_msgs.msg import Quaternion, Transform, TransformStamped, Vector3
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray, LabelInfo
from visualization_msgs.msg import Marker, MarkerArray

from benchmarks.common import until
from benchmarks.rig import Client
from fewshot_detection_ros import ObjectDetector
from fewshot_detection_ros.core.boxes import iou
from fewshot_detection_ros.core.drawing import colour_of
from fewshot_detection_ros.memory import model
from fewshot_detection_ros.nodes.conversions import box_message, image_message
from fewshot_detection_ros.nodes.detector import DetectorNode
from fewshot_detection_ros.nodes.learner import LearnerNode
from fewshot_detection_ros.nodes.managed import LATCHED
from fewshot_detection_ros.nodes.stereo_box import StereoBoxNode
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.sources import encodings, messages


@pytest.fixture
def taught(start, real, client, stage):
    """Starts a learner that knows a mug, and after it a detector, on the real networks."""

    def taught(**parameters):
        start(LearnerNode, remap=["image:=unused"], **real)
        version = stage.teach("mug").model_version
        (detector,) = start(DetectorNode, **real, **parameters)
        client.wait_for_model(version)
        return detector

    return taught


def asker(client, kind=Image, topic="image", qos=10):
    """A function from one published image to the detections that answer it."""
    heard = client.listen(Detection2DArray, "detections")
    images = client.advertise(kind, topic, qos)

    def ask(image):
        before = len(heard)
        images.publish(image)
        return until(lambda: [each for each in heard[before:] if each.header == image.header])[0]

    return ask


def boxes(message):
    return messages.detections(message).boxes_xyxy


def set_parameter(client, name, value):
    change = Parameter(name, value=value).to_parameter_msg()
    return client.call(SetParameters, "detector/set_parameters", parameters=[change]).results[0]


def test_with_nothing_taught_it_says_so_and_publishes_empty_arrays(start, client, stage, diagnosis):
    start(LearnerNode, DetectorNode)
    client.wait_for_model(0)
    assert asker(client)(stage.image()).detections == []
    assert "nothing has been taught" in client.call(Detect, "detect", image=stage.image()).message
    diagnosis("detector", "nothing has been taught")


@pytest.mark.parametrize("qos", [10, qos_profile_sensor_data], ids=["reliable", "best effort"])
def test_a_single_image_gets_its_real_detections(taught, client, stage, qos):
    taught()
    ask = asker(client, qos=qos)
    for step, stamp_s in enumerate([500, 0, 501, 3]):  # zero, and jumping back
        image = stage.image(shift=10 * step)
        image.header.stamp.sec, image.header.stamp.nanosec = stamp_s, 0
        found = ask(image)
        stage.assert_shows(found, "mug", shift=10 * step)
        assert all(each.id and each.header == image.header for each in found.detections)
        served = client.call(Detect, "detect", image=image).detections
        np.testing.assert_allclose(boxes(found), boxes(served))
    assert ask(stage.image(seed=1)).detections == []


@pytest.mark.parametrize(
    "options", [{"image_transport": "compressed"}, {"remap": ["image:=image/compressed"]}]
)
def test_compressed_images(taught, client, stage, options):
    taught(**options)
    png = cv2.imencode(".png", stage.picture()[..., ::-1])[1].tobytes()
    image = CompressedImage(header=client.header(), format="png", data=png)
    found = asker(client, CompressedImage, "image/compressed")(image)
    stage.assert_shows(found, "mug")


def test_new_models_and_thresholds_apply_at_once(taught, client, stage, diagnosis):
    taught()
    ask, infos = asker(client), client.listen(LabelInfo, "label_info", LATCHED)
    client.wait_for_model(stage.teach("can", seed=1).model_version)
    stage.assert_shows(ask(stage.image(seed=1, shift=20)), "can", shift=20)
    stage.assert_shows(ask(stage.image()), "mug")
    client.call(Forget, "forget", label="mug")
    until(lambda: infos and [each.class_name for each in infos[-1].class_map] == ["can"])
    assert ask(stage.image()).detections == []
    stage.assert_shows(ask(stage.image(seed=1)), "can")

    assert set_parameter(client, "threshold", 1).successful
    assert ask(stage.image(seed=1)).detections == []
    until(lambda: infos[-1].threshold == 1)
    assert set_parameter(client, "object_thresholds", "can=0.5, mug=0.1").successful
    stage.assert_shows(ask(stage.image(seed=1)), "can")
    diagnosis("detector", "'mug', which is not taught")
    for name, value in [
        ("threshold", 1.5),
        ("threshold", 2),
        ("threshold", "x"),
        ("object_thresholds", "can=50"),
        ("device", "cpu"),
    ]:
        assert not set_parameter(client, name, value).successful


def test_doubtful_sightings_are_kept_for_review(taught, client, stage, tmp_path):
    taught(keep_doubtful=2)
    ask, teacher = asker(client), ObjectDetector(tmp_path / "memory")
    for blur in (2, 3, 4, 6):
        ask(image_message(client.header(), cv2.GaussianBlur(stage.picture(), (0, 0), blur)))
    doubtful, *others = teacher.sightings()
    assert (doubtful.label, len(others) < 2) == ("mug", True)

    image = image_message(client.header(), teacher.picture_of(doubtful))
    client.wait_for_model(teacher.answer(doubtful, right=True).model_version)
    assert messages.detections(ask(image)).scores[0] > doubtful.score


def test_malformed_messages_are_refused_and_the_model_stays(taught, client, stage, diagnosis):
    taught()
    ask = asker(client)
    client.advertise(Model, "model", LATCHED).publish(Model(version=9, data=b"not a model"))
    diagnosis("detector", "/model:")
    client.advertise(Image, "image").publish(Image(width=9, height=9, step=27, encoding="rgb8"))
    values = diagnosis("detector", "/image:")
    assert values["model version"] == "1"
    assert not client.call(Detect, "detect", image=Image()).success
    assert not client.call(Detect, "detect", image=stage.image(), threshold=math.nan).success
    stage.assert_shows(ask(stage.image()), "mug")


@pytest.mark.parametrize("named", [True, False], ids=["not the mug", "none of these"])
def test_a_correction_silences_that_view_until_it_is_undone(taught, client, stage, named):
    taught(threshold=0.3)
    ask, look_alike = asker(client), stage.picture()[::-1]
    turned = image_message(client.header(), look_alike)
    (box_xyxy,) = boxes(ask(turned))
    fields = {"label": "mug", "boxes": [box_message(box_xyxy)]} if named else {}
    client.wait_for_model(client.call(Correct, "correct", images=[turned], **fields).model_version)
    assert ask(turned).detections == []
    stage.assert_shows(ask(stage.image(shift=10)), "mug", shift=10)
    assert client.call(Trigger, "undo").success
    client.wait_for_model(3)
    np.testing.assert_allclose(boxes(ask(turned)), [box_xyxy], atol=1)


def test_it_goes_on_while_the_learner_trains(taught, client, stage, monkeypatch):
    taught()
    training, may_finish, teach = threading.Event(), threading.Event(), Learner.apply

    def slow_teach(*arguments):
        training.set()
        may_finish.wait(60)
        return teach(*arguments)

    monkeypatch.setattr(Learner, "apply", slow_teach)
    answer = client.ask(Teach, "teach", **stage.request("can", seed=1))
    until(training.is_set)
    stage.assert_shows(asker(client)(stage.image()), "mug")
    assert not answer.done()
    may_finish.set()
    assert client.answer(answer).success


def test_the_picture_s_size_may_change_in_a_stream(taught, client, stage):
    taught()
    heard, images = client.listen(Detection2DArray, "detections"), client.advertise(Image, "image")
    for size in [(192, 144), (50, 400), (1, 1), (700, 30)] * 5 + [(384, 288)]:
        image = image_message(client.header(), cv2.resize(stage.picture(), size))
        images.publish(image)
    served = boxes(client.call(Detect, "detect", image=image).detections)
    until(
        lambda: (
            heard and heard[-1].header == image.header and np.array_equal(boxes(heard[-1]), served)
        )
    )
    assert iou(served, 2 * stage.BOX[None]).item() > 0.75


def test_debug_image(taught, client, stage):
    taught()
    drawn, image = client.listen(Image, "debug_image"), stage.image()
    asker(client)(image)
    assert until(lambda: drawn)[0].header == image.header
    marked = (encodings.image_rgb(drawn[0]) == colour_of("mug")).all(axis=2)
    assert np.flatnonzero(marked[70])[[0, -1]] == pytest.approx(stage.BOX[::2], abs=5)


def test_silence_is_explained(start, client, stranger, namespace, diagnosis):
    overrides = {f"qos_overrides.{namespace}/depth.subscription.reliability": "reliable"}
    start(DetectorNode, remap=["image:=cam/rect"], use_sim_time=True, **overrides)
    client.advertise(Image, "cam/raw", listeners=0)
    client.advertise(Image, "depth", qos_profile_sensor_data, listeners=0)
    client.listen(Detection3DArray, "detections_3d")
    message = diagnosis("detector", f"{namespace}/depth: its publisher's QoS is best_effort")[
        "message"
    ]
    assert f"waiting on {namespace}/cam/rect: nothing publishes it; remap it, perhaps to" in message
    assert f"{namespace}/cam/raw" in message
    assert f"waiting on {namespace}/model" in message
    stranger.advertise(CompressedImage, "camera_info", listeners=0)
    diagnosis("detector", "it carries sensor_msgs/msg/CompressedImage")


def test_qos_can_be_overridden(start, client, namespace):
    overrides = {
        f"qos_overrides.{namespace}/image.subscription.reliability": "best_effort",
        f"qos_overrides.{namespace}/detections.publisher.reliability": "best_effort",
    }
    start(DetectorNode, **overrides)
    ends = until(lambda: client.get_subscriptions_info_by_topic("image"))
    ends += until(lambda: client.get_publishers_info_by_topic("detections"))
    assert {each.qos_profile.reliability for each in ends} == {ReliabilityPolicy.BEST_EFFORT}


def test_lifecycle(start, real, client, stage):
    def change(*transitions):
        for node in ("learner", "detector"):
            for label in transitions:
                transition = Transition(label=label)
                assert client.call(
                    ChangeState, f"{node}/change_state", transition=transition
                ).success

    start(LearnerNode, DetectorNode, autostart=False, **real)
    change("configure")
    assert "not active" in client.call(Detect, "detect", image=stage.image()).message
    change("activate")
    version = stage.teach("mug").model_version
    change("deactivate", "cleanup", "configure", "activate")
    client.wait_for_model(version)
    stage.assert_shows(asker(client)(stage.image()), "mug")
    change("shutdown")


def test_two_cameras_share_one_learner(taught, start, real, context, client, stage, namespace):
    taught()
    start(DetectorNode, namespace=f"{namespace}/rear", remap=[f"model:={namespace}/model"], **real)
    with Client(context, f"{namespace}/rear") as rear:
        rear.wait_for_model(1)
        stage.assert_shows(asker(client)(stage.image()), "mug")
        stage.assert_shows(asker(rear)(stage.image(shift=30)), "mug", shift=30)


def test_a_webcam_is_enough_to_teach_and_detect(start, real, client, stage):
    start(LearnerNode, DetectorNode, StereoBoxNode, source="colour", **real)
    with stage.showing(boxes=False):
        answer = client.call(Teach, "teach", label="mug", frames=12)
    assert answer.success, answer.message
    client.wait_for_model(answer.model_version)
    found = client.call(Detect, "detect", image=stage.image(shift=-30)).detections
    stage.assert_shows(found, "mug", shift=-30, overlap=0.5)  # with its saucer or without


def test_a_model_that_finds_no_room_is_tried_again(start, client, stage, diagnosis, monkeypatch):
    def no_room(*_):
        raise torch.cuda.OutOfMemoryError("CUDA out of memory")

    start(LearnerNode, DetectorNode)
    with monkeypatch.context() as patched:
        patched.setattr(model.Model, "head", no_room)
        version = stage.teach("mug").model_version
        assert "malformed" not in diagnosis("detector", "out of memory")["message"]
    client.wait_for_model(version)
    assert client.call(Detect, "detect", image=stage.image()).model_version == version


def test_3d_from_depth_that_is_not_aligned(taught, client, stage, diagnosis):
    def lens(frame_id):
        k = np.array([100.0, 0, 96, 0, 100, 72, 0, 0, 1])
        return CameraInfo(header=Header(frame_id=frame_id), width=192, height=144, k=k)

    taught()
    ask, located = asker(client), client.listen(Detection3DArray, "detections_3d")
    client.advertise(CameraInfo, "camera_info").publish(lens("camera"))
    client.advertise(CameraInfo, "depth/camera_info").publish(lens("sensor"))
    depth_mm = np.full((144, 192), 3000, "<u2")
    depth_mm[40:100, 10:70] = 400  # a sensor 0.2 m to the right sees it 50 pixels to the left
    depth = Image(width=192, height=144, step=384, encoding="16UC1", data=depth_mm.tobytes())
    depth.header.frame_id = "sensor"
    depths = client.advertise(Image, "depth")
    for _ in range(2):
        depths.publish(depth)
        ask(stage.image())
    diagnosis("detector", "is not aligned with the image")
    assert located == []

    beside = Transform(translation=Vector3(x=0.2))
    link = TransformStamped(header=client.header(), child_frame_id="sensor", transform=beside)
    client.advertise(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=[link]))
    until(lambda: ask(stage.image()) and located)
    assert located[0].detections[0].bbox.center.position.z == pytest.approx(0.405, abs=0.01)


def test_3d_in_a_tf_frame_and_2d_whatever_the_depth(taught, client, stage, diagnosis):
    taught(target_frame="base")
    ask = asker(client)
    located = client.listen(Detection3DArray, "detections_3d")
    markers = client.listen(MarkerArray, "markers")
    depths, infos = client.advertise(Image, "depth"), client.advertise(CameraInfo, "camera_info")
    infos.publish(
        CameraInfo(width=192, height=144, k=np.array([100.0, 0, 96, 0, 100, 72, 0, 0, 1]))
    )
    wall_mm = array("B", np.full((72, 96), 2000, "<u2").tobytes())  # half the image's size
    depth = Image(width=96, height=72, step=192, encoding="16UC1", data=wall_mm)

    depths.publish(Image(encoding="16UC1"))
    assert until(lambda: ask(stage.image()).detections)
    depths.publish(depth)
    assert ask(stage.image()).detections
    diagnosis("detector", "no 3D detections")

    # The camera is 1 m up and looks along the base's x.
    optical = Transform(
        translation=Vector3(z=1.0), rotation=Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)
    )
    link = TransformStamped(
        header=Header(frame_id="base"), child_frame_id="camera", transform=optical
    )
    client.advertise(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=[link]))
    until(lambda: ask(stage.image()) and located)
    flat = ask(stage.image())
    until(lambda: located[-1].header.stamp == flat.header.stamp and markers)
    solid = located[-1].detections[0]
    pixel = next(each for each in flat.detections if each.id == solid.id).bbox.center.position
    centre = solid.bbox.center.position
    assert located[-1].header.frame_id == "base"
    stage.assert_shows(flat, "mug")
    assert 2.0 <= centre.x < 2.05  # behind its face, by no more than two of these coarse pixels
    assert centre.y == pytest.approx(-(pixel.x - 96) / 100 * centre.x, abs=0.05)
    assert centre.z == pytest.approx(1 - (pixel.y - 72) / 100 * centre.x, abs=0.05)
    assert markers[-1].markers[0].action == Marker.DELETEALL
    assert "mug" in {each.text for each in markers[-1].markers}
