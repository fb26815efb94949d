"""One learner for each name: a second would carry out every request again."""

import errno
import hashlib
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rclpy.node import Node

from fewshot_detection_ros.core.errors import FewshotError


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
