"""The launch files under the real `launch`, with a `pipeline` that only reports its parameters."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OURS = "$(find-pkg-share fewshot_detection_ros)/launch/fewshot.launch.xml"

pytestmark = pytest.mark.skipif(
    not (find_spec("launch_xml") and find_spec("ros2launch")), reason="needs ROS's launch packages"
)

REPORTER = """
import json, os, rclpy
from fewshot_detection_ros.nodes.learner import LearnerNode

rclpy.init()
node = LearnerNode()
report = {"memory": node._learning.memory, "keeps": node._keep_lessons}
report["wake_word"] = node._speech.wake_word
with open(os.environ["REPORTS"], "a") as reports:
    print(json.dumps([node.get_namespace(), report]), file=reports)
"""
CONSOLE = """
import json, os, rclpy
from fewshot_detection_ros.nodes.console import ConsoleNode

rclpy.init()
node = ConsoleNode()
report = [node._console.host, node._console.port, node.resolve_topic_name("image")]
with open(os.environ["REPORTS"], "a") as reports:
    print(json.dumps(["console", report]), file=reports)
"""
LAUNCH = """
import sys
from ros2launch.api import launch_a_launch_file

sys.exit(launch_a_launch_file(launch_file_path=sys.argv[1], launch_file_arguments=sys.argv[2:]))
"""


@pytest.fixture
def launch(tmp_path):
    """From a launch file's name or its XML, to each namespace's report."""
    share, lib = (tmp_path / each / "fewshot_detection_ros" for each in ("share", "lib"))
    index = tmp_path / "share/ament_index/resource_index/packages"
    for folder in (share, lib, index):
        folder.mkdir(parents=True)
    (index / "fewshot_detection_ros").touch()
    for name in ("launch", "config"):
        (share / name).symlink_to(ROOT / name)
    for name, script in (("pipeline", REPORTER), ("console", CONSOLE), ("replay", "")):
        (lib / name).write_text(f"#!{sys.executable}\n{script}")
        (lib / name).chmod(0o755)
    (tmp_path / "mine.yaml").write_text("/**: {ros__parameters: {wake_word: robot}}")
    prefixes = os.pathsep.join(filter(None, [str(tmp_path), os.getenv("AMENT_PREFIX_PATH")]))
    changes = {"AMENT_PREFIX_PATH": prefixes, "REPORTS": "reports", "ROS_HOME": str(tmp_path)}

    def launch(given, *arguments):
        path = share / "launch" / given
        if given.startswith("<"):
            (path := tmp_path / "parent.launch.xml").write_text(f"<launch>{given}</launch>")
        command = [sys.executable, "-c", LAUNCH, path, *arguments]
        subprocess.run(command, cwd=tmp_path, env=os.environ | changes, check=True, timeout=120)
        return dict(map(json.loads, (tmp_path / "reports").read_text().splitlines()))

    return launch


def include(**arguments):
    given = "".join(f'<arg name="{name}" value="{value}"/>' for name, value in arguments.items())
    return f'<include file="{OURS}">{given}</include>'


def column(reports, name):
    return {namespace: report[name] for namespace, report in reports.items()}


def test_the_command_line_s_arguments_arrive(launch):
    reports = launch("fewshot.launch.xml", "memory:=007", "params_file:=mine.yaml")
    assert reports == {"/": {"memory": "007", "keeps": True, "wake_word": "robot"}}


def test_the_console_is_launched_on_request(launch):
    reports = launch("fewshot.launch.xml", "console:=true", "console_port:=9000", "image:=/eye")
    assert reports["console"] == ["127.0.0.1", 9000, "/eye"]


def test_each_robot_has_its_own_memory(launch):
    pushed = f'<group><push_ros_namespace namespace="c"/>{include(namespace="")}</group>'
    parent = include(namespace="a") + include(namespace="b") + pushed
    parent += include(namespace="d", memory="/mine") + include(namespace="e")
    own = {f"/{name}": f"~/.ros/{name}/fewshot_memory" for name in "abce"}
    assert column(launch(parent), "memory") == own | {"/d": "/mine"}


def test_only_a_params_file_that_is_passed_on_counts(launch):
    parent = '<arg name="params_file" default="mine.yaml"/>' + include(namespace="a")
    parent += include(namespace="b", params_file="$(var params_file)")
    assert column(launch(parent), "wake_word") == {"/a": "", "/b": "robot"}


def test_our_defaults_do_not_reach_what_is_launched_next(launch):
    parent = include(namespace="a") + '<arg name="source" default="colour"/>'
    parent += '<arg name="params_file" default="theirs"/>'
    parent += include(namespace="$(var params_file)_$(var source)")
    assert set(launch(parent)) == {"/a", "/theirs_colour"}


@pytest.mark.parametrize(("more", "keeps"), [([], False), (["keep_lessons:=true"], True)])
def test_a_replay_works_on_a_copy_unless_told_otherwise(launch, more, keeps):
    reports = launch("replay.launch.xml", "bag:=b", "memory:=/m", "params_file:=mine.yaml", *more)
    assert reports == {"/": {"memory": "/m", "keeps": keeps, "wake_word": "robot"}}
