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
from fewshot_detection_ros.nodes.settings import DepthSettings
from fewshot_detection_ros.sources.depth import DepthRig, PendingDepth
from fewshot_detection_ros.sources.messages import without_transport

TF_QOS = QoSProfile(depth=100)
TF_STATIC_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class DepthInput:
    """Subscribes to depth and calibration. The node passes its own `image` to `add_image`."""

    def __init__(
        self, node: ManagedNode, settings: DepthSettings, on_depth: Callable[[PendingDepth], None]
    ) -> None:
        source = settings.source.replace("colour", "depth")  # "colour" concerns only lessons
        self.rig = DepthRig(stereo=source == "stereo")
        self._node = node
        self._on_depth = on_depth
        self._follows_tf = False
        self.calibrations = [self._subscribe(CameraInfo, "camera_info")]
        if source == "stereo":
            self.calibrations.append(self._subscribe(CameraInfo, "right/camera_info"))
            transport = node.settings.image_transport
            add_right = partial(self._add, "right/image")
            self.distance = node.image_input("right/image", transport, add_right)
            return
        if source == "depth":
            transport = settings.depth_transport
            self.distance = node.image_input("depth", transport, partial(self._add, "depth"))
        else:
            self.distance = self._subscribe(DisparityImage, source)
        depth_info = self._depth_info_topic(source)
        if node.resolve_topic_name(depth_info) != self.calibrations[0].topic:
            node.input(CameraInfo, depth_info, partial(self._add, "depth/camera_info"), NEWEST)

    def add_image(self, image: Any) -> None:
        self._add("image", image)

    def follow_tf(self) -> None:
        """Subscribes to TF, which is put off until it is needed: it is a flood of messages."""
        if not self._follows_tf:
            self._follows_tf = True
            self._subscribe(TFMessage, "/tf", TF_QOS)
            self._subscribe(TFMessage, "/tf_static", TF_STATIC_QOS)
            back = JumpThreshold(min_forward=None, min_backward=Duration(nanoseconds=-1))
            clock = self._node.get_clock()
            clear = self.rig.transforms.clear
            jumps = clock.create_jump_callback(back, post_callback=lambda _: clear())  # as tf2 does
            self._node.resources.callback(jumps.unregister)

    def _depth_info_topic(self, source: str) -> str:
        """Returns the depth's `CameraInfo` topic: as remapped, or else beside the depth topic."""
        if self._is_remapped("depth/camera_info") or not self._is_remapped(source):
            return "depth/camera_info"
        depth_topic = without_transport(self._node.resolve_topic_name(source))
        return f"{depth_topic.rpartition('/')[0]}/camera_info"

    def _is_remapped(self, topic: str) -> bool:
        resolve = self._node.resolve_topic_name
        return bool(resolve(topic) != resolve(topic, only_expand=True))

    def _subscribe(self, kind: type, topic: str, qos: QoSProfile = NEWEST) -> Input:
        return self._node.input(kind, topic, partial(self._add, topic), qos)

    def _add(self, topic: str, message: Any) -> None:
        for depth in self.rig.add(topic, message):
            if self.rig.is_other_sensor(depth.header):
                self.follow_tf()
            self._on_depth(depth)
