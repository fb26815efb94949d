"""`Peer`: another node, which may come and go, and whose services other threads can wait on."""

import threading
import time
from collections.abc import Iterable
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.task import Future

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.nodes.managed import DISCOVERY_S, REQUESTS, ManagedNode

GONE_AFTER_S = 4.0  # without diagnostics. DDS takes far longer to miss a node that was killed


class Peer:
    """It is whichever node publishes `topic`, under any name."""

    def __init__(self, node: ManagedNode, role: str, topic: str) -> None:
        self.name = ""
        self.diagnosis = DiagnosticStatus()
        self._node = node
        self._role = role
        self._topic = topic
        self._clients: dict[str, Any] = {}
        self._lock = threading.Lock()
        self._heard_at = time.monotonic()
        node.resources.callback(self._close)

    @property
    def present(self) -> bool:
        return bool(self.name) and time.monotonic() < self._heard_at + GONE_AFTER_S

    def look(self) -> None:
        """Finds it on the graph. One that is there has a moment to send its diagnostics."""
        self._heard_at = time.monotonic()
        self.name = next(iter(self._names()), "")

    def hear(self, diagnoses: Iterable[DiagnosticStatus]) -> None:
        names = self._names()
        for each in diagnoses:
            if each.name in names:
                self.name = each.name
                self.diagnosis = each
                self._heard_at = time.monotonic()

    def call(self, kind: Any, name: str, /, **fields: Any) -> Any:
        """The response. One without `success` is raised."""
        with self._lock:
            if name not in self._clients:
                self._clients[name] = self._node.create_client(kind, name, qos_profile=REQUESTS)
            client = self._clients[name]
        deadline = time.monotonic() + DISCOVERY_S
        while not client.service_is_ready():
            if time.monotonic() > deadline or not self._node.active:
                raise FewshotError(f"no {self._role} is running")
            time.sleep(0.01)
        response = self._result_of(client.call_async(kind.Request(**fields)))
        if not getattr(response, "success", True):
            raise FewshotError(response.message)
        return response

    def _result_of(self, future: Future) -> Any:
        """Training may take minutes, so it waits for as long as the node shows signs of life."""
        done = threading.Event()
        asked_at = time.monotonic()
        future.add_done_callback(lambda _: done.set())
        while not done.wait(0.1):
            if not self._node.active:
                raise FewshotError("the console is not active")
            if time.monotonic() > max(asked_at, self._heard_at) + 2 * GONE_AFTER_S:
                raise FewshotError(f"the {self._role} did not answer")
        return future.result()

    def _names(self) -> list[str]:
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        return [f"{each.node_namespace.rstrip('/')}/{each.node_name}" for each in publishers]

    def _close(self) -> None:
        for client in self._clients.values():
            self._node.destroy_client(client)
