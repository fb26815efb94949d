"""Runs an installed node executable, on a ROS graph that stays on this computer."""

import json
import os
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from fewshot_detection_ros.core.errors import FewshotError

PACKAGE = "fewshot_detection_ros"
STOP_TIMEOUT_S = 20


def installed_file(folder: str, name: str) -> Path:
    """Finds a file that pip or colcon put under <prefix>/<folder>/fewshot_detection_ros/."""
    beside_the_code = map(str, Path(__file__).parents)  # <prefix>/lib/python3.x/site-packages/...
    workspaces = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
    for prefix in (*beside_the_code, sysconfig.get_path("data"), *filter(None, workspaces)):
        if (path := Path(prefix, folder, PACKAGE, name)).is_file():
            return path
    raise FewshotError(f"{folder}/{PACKAGE}/{name} is not installed under {sys.prefix}")


def keep_dds_on_loopback() -> None:
    """Keeps this process's DDS, and its children's, on loopback. Call it before `rclpy.init`."""
    profile = str(installed_file("share", "config/fastdds_loopback.xml"))
    os.environ.update(
        RMW_IMPLEMENTATION="rmw_fastrtps_cpp",
        ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST",
        FASTDDS_DEFAULT_PROFILES_FILE=profile,  # Kilted
        FASTRTPS_DEFAULT_PROFILES_FILE=profile,  # Humble and Jazzy
        ROS_DOMAIN_ID=str(20 + os.getpid() % 80),  # apart from a robot's nodes on this computer
    )
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        os.environ.pop(name, None)


def ros_arguments(namespace: str) -> list[str]:
    """Sets the namespace, writes nothing to ~/.ros/log, and hides a warning about the profile.

    Fast DDS would warn that its profile is also given under the variable's older name.
    """
    quiet = "--disable-external-lib-logs", "--log-level", "rmw_fastrtps_shared_cpp:=error"
    return ["--ros-args", "-r", f"__ns:={namespace}", *quiet]


@contextmanager
def running(
    executable: str, namespace: str, parameters: Mapping[str, object], log: Path
) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs the executable, with its output going to `log`, until the block ends."""
    command = [str(installed_file("lib", executable)), *ros_arguments(namespace)]
    for name, value in parameters.items():
        command += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]  # JSON is YAML
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT
        )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
