"""`Health`: what a node tells `/diagnostics`, and the log when something is wrong."""

import time
from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from fewshot_detection_ros.core.realtime import Rates

REMEMBERED_S = 10.0  # how long a refusal shows, and how seldom the same one is logged


class Health:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._rates = Rates()
        self._problems: list[str] = []
        self._refusal = ""
        self._refused_at = -REMEMBERED_S
        self._refusals = 0

    def refuse(self, reason: str) -> None:
        """Notes input that could not be used. A broken camera does not flood the log."""
        self._refusals += 1
        quiet_s = REMEMBERED_S if reason == self._refusal else 0.5
        if time.monotonic() - self._refused_at > quiet_s:
            self._refusal = reason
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
        if now - self._refused_at < REMEMBERED_S:
            problems = [*problems, self._refusal]
        shown = {**self._rates.since_last(counts), **values, "refused messages": self._refusals}
        message = DiagnosticArray()
        message.header.stamp = self._node.get_clock().now().to_msg()
        message.status = [
            DiagnosticStatus(
                level=DiagnosticStatus.WARN if problems else DiagnosticStatus.OK,
                name=self._node.get_fully_qualified_name(),
                hardware_id=str(values.get("device", "")),
                message=". ".join(problems) or "OK",
                values=[KeyValue(key=key, value=str(value)) for key, value in shown.items()],
            )
        ]
        self._publisher.publish(message)
