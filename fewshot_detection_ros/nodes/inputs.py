"""`Input`: a subscription that suits any publisher, survives bad messages and explains silence."""

import time
from collections.abc import Callable
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.messages import is_own_image_topic

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble's name for the module
    from rclpy.qos_event import SubscriptionEventCallbacks

SILENT_AFTER_S = 3.0
RELIABILITIES = {
    "auto": ReliabilityPolicy.RELIABLE,
    "reliable": ReliabilityPolicy.RELIABLE,
    "best_effort": ReliabilityPolicy.BEST_EFFORT,
}
QOS_OVERRIDES = QoSOverridingOptions(
    [QoSPolicyKind.HISTORY, QoSPolicyKind.DEPTH, QoSPolicyKind.DURABILITY]
)


class Input:
    """A subscription that is reliable, except while the topic has a best-effort publisher.

    Best effort would match every publisher, but with Fast DDS's default buffers it loses many of
    the pictures that a reliable camera would have sent again. It would also lose what a latched
    topic sent before we came, so those stay reliable.
    """

    def __init__(
        self,
        node: Node,
        kind: type,
        topic: str,
        on_message: Callable[[Any], None],
        on_refusal: Callable[[str], None],
        qos: QoSProfile,
    ) -> None:
        self.topic = node.resolve_topic_name(topic)
        self.received = 0
        self._node = node
        self._kind = kind
        self._given_topic = topic
        self._on_message = on_message
        self._on_refusal = on_refusal
        self._received_at = time.monotonic()
        reliability = self._declare_reliability()
        self._adapts = reliability == "auto" and qos.durability != DurabilityPolicy.TRANSIENT_LOCAL
        policy = RELIABILITIES[reliability]
        self._subscribe(QoSProfile(depth=qos.depth, durability=qos.durability, reliability=policy))

    @property
    def silent(self) -> bool:
        return time.monotonic() - self._received_at > SILENT_AFTER_S

    def why_silent(self) -> str:
        """Names the resolved topic, and the likely reason that nothing arrives on it."""
        return f"waiting on {self.topic}: {self._cause_of_silence()}"

    def review(self) -> None:
        """Switches back to reliable once every publisher is reliable."""
        is_lowered = self._subscription.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
        if self._adapts and is_lowered:
            publishers = self._node.get_publishers_info_by_topic(self._given_topic)
            offered = {each.qos_profile.reliability for each in publishers}
            if offered == {ReliabilityPolicy.RELIABLE}:
                self._resubscribe(ReliabilityPolicy.RELIABLE)

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)

    def _declare_reliability(self) -> str:
        name = f"qos_overrides.{self.topic}.subscription.reliability"
        choices = ", ".join(RELIABILITIES)
        if not self._node.has_parameter(name):
            descriptor = ParameterDescriptor(description=f"One of {choices}.", read_only=True)
            self._node.declare_parameter(name, "auto", descriptor)
        reliability: str = self._node.get_parameter(name).value
        if reliability not in RELIABILITIES:
            raise FewshotError(f"{name} must be one of {choices}, not {reliability!r}")
        return reliability

    def _subscribe(self, qos: QoSProfile) -> None:
        self._subscription = self._node.create_subscription(
            self._kind,
            self._given_topic,
            self._receive,
            qos,
            event_callbacks=SubscriptionEventCallbacks(
                incompatible_qos=self._on_incompatible_qos, use_default_callbacks=False
            ),
            qos_overriding_options=QOS_OVERRIDES,
        )

    def _on_incompatible_qos(self, event: Any) -> None:
        if self._adapts and int(event.last_policy_kind) == QoSPolicyKind.RELIABILITY:
            self._resubscribe(ReliabilityPolicy.BEST_EFFORT)

    def _resubscribe(self, reliability: ReliabilityPolicy) -> None:
        qos = self._subscription.qos_profile
        if qos.reliability != reliability:
            self._node.get_logger().info(f"{self.topic} is now read as {reliability.short_key}")
            self.close()
            qos.reliability = reliability
            self._subscribe(qos)

    def _receive(self, message: Any) -> None:
        self.received += 1
        self._received_at = time.monotonic()
        try:
            self._on_message(message)
        except FewshotError as error:
            self._on_refusal(f"refused a message on {self.topic}: {error}")

    def _cause_of_silence(self) -> str:
        wanted = f"{self._kind.__module__.partition('.')[0]}/msg/{self._kind.__name__}"
        publishers = self._node.get_publishers_info_by_topic(self._given_topic)
        if not publishers:
            others = [
                topic
                for topic, kinds in self._node.get_topic_names_and_types()
                if wanted in kinds
                and self._node.count_publishers(topic)
                and not is_own_image_topic(topic)
            ]
            if others:
                return f"nothing publishes it; remap it, perhaps to {', '.join(others[:5])}"
            return "nothing publishes it; check that its source runs, with the same ROS_DOMAIN_ID"
        if all(publisher.topic_type != wanted for publisher in publishers):
            return f"it carries {publishers[0].topic_type}, not {wanted}"
        ours = self._subscription.qos_profile
        for policy in ("reliability", "durability"):
            theirs = getattr(publishers[0].qos_profile, policy)
            if theirs > getattr(ours, policy):  # in both enumerations, the greater promises less
                return f"its publisher's QoS is {theirs.short_key}; see qos_overrides"
        return (
            f"{publishers[0].node_name} advertises it, but nothing arrives; "
            "it may be paused, or large messages may be lost on the way"
        )
