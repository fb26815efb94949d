"""`fewshot demo` as a user runs it: the real networks, the real executable, and DDS."""

import os
import re
import subprocess
import sys

import pytest

from fewshot_detection_ros.sources.pictures import read_picture
from fewshot_detection_ros.sources.videos import Video

pytest.importorskip("rclpy")


def run_demo(folder, *options):
    return subprocess.run(
        [sys.executable, "-m", "fewshot_detection_ros.cli", "demo", "--short", *options],
        cwd=folder,
        env=os.environ | {"ROS_HOME": str(folder / "ros")},
        capture_output=True,
        text=True,
        timeout=900,
    )


def test_three_objects_are_taught_by_stereo_and_found_in_a_new_scene(tmp_path):
    demo = run_demo(tmp_path)
    assert demo.returncode == 0, demo.stderr
    assert "staged" in demo.stdout
    # It runs in real time, so which frames are taught varies. test_accuracy.py is the exact check.
    # Nine runs had hit rates of 93 to 100% and 0 to 10 wrong boxes, and always found these two.
    for label in ("cup", "patch"):
        assert int(re.search(rf"{label} +45 +(\d+)%", demo.stdout)[1]) >= 90, demo.stdout
    assert int(re.search(r"Hit rate: (\d+)%", demo.stdout)[1]) >= 85, demo.stdout
    assert int(re.search(r"(\d+) wrong boxes", demo.stdout)[1]) <= 20, demo.stdout

    assert [path.name for path in tmp_path.iterdir()] == ["fewshot_demo"]
    folder = tmp_path / "fewshot_demo"
    assert sum(1 for _ in Video(folder / "demo.mp4")) > 45
    assert read_picture(folder / "demo.jpg").std() > 20
    assert "Traceback" not in (folder / "nodes.log").read_text()


def test_nodes_that_cannot_start_end_the_demo_with_their_reason(tmp_path):
    demo = run_demo(tmp_path, "--device", "abacus")
    assert demo.returncode == 1
    assert re.fullmatch(r"error: the nodes stopped: .*abacus.*", demo.stderr.splitlines()[-1])
    assert "Traceback" not in demo.stderr
