"""Runs nodes until Ctrl-C, each on a thread of its own, and one learner for each name."""

import errno
import hashlib
import logging
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.lifecycle import TransitionCallbackReturn
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from fewshot_detection_ros.core import realtime
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.nodes.managed import LAST_ANSWERS_S, ManagedNode


def run(*factories: Callable[[], ManagedNode]) -> None:
    """Runs the nodes until Ctrl-C. Exits with status 1 and one line if one cannot start."""
    logging.basicConfig(format="[%(levelname)s] [%(name)s]: %(message)s")
    logging.getLogger("fewshot_detection_ros").setLevel(logging.INFO)
    try:
        # rclpy's own handler would end communication before the nodes had finished with it.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:  # such as a misspelt argument, or a missing parameter file
        sys.exit(f"Error: {error}")
    try:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, _interrupt)
        realtime.limit_openmp_spinning()
        nodes = [factory() for factory in factories]
        with spinning([each for node in nodes for each in (node, *node.companions())]):
            realtime.freeze_garbage_collection()
            realtime.wait_for_a_signal()
    except KeyboardInterrupt:
        pass
    except FewshotError as error:
        sys.exit(f"Error: {error}")
    finally:
        rclpy.shutdown()


@contextmanager
def spinning(nodes: Sequence[ManagedNode]) -> Iterator[None]:
    """Starts the nodes, and at the end lets them finish and destroys them."""
    stop = threading.Event()
    with ExitStack() as stack:
        for node in nodes:
            stack.callback(node.destroy_node)
            stack.callback(node.close_servers)
            stack.callback(node.on_cleanup)
            if node.settings.autostart:
                if node.trigger_configure() != TransitionCallbackReturn.SUCCESS:
                    sys.exit(1)  # the node has logged why
                node.trigger_activate()
        for node in nodes:
            executor = SingleThreadedExecutor(context=node.context)
            executor.add_node(node)
            thread = threading.Thread(target=_spin, args=(node, executor, stop))
            stack.callback(executor.shutdown)
            thread.start()
            stack.callback(thread.join)
            stack.callback(executor.create_task, lambda: None)  # ends the wait in spin_once
            stack.callback(stop.set)
        yield


def _spin(node: ManagedNode, executor: SingleThreadedExecutor, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            executor.spin_once()
        except Exception as error:  # a fault in one callback must not stop the node
            node.complain(error)
    node.on_deactivate()
    deadline = time.monotonic() + LAST_ANSWERS_S
    while time.monotonic() < deadline:
        executor.spin_once(timeout_sec=0.05)


def _interrupt(*_: object) -> None:
    # A terminal and `ros2 launch` each send SIGINT. A further SIGTERM ends the process at once.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    raise KeyboardInterrupt


@contextmanager
def sole_server(node: Node, service: str) -> Iterator[None]:
    """Holds a name on this computer, which Linux frees however the process ends. Nothing listens.

    The ROS graph cannot decide this: it shows a newcomer late, and a killed node for 20 s more.
    """
    resolved = node.resolve_service_name(service)
    name = hashlib.sha256(f"{node.context.get_domain_id()} {resolved}".encode()).hexdigest()
    with socket.socket(socket.AF_UNIX) as claim:
        try:
            if sys.platform == "linux":
                claim.bind(f"\0fewshot_detection_ros {name}")
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            raise FewshotError(
                f"a learner already serves {resolved}; stop it, or give this one another namespace"
            ) from error
        yield
