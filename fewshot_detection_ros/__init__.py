"""Show a robot an object, name it, and have it detected seconds later."""

import os
from pkgutil import extend_path

# A robot's process sends no telemetry. ONNX Runtime starts its own as soon as it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

# rosidl generates the msg, srv and action subpackages elsewhere; a source checkout must see them.
__path__ = extend_path(__path__, __name__)
