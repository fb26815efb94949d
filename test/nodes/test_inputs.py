"""A subscription's QoS, and TF's clock, as the graph round a node changes."""

from builtin_interfaces.msg import Time
from fewshot_detection_ros.msg import Model
from geometry_msgs.msg import TransformStamped
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image
from tf2_msgs.msg import TFMessage

from benchmarks.common import until
from fewshot_detection_ros.nodes.detector import DetectorNode
from fewshot_detection_ros.nodes.learner import LearnerNode


def reliability(client, topic):
    return [each.qos_profile.reliability for each in client.get_subscriptions_info_by_topic(topic)]


def test_a_subscription_is_best_effort_only_while_a_publisher_is(start, client):
    start(DetectorNode)
    passing = client.advertise(Image, "image", qos_profile_sensor_data)
    until(lambda: reliability(client, "image") == [ReliabilityPolicy.BEST_EFFORT], 20)
    client.destroy_publisher(passing)
    client.advertise(Image, "image")
    until(lambda: reliability(client, "image") == [ReliabilityPolicy.RELIABLE], 20)


def test_a_stray_publisher_does_not_cost_a_detector_the_latched_model(
    start, client, stage, diagnosis
):
    start(DetectorNode)
    client.advertise(Model, "model", QoSProfile(depth=1), listeners=0)  # volatile
    client.advertise(Model, "model", qos_profile_sensor_data, listeners=0)
    diagnosis("detector", "/model: its publisher's QoS")
    assert reliability(client, "model") == [ReliabilityPolicy.RELIABLE]
    start(LearnerNode)
    client.wait_for_model(stage.teach("mug").model_version)


def test_tf_is_cleared_when_simulated_time_jumps_back(start, client):
    def at(second, x):
        link = TransformStamped(child_frame_id="camera")
        link.header.frame_id, link.header.stamp.sec, link.transform.translation.x = "map", second, x
        until(lambda: clock.publish(Clock(clock=Time(sec=second))) or now_s() == second, 20)
        received = detector.counts()["/tf"]
        links.publish(TFMessage(transforms=[link]))
        until(lambda: detector.counts()["/tf"] > received)

    def now_s():
        return detector.get_clock().now().nanoseconds // 10**9

    (detector,) = start(DetectorNode, use_sim_time=True, target_frame="map")
    clock, links = client.advertise(Clock, "/clock"), client.advertise(TFMessage, "/tf")
    at(105, 1.0)
    at(101, 2.0)
    transforms = detector._spatial.depth.rig.transforms
    until(lambda: transforms.lookup("map", "camera", 0)[0, 3] == 2, 20)


def test_a_gpu_that_cannot_be_used_shows_in_diagnostics(start, diagnosis, monkeypatch):
    (detector,) = start(DetectorNode)
    monkeypatch.setattr(detector._live.networks, "warnings", ["torch cannot use the GPU"])
    start(LearnerNode)
    for node in ("detector", "learner"):
        assert "cannot use the GPU" in diagnosis(node, "torch")["message"]
