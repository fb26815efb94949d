"""Whether the libraries, ROS, the device, the networks and the memory are fit for use."""

import os
import platform
from collections.abc import Iterator
from importlib import import_module

import fewshot_detection_ros
from fewshot_detection_ros.core.errors import FewshotError, first_line
from fewshot_detection_ros.core.settings import NetworkSettings
from fewshot_detection_ros.doctor import Finding
from fewshot_detection_ros.memory.database import Memory

LIBRARIES = ("numpy", "torch", "cv2", "transformers", "onnxruntime", "sklearn")
ROS_MODULES = ("rclpy", "vision_msgs.msg", "tf2_msgs.msg", "fewshot_detection_ros.srv")


def libraries() -> Iterator[Finding]:
    versions = [f"Python {platform.python_version()}"]
    for name in LIBRARIES:
        try:
            versions.append(f"{name} {import_module(name).__version__}")
        except Exception as error:  # builds that do not suit each other fail in many ways
            yield Finding("fault", "libraries", f"{name} cannot be imported: {first_line(error)}")
            return
    try:
        import_module("torch").zeros(1).numpy()
    except RuntimeError:
        yield Finding("fault", "libraries", "this torch was built for NumPy 1; install 'numpy<2'")
        return
    yield Finding("ok", "libraries", ", ".join(versions))
    if "ObjectDetector" not in getattr(fewshot_detection_ros, "__all__", ()):
        cause = "the build replaced its __init__.py, which turns the libraries' telemetry off"
        yield Finding("fault", "package", f"{cause}; delete build/ and install/, and build again")


def ros() -> Iterator[Finding]:
    for name in ROS_MODULES:
        try:
            import_module(name)
        except ImportError as error:
            text = f"{first_line(error)}, so the nodes cannot run; source ROS and the workspace"
            yield Finding("warning", "ROS", text)
            return
    if not hasattr(import_module("vision_msgs.msg"), "LabelInfo"):
        yield Finding("fault", "ROS", "vision_msgs is older than 4.1")
        return
    middleware = import_module("rclpy.utilities").get_rmw_implementation_identifier()
    yield Finding("ok", "ROS", f"{middleware}, domain {os.environ.get('ROS_DOMAIN_ID') or 0}")


def device(settings: NetworkSettings) -> Iterator[Finding]:
    from fewshot_detection_ros.perception.networks.hardware import gpu_fault
    from fewshot_detection_ros.perception.networks.runtime import Runtime

    try:
        runtime = Runtime.choose(settings)
    except FewshotError as error:
        yield Finding("fault", "device", str(error))
        return
    yield Finding("ok", "device", str(runtime))
    if settings.device == "auto" and (fault := gpu_fault()):
        yield Finding("warning", "device", fault)
    if runtime.precision == "int8" and not runtime.kernels and platform.machine() == "x86_64":
        yield Finding("warning", "device", "the x86 kernels are not in use, which is slower")


def networks(settings: NetworkSettings) -> Iterator[Finding]:
    """Nothing is downloaded."""
    from fewshot_detection_ros.perception.networks.checkpoint import Checkpoint, on_disk
    from fewshot_detection_ros.perception.networks.owlvit import vocabulary

    for name, family in ((settings.region_network, "owlvit"), (settings.detail_network, "dinov2")):
        if on_disk(name) is None:
            text = f"{name} is not on this computer, so the first start needs the internet"
            yield Finding("warning", "networks", text)
            continue
        try:
            checkpoint = Checkpoint(name, family)
            if family == "owlvit":
                vocabulary(checkpoint)
            yield Finding("ok", "networks", f"{name} is on this computer")
        except FewshotError as error:
            yield Finding("fault", "networks", str(error))


def memory(folder: str) -> Iterator[Finding]:
    try:
        yield Finding("ok", "memory", f"{Memory(folder).history().summary}, in {folder}")
    except FewshotError as error:
        yield Finding("fault", "memory", str(error))
