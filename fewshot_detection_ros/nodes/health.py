"""`Health`: publishes a node's status on `/diagnostics`, and logs its problems."""

import time
from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from fewshot_detection_ros.core.realtime import Rates

REFUSAL_SHOWN_S = 10.0  # in the diagnostics; the same refusal is logged no more often than this


class Health:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._rates = Rates()
        self._problems: list[str] = []
        self._last_refusal = ""
        self._refused_at = -REFUSAL_SHOWN_S
        self._refusals = 0

    def refuse(self, reason: str) -> None:
        """Notes input that could not be used. A broken camera does not flood the log."""
        self._refusals += 1
        quiet_s = REFUSAL_SHOWN_S if reason == self._last_refusal else 0.5
        if time.monotonic() - self._refused_at > quiet_s:
            self._last_refusal = reason
            self._refused_at = time.monotonic()
            self._node.get_logger().warning(reason)

    def report(
        self, problems: list[str], counts: Mapping[str, int], values: Mapping[str, object]
    ) -> None:
        """Publishes one status. `counts` are running totals, shown as rates since the last one."""
        for problem in problems:
            if problem not in self._problems:
                self._node.get_logger().warning(problem)
        self._problems = problems
        now = time.monotonic()
        if now - self._refused_at < REFUSAL_SHOWN_S:
            problems = [*problems, self._last_refusal]
        details = {**self._rates.since_last(counts), **values, "refused messages": self._refusals}
        status = DiagnosticStatus(
            level=DiagnosticStatus.WARN if problems else DiagnosticStatus.OK,
            name=self._node.get_fully_qualified_name(),
            hardware_id=str(values.get("device", "")),
            message=". ".join(problems) or "OK",
            values=[KeyValue(key=key, value=str(value)) for key, value in details.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)
