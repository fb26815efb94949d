"""`ManagedNode`: the lifecycle, topics and diagnostics that the nodes have in common."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from typing import Any, TypeVar

import rclpy.task
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.timer import Timer
from sensor_msgs.msg import CompressedImage, Image

from fewshot_detection_ros.core.errors import FewshotError, explained
from fewshot_detection_ros.core.realtime import Rates
from fewshot_detection_ros.nodes.inputs import Input
from fewshot_detection_ros.nodes.parameters import declare
from fewshot_detection_ros.nodes.settings import NodeSettings
from fewshot_detection_ros.sources.messages import without_transport

REFUSAL_SHOWN_S = 10.0  # in the diagnostics; the same refusal is logged no more often than this

T = TypeVar("T")
Fields = dict[str, Any]  # of a response

DISCOVERY_S = 3.5  # DDS repeats a lost announcement after 3 s
LAST_ANSWERS_S = 0.5  # for callers to hear that their lesson was abandoned
NEWEST = QoSProfile(depth=4)  # rides out a hiccup, but a node that falls behind skips pictures
QUEUED = QoSProfile(depth=10)
REQUESTS = QoSProfile(depth=1000)  # one that fell out of the queue would never be answered
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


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


class ManagedNode(LifecycleNode):
    """Callbacks run on one thread and must be quick; slow work is awaited through `result_of`."""

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self.settings = declare(self, NodeSettings)
        self.health = Health(self)
        self.active = False
        self.inputs: list[Input] = []
        self.resources = ExitStack()  # what `configure` made, undone in reverse on cleanup
        self.servers = ExitStack()  # undone last, once their callers have had their answers
        self._last_answers: Timer | None = None
        self.concurrent = ReentrantCallbackGroup()

    def companions(self) -> list["ManagedNode"]:
        """Further nodes that its parameters ask for, to run in the same process."""
        return []

    def configure(self) -> None:
        """Loads what the node needs, and makes its topics and services."""
        raise NotImplementedError

    def pause(self) -> None:
        """Ends the work under way, once the node is no longer active."""

    def tick(self) -> None:
        """Called every second while active, to report to `health`."""
        raise NotImplementedError

    def publisher(self, kind: type, topic: str, qos: QoSProfile = QUEUED) -> Publisher:
        publisher = self.create_publisher(
            kind,
            topic,
            QoSProfile(depth=qos.depth, durability=qos.durability),  # overrides write to it
            qos_overriding_options=QoSOverridingOptions.with_default_policies(),
        )
        self.resources.callback(self.destroy_publisher, publisher)
        return publisher

    def input(
        self,
        kind: type,
        topic: str,
        on_message: Callable[[Any], None],
        qos: QoSProfile = QUEUED,
        scope: ExitStack | None = None,
    ) -> Input:
        """Messages are ignored while inactive, except latched ones, which would not come again.

        It lasts until the cleanup, or as long as its `scope`.
        """

        def receive(message: Any) -> None:
            if self.active or qos.durability == DurabilityPolicy.TRANSIENT_LOCAL:
                on_message(message)

        made = Input(self, kind, topic, receive, self.health.refuse, qos)
        self.inputs.append(made)
        scope = scope or self.resources
        scope.callback(self.inputs.remove, made)
        scope.callback(made.close)
        return made

    def image_input(
        self,
        topic: str,
        transport: str,
        on_message: Callable[[Any], None],
        qos: QoSProfile = NEWEST,
        scope: ExitStack | None = None,
    ) -> Input:
        """Names follow image_transport. A topic remapped straight to a compressed one works too."""
        resolved = self.resolve_topic_name(topic)
        if resolved != without_transport(resolved):
            return self.input(CompressedImage, topic, on_message, qos, scope)
        if transport == "raw":
            return self.input(Image, topic, on_message, qos, scope)
        return self.input(CompressedImage, f"{resolved}/{transport}", on_message, qos, scope)

    def service(self, kind: Any, name: str, handle: Callable[[Any], Any]) -> None:
        """`handle` is a coroutine that gives a response's fields. The type takes those it has."""

        async def respond(request: Any, _: Any) -> Any:
            fields = await self.attempt(handle, request)
            names = fields.keys() & kind.Response.get_fields_and_field_types()
            return kind.Response(**{name: fields[name] for name in names})

        service = self.create_service(
            kind, name, respond, qos_profile=REQUESTS, callback_group=self.concurrent
        )
        self.servers.callback(self.destroy_service, service)

    def service_on(
        self, thread: Executor, kind: Any, name: str, handle: Callable[[Any], Fields]
    ) -> None:
        """The same for a plain function that may be slow, and so runs on another thread."""
        self.service(kind, name, lambda request: self.result_of(thread.submit(handle, request)))

    async def attempt(self, handle: Callable[[Any], Any], request: Any) -> Fields:
        """A response's fields. Whatever goes wrong, the caller gets an answer that says so."""
        try:
            if not self.active:
                raise FewshotError(f"{self.get_name()} is not active")
            return {"success": True, **await handle(request)}
        except Exception as error:
            return {"success": False, "message": self.explain(error)}

    async def result_of(self, work: "Future[T]") -> T:
        """Waits for another thread's work, while the node goes on with its other callbacks."""
        finished = rclpy.task.Future(executor=self.executor)

        def wake(_: object) -> None:
            finished.set_result(None)
            self.executor.wake()

        work.add_done_callback(wake)
        await finished
        return work.result()

    def explain(self, error: BaseException) -> str:
        return explained(error, self.get_logger().error)

    def complain(self, error: Exception) -> None:
        self.health.refuse(self.explain(error))

    def counts(self) -> dict[str, int]:
        return {each.topic: each.received for each in self.inputs}

    def on_configure(self, _: LifecycleState) -> TransitionCallbackReturn:
        self.close_servers()
        try:
            self.configure()
        except Exception as error:
            self.get_logger().error(self.explain(error))
            self.resources.close()
            self.close_servers()
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, _: LifecycleState) -> TransitionCallbackReturn:
        self.active = True
        self._ticks = self._steady_timer(1.0, self._tick)
        self.get_logger().info("ready")
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, _: LifecycleState | None = None) -> TransitionCallbackReturn:
        if self.active:
            self.active = False
            self.destroy_timer(self._ticks)
            self.pause()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, _: LifecycleState | None = None) -> TransitionCallbackReturn:
        self.on_deactivate()
        self.resources.close()
        # Requests that were cut short are answered on this thread, so only after this returns.
        if self._last_answers is None:
            self._last_answers = self._steady_timer(LAST_ANSWERS_S, self.close_servers)
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_cleanup

    def close_servers(self) -> None:
        if self._last_answers is not None:
            self.destroy_timer(self._last_answers)
            self._last_answers = None
        self.servers.close()

    def _tick(self) -> None:
        for each in self.inputs:
            each.review()
        self.tick()

    def _steady_timer(self, period_s: float, callback: Callable[[], None]) -> Timer:
        """It runs even while the node waits for a simulation's /clock."""
        return self.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))
