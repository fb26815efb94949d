"""The `replay` node: publishes a bag and `/clock`, where `ros2 bag play` is not installed."""

import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module

import rclpy
from builtin_interfaces.msg import Time
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import Settings, setting
from fewshot_detection_ros.nodes.parameters import declare
from fewshot_detection_ros.nodes.settings import ReplaySettings
from fewshot_detection_ros.sources.bags.reader import Bag
from fewshot_detection_ros.sources.bags.topics import topic_summary
from fewshot_detection_ros.sources.bags.types import IMAGES

CLOCK_PERIOD_S = 0.02
DISCOVERY_S = 1.0  # for the other subscribers to match, once the first has
ACK_TIMEOUT = Duration(seconds=2)


@dataclass(frozen=True)
class BagSettings(Settings):
    bag: str = setting("", "The bag to publish: a ROS 2 folder, or a .mcap, .db3 or .bag file.")


class Player:
    """Publishes a bag in real time. Its publishers are reliable, which suits every subscriber."""

    def __init__(self, node: Node, bag: Bag, settings: ReplaySettings) -> None:
        self._node = node
        self._bag = bag
        self._settings = settings
        self._clock = node.create_publisher(Clock, "/clock", 10)
        created = {topic: self._publisher(topic) for topic in bag.types if topic != "/clock"}
        self._publishers = {topic: publisher for topic, publisher in created.items() if publisher}
        if not self._publishers:
            raise FewshotError(f"{bag.path}: nothing can be published; {topic_summary(bag)}")

    def play(self) -> None:
        self._wait_for_subscribers()
        self._node.get_logger().info(f"Playing {self._bag.path} ({self._bag.duration_s:.1f} s)")
        self._play_once()
        while self._settings.loop:
            time.sleep(CLOCK_PERIOD_S)
            self._play_once()
        for publisher in self._publishers.values():
            publisher.wait_for_all_acked(ACK_TIMEOUT)

    def _publisher(self, topic: str) -> Publisher | None:
        type_name = self._bag.types[topic]
        package, _, name = type_name.rpartition("/")
        try:
            kind = getattr(import_module(package.partition("/")[0] + ".msg"), name)
        except (ImportError, AttributeError):
            kind = None
        if kind is None or "/msg/" not in type_name or not self._bag.has_ros2_form(topic):
            self._node.get_logger().warning(f"Skipping {topic}: {package}/{name} is unknown here")
            return None
        latched = self._bag.is_latched(topic)
        durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
        return self._node.create_publisher(kind, topic, QoSProfile(depth=30, durability=durability))

    def _wait_for_subscribers(self) -> None:
        """Waits for the nodes, which take seconds to load and would miss the first command."""
        deadline = time.monotonic() + self._settings.wait
        self._wait_for_topic(lambda topic: self._bag.types[topic] in IMAGES, deadline)
        self._wait_for_topic(lambda topic: topic.endswith("/command"), deadline)
        time.sleep(min(DISCOVERY_S, self._settings.wait))

    def _wait_for_topic(self, matters: Callable[[str], bool], deadline: float) -> None:
        awaited = [publisher for topic, publisher in self._publishers.items() if matters(topic)]
        if not awaited or not self._settings.wait:
            return
        names = " or ".join(each.topic_name for each in awaited)
        self._node.get_logger().info(f"Waiting for a subscriber to {names}")
        while not any(each.get_subscription_count() for each in awaited):
            if time.monotonic() > deadline:
                self._node.get_logger().warning(f"Nothing subscribes to {names}")
                return
            time.sleep(0.05)

    def _play_once(self) -> None:
        first_ns = None
        start_s = time.monotonic()
        speed = self._settings.rate * 1e9  # in nanoseconds of the bag per second
        for record in self._bag.records(self._publishers):
            if first_ns is None:
                first_ns = record.time_ns
                start_s = time.monotonic()
            data = self._bag.as_ros2(record)
            while (now_ns := first_ns + int((time.monotonic() - start_s) * speed)) < record.time_ns:
                self._publish_clock(now_ns)
                time.sleep(min(CLOCK_PERIOD_S, (record.time_ns - now_ns) / speed))
            self._publish_clock(record.time_ns)
            self._publishers[record.topic].publish(data)

    def _publish_clock(self, time_ns: int) -> None:
        seconds, nanoseconds = divmod(time_ns, 1_000_000_000)
        self._clock.publish(Clock(clock=Time(sec=seconds, nanosec=nanoseconds)))


def replay(configure: Callable[[Node], tuple[str, ReplaySettings]], arguments: list[str]) -> None:
    """Plays to the end, or until Ctrl-C."""
    for number in (signal.SIGINT, signal.SIGTERM):  # a script's background job ignores SIGINT
        signal.signal(number, signal.default_int_handler)
    rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    node = Node("replay")
    try:
        path, settings = configure(node)
        with suppress(KeyboardInterrupt), Bag(path) as bag:
            Player(node, bag, settings).play()
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal and `ros2 launch` each send one
        node.destroy_node()
        rclpy.shutdown()


def _from_parameters(node: Node) -> tuple[str, ReplaySettings]:
    if not (path := declare(node, BagSettings).bag):
        raise FewshotError("set the parameter `bag` to the bag's path")
    return path, declare(node, ReplaySettings)


def main() -> None:
    try:
        replay(_from_parameters, sys.argv)
    except FewshotError as error:
        sys.exit(f"Error: {error}")
