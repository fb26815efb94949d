"""`Survey`: listens to the cameras on the ROS graph for a moment, and can then be read as a bag."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from stereo_msgs.msg import DisparityImage
from tf2_msgs.msg import TFMessage

from fewshot_detection_ros.nodes.depth import TF_STATIC_QOS
from fewshot_detection_ros.nodes.managed import DISCOVERY_S
from fewshot_detection_ros.sources import messages
from fewshot_detection_ros.sources.bags.storage import Record
from fewshot_detection_ros.sources.bags.types import CAMERA_INFO, DISPARITY, IMAGES

MESSAGE_CLASSES = {
    IMAGES[0]: Image,
    IMAGES[1]: CompressedImage,
    DISPARITY: DisparityImage,
    CAMERA_INFO: CameraInfo,
    "tf2_msgs/msg/TFMessage": TFMessage,
}
FIRST_MESSAGE_S = 4.0


class Survey:
    """Samples each camera topic on the graph, and offers the messages as a `TopicSource`."""

    path = "the ROS graph"

    def __init__(self, node: Node, executor: SingleThreadedExecutor) -> None:
        self._node = node
        self._executor = executor
        self._received: dict[str, list[Any]] = defaultdict(list)  # the latest, or all of TF
        self.stamps_ns: dict[str, list[int]] = defaultdict(list)
        self.best_effort: set[str] = set()
        self._spin(DISCOVERY_S)
        self._advertised = self._camera_topics()
        with self._subscribed(self._advertised):
            self._spin(FIRST_MESSAGE_S, lambda: self._received.keys() == self._advertised.keys())
        self.types = {topic: self._advertised[topic] for topic in self._received}
        pictures = {topic for topic, kind in self._advertised.items() if kind in IMAGES}
        self.silent = sorted(pictures - set(self.types))
        self.has_pictures = pictures & set(self.types)

    def listen(self, topics: Iterable[str], seconds: float) -> None:
        """Records these topics' stamps, with nothing else loading the driver or the network."""
        with self._subscribed(topics := list(topics)):
            self.stamps_ns.clear()
            self._spin(FIRST_MESSAGE_S, lambda: len(self.stamps_ns) == len(topics))
            self.stamps_ns.clear()
            self._spin(seconds)

    def latest(self, topic: str) -> Any:
        return self._received[topic][-1]

    def records(self, topics: Iterable[str]) -> Iterator[Record]:
        for topic in topics:  # the index stands in for the time, so that `message` can find it
            yield from (Record(topic, index, b"") for index in range(len(self._received[topic])))

    def message(self, record: Record) -> Any:
        return self._received[record.topic][record.time_ns]

    def _camera_topics(self) -> dict[str, str]:
        """Finds camera topics, less compressed copies, which drivers make only for a listener."""
        published = {
            topic: kinds[0]
            for topic, kinds in self._node.get_topic_names_and_types()
            if kinds[0] in MESSAGE_CLASSES and self._node.count_publishers(topic)
        }
        return {
            topic: kind
            for topic, kind in published.items()
            if not messages.is_own_image_topic(topic)
            and not (kind == IMAGES[1] and topic.rpartition("/")[0] in published)
        }

    @contextmanager
    def _subscribed(self, topics: Iterable[str]) -> Iterator[None]:
        created = []
        for topic in topics:
            kind = MESSAGE_CLASSES[self._advertised[topic]]
            receive = partial(self._on_message, topic)
            created.append(self._node.create_subscription(kind, topic, receive, self._qos(topic)))
        yield
        for subscription in created:
            self._node.destroy_subscription(subscription)

    def _qos(self, topic: str) -> QoSProfile:
        if topic.endswith("/tf_static"):
            return TF_STATIC_QOS
        publishers = self._node.get_publishers_info_by_topic(topic)
        if any(p.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for p in publishers):
            self.best_effort.add(topic)
            return QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
        return QoSProfile(depth=5)

    def _on_message(self, topic: str, message: Any) -> None:
        if isinstance(message, TFMessage):
            self._received[topic].append(message)
        else:
            self._received[topic] = [message]
            self.stamps_ns[topic].append(messages.stamp_ns(message.header))

    def _spin(self, seconds: float, done: Callable[[], bool] = lambda: False) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not done():
            self._executor.spin_once(timeout_sec=0.05)


@contextmanager
def surveying() -> Iterator[Survey]:
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    node = Node("fewshot_doctor", context=context, start_parameter_services=False)
    executor = SingleThreadedExecutor(context=context)
    executor.add_node(node)
    try:
        yield Survey(node, executor)
    finally:
        executor.shutdown()
        node.destroy_node()
        context.shutdown()
