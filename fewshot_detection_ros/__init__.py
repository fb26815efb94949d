"""Show a robot an object, name it, and have it detected seconds later."""

import os
from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fewshot_detection_ros.api import ObjectDetector
    from fewshot_detection_ros.core.boxes import Detections
    from fewshot_detection_ros.core.errors import FewshotError

__all__ = ["Detections", "FewshotError", "ObjectDetector"]
_HOMES = {"Detections": "core.boxes", "FewshotError": "core.errors", "ObjectDetector": "api"}

# A robot's process sends no telemetry. ONNX Runtime starts its own as soon as it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

# rosidl generates the msg, srv and action subpackages elsewhere; a source checkout must see them.
__path__ = extend_path(__path__, __name__)


def __getattr__(name: str) -> Any:
    """Each is imported when it is asked for, so a node that wants a message type pays nothing."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
