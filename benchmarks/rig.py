"""What the nodes' benchmarks and tests share: the executables, and a client that drives them."""

import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Header
from vision_msgs.msg import VisionInfo

from benchmarks.common import until
from fewshot_detection_ros.nodes.managed import LATCHED

EXECUTABLES = Path(sys.prefix, "lib", "fewshot_detection_ros")


def command_line(executable, namespace, **parameters):
    given = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
    return [EXECUTABLES / executable, "--ros-args", "-r", f"__ns:={namespace}", *given]


@contextmanager
def started(command, **options):
    """A process that is stopped at the end as a user would stop it, with Ctrl-C."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(60)
            finally:
                process.kill()


@contextmanager
def ros_context():
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    try:
        yield context
    finally:
        context.shutdown()


def node_of(kind, context, namespace, parameters, remap=()):
    """One of the nodes, inside this process."""
    return kind(
        context=context,
        namespace=namespace,
        cli_args=["--ros-args", *(word for rule in remap for word in ("-r", rule))],
        parameter_overrides=[Parameter(name, value=value) for name, value in parameters.items()],
    )


class Client(Node):
    """A node that spins in the background, so that a script can read from top to bottom."""

    def __init__(self, context, namespace):
        super().__init__("client", context=context, namespace=namespace)
        self._spinner = SingleThreadedExecutor(context=context)
        self._spinner.add_node(self)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._spin)
        self._callers = {}
        self._vision_infos = self.listen(VisionInfo, "vision_info", LATCHED, wait=False)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        self._spinner.shutdown()
        self.destroy_node()

    def header(self):
        return Header(stamp=self.get_clock().now().to_msg(), frame_id="camera")

    def advertise(self, kind, topic, qos=10, listeners=1):
        publisher = self.create_publisher(kind, topic, qos)
        until(lambda: publisher.get_subscription_count() >= listeners)
        return publisher

    def listen(self, kind, topic, qos=100, wait=True, keep=lambda message: message):
        """A list that grows by `keep(message)` for each message."""
        heard = []
        self.create_subscription(kind, topic, lambda message: heard.append(keep(message)), qos)
        if wait:
            until(lambda: self.count_publishers(self.resolve_topic_name(topic)))
        return heard

    def ask(self, kind, name, **fields):
        """Calls a service, and gives the future of its response."""
        if name not in self._callers:
            self._callers[name] = self.create_client(kind, name)
        until(self._callers[name].service_is_ready)
        return self._callers[name].call_async(kind.Request(**fields))

    def call(self, kind, name, **fields):
        return self.answer(self.ask(kind, name, **fields))

    def answer(self, future):
        until(future.done)
        return future.result()

    def wait_for_model(self, version):
        """Until the detector uses that version."""
        until(lambda: any(info.database_version == version for info in self._vision_infos[-1:]))

    def _spin(self):
        while not self._stop.is_set():
            self._spinner.spin_once(timeout_sec=0.1)
