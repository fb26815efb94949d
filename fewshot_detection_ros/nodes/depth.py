"""`DepthInput`: the subscriptions that give a node depth, aligned with its camera's pictures."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.clock import JumpThreshold
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo
from stereo_msgs.msg import DisparityImage
from tf2_msgs.msg import TFMessage

from fewshot_detection_ros.nodes.inputs import Input
from fewshot_detection_ros.nodes.managed import NEWEST, ManagedNode
from fewshot_detection_ros.sources.depth import DepthRig, PendingDepth
from fewshot_detection_ros.sources.messages import without_transport

TRANSFORMS = QoSProfile(depth=100)
STATIC_TRANSFORMS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class DepthInput:
    """The node subscribes to `image` itself, and passes its messages to `add_image`."""

    def __init__(
        self,
        node: ManagedNode,
        source: str,
        depth_transport: str,
        on_depth: Callable[[PendingDepth], None],
    ) -> None:
        self.rig = DepthRig(stereo=source == "stereo")
        self._node = node
        self._on_depth = on_depth
        self._follows_tf = False
        self.calibrations = [self._calibration("camera_info")]
        if source == "stereo":
            self.calibrations.append(self._calibration("right/camera_info"))
            transport = node.settings.image_transport
            self.distance = node.image_input("right/image", transport, self._adder("right/image"))
            return
        if source == "depth":
            self.distance = node.image_input("depth", depth_transport, self._adder("depth"))
        else:
            self.distance = node.input(DisparityImage, source, self._adder(source), NEWEST)
        own_calibration = self._own_calibration_topic(source)
        if node.resolve_topic_name(own_calibration) != self.calibrations[0].topic:
            node.input(CameraInfo, own_calibration, self._adder("depth/camera_info"), NEWEST)

    def add_image(self, image: Any) -> None:
        self._add("image", image)

    def follow_tf(self) -> None:
        """A robot's TF is a flood of messages, so it is read only once there is a use for it."""
        if not self._follows_tf:
            self._follows_tf = True
            self._node.input(TFMessage, "/tf", self._adder("/tf"), TRANSFORMS)
            self._node.input(TFMessage, "/tf_static", self._adder("/tf_static"), STATIC_TRANSFORMS)
            back = JumpThreshold(min_forward=None, min_backward=Duration(nanoseconds=-1))
            clock = self._node.get_clock()
            clear = self.rig.transforms.clear
            jumps = clock.create_jump_callback(back, post_callback=lambda _: clear())  # as tf2 does
            self._node.resources.callback(jumps.unregister)

    def _own_calibration_topic(self, source: str) -> str:
        """Unless it is remapped itself, it lies beside the depth topic, as drivers publish it."""
        if self._is_remapped("depth/camera_info") or not self._is_remapped(source):
            return "depth/camera_info"
        depth_topic = without_transport(self._node.resolve_topic_name(source))
        return f"{depth_topic.rpartition('/')[0]}/camera_info"

    def _is_remapped(self, topic: str) -> bool:
        resolve = self._node.resolve_topic_name
        return bool(resolve(topic) != resolve(topic, only_expand=True))

    def _calibration(self, topic: str) -> Input:
        return self._node.input(CameraInfo, topic, self._adder(topic), NEWEST)

    def _adder(self, topic: str) -> Callable[[Any], None]:
        return partial(self._add, topic)

    def _add(self, topic: str, message: Any) -> None:
        for depth in self.rig.add(topic, message):
            if self.rig.is_other_sensor(depth.header):
                self.follow_tf()
            self._on_depth(depth)
