"""Configures a detector node for each extra camera, sharing the first's process and networks."""

import re
import sys
from collections.abc import Iterator
from typing import Any

from rclpy.node import Node
from rclpy.parameter import Parameter

from fewshot_detection_ros.core.errors import FewshotError


def camera_options(first: Node, cameras: str, memory: str) -> Iterator[dict[str, Any]]:
    """Yields each extra node's options: the first's parameters and model, in a sub-namespace."""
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
                *_without_relative_remaps(sys.argv[1:]),
            ],
            "parameter_overrides": [Parameter("memory", value=memory)],
        }


def _without_relative_remaps(arguments: list[str]) -> list[str]:
    """Drops remaps such as `image:=...`, which are the first camera's. Others use full names."""
    kept = []
    words = iter(arguments)
    for word in words:
        if word not in ("-r", "--remap"):
            kept.append(word)
        elif (rule := next(words)).startswith("/"):
            kept += [word, rule]
    return kept
