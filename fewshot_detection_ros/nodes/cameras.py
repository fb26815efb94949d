"""A detector node for each further camera, in the first one's process and on its networks."""

import re
import sys
from collections.abc import Iterator
from typing import Any

from rclpy.node import Node
from rclpy.parameter import Parameter

from fewshot_detection_ros.core.errors import FewshotError


def camera_options(first: Node, cameras: str, memory: str) -> Iterator[dict[str, Any]]:
    """Each has the process's parameters and the first's model, in a namespace below the first's."""
    names = cameras.replace(",", " ").split()
    for name in names:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}", name) or names.count(name) > 1:
            raise FewshotError(f"more_cameras takes distinct, plain names, not {name!r}")
        yield {
            "context": first.context,
            "namespace": f"{first.get_namespace().rstrip('/')}/{name}",
            "use_global_arguments": False,
            "cli_args": [
                *("--ros-args", "-r", f"model:={first.resolve_topic_name('model')}", "--"),
                *_without_relative_rules(sys.argv[1:]),
            ],
            "parameter_overrides": [Parameter("memory", value=memory)],
        }


def _without_relative_rules(arguments: list[str]) -> list[str]:
    """`image:=...` is the first camera's. Another's topics are remapped by their full names."""
    kept = []
    words = iter(arguments)
    for word in words:
        if word not in ("-r", "--remap"):
            kept.append(word)
        elif (rule := next(words)).startswith("/"):
            kept += [word, rule]
    return kept
