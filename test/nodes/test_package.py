"""The interfaces, launch files, configuration and reference agree with the nodes."""

import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from rclpy.node import Node
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray, LabelInfo, VisionInfo

from benchmarks.common import until
from benchmarks.rig import EXECUTABLES
from fewshot_detection_ros.nodes.console import ConsoleNode
from fewshot_detection_ros.nodes.detector import DetectorNode
from fewshot_detection_ros.nodes.learner import LearnerNode
from fewshot_detection_ros.nodes.parameters import declare
from fewshot_detection_ros.nodes.replay import BagSettings, ReplaySettings
from fewshot_detection_ros.nodes.stereo_box import StereoBoxNode

ROOT = Path(__file__).parents[2]
KINDS = StereoBoxNode, LearnerNode, DetectorNode, ConsoleNode
BUILT_IN = {"use_sim_time", "start_type_description_service"}
UPSTREAM_HASHES = {
    Detection2DArray: "214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968",
    Detection3DArray: "793f5eab9595ac1c0da07873cc859db42eae51f0ee76056db8562515d830e018",
    LabelInfo: "3d37df4015cdf660cc851c51897f2acd957e1ca6205ba0a99aebffb9406b0783",
    VisionInfo: "95d3116a17484ad91c9a2686e1d54890bbfc3ff6c6a2de137738c4950d45d284",
    TFMessage: "e369d0f05a23ae52508854b66f6aa0437f3449d652e8cbf22d5abe85d020f087",
}


@pytest.fixture(scope="module")
def declared(context):
    """Each parameter's default, its descriptor, and the nodes that have it."""
    found = {}
    for kind in KINDS:
        node = kind(context=context)
        for name, parameter in node.get_parameters_by_prefix("").items():
            entry = parameter.value, node.describe_parameter(name), []
            found.setdefault(name, entry)[2].append(node.get_name())
        node.destroy_node()
    return {name: entry for name, entry in found.items() if name not in BUILT_IN}


@pytest.mark.parametrize("kind", UPSTREAM_HASHES, ids=lambda kind: kind.__name__)
def test_our_copies_of_upstream_s_types_are_the_same_on_the_wire(client, kind):
    client.advertise(kind, "topic", listeners=0)
    (publisher,) = until(lambda: client.get_publishers_info_by_topic("topic"))
    assert str(publisher.topic_type_hash) == f"RIHS01_{UPSTREAM_HASHES[kind]}"


def test_launch_files_name_executables_parameters_and_topics_that_exist(
    start, client, context, declared, namespace
):
    nodes = [start(StereoBoxNode, source=each)[0] for each in ("depth", "disparity", "stereo")]
    topics = {each.topic for node in nodes + start(DetectorNode) for each in node.inputs}
    replay = Node("replay", context=context)
    for group in (BagSettings, ReplaySettings):
        declare(replay, group)
    parameters = {
        "pipeline": {*declared, *BUILT_IN},
        "console": {name for name, (*_, nodes) in declared.items() if "console" in nodes}
        | BUILT_IN,
        "replay": set(replay.get_parameters_by_prefix("")),
    }
    replay.destroy_node()

    launched = set()
    for path in (ROOT / "launch").glob("*.launch.xml"):
        launch = ElementTree.parse(path).getroot()
        used = set(re.findall(r"\$\(var (\w+)\)", path.read_text()))
        used = {name.removeprefix("fewshot_") for name in used}  # by way of arguments.launch.py
        assert used == {each.get("name") for each in launch.findall("group/arg")}
        for node in launch.iter("node"):
            launched.add(node.get("exec"))
            assert (EXECUTABLES / node.get("exec")).exists()
            assert {each.get("name") for each in node.findall("param[@name]")} <= parameters[
                node.get("exec")
            ]
            assert {f"{namespace}/{each.get('from')}" for each in node.iter("remap")} <= topics
    assert launched == {"console", "pipeline", "replay"}


def test_every_file_of_the_package_is_shipped(tmp_path):
    def files(root):
        found = (root / "fewshot_detection_ros").rglob("[!.]*.*")
        return {path.relative_to(root) for path in found if path.suffix != ".pyc"}

    build = [sys.executable, "setup.py", "--quiet", "build_py", "--build-lib", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    assert files(tmp_path) == files(ROOT)


def test_the_configuration_file_holds_every_default(declared):
    text = (ROOT / "config/fewshot.yaml").read_text()
    uncommented = re.sub(r"(?m)^    # (?!qos)(\w+):", r"    \1:", text)
    values = yaml.safe_load(uncommented)["/**"]["ros__parameters"]
    assert values == {name: default for name, (default, _, _) in declared.items()}


def test_the_reference_lists_every_parameter(declared):
    rows = []
    for name, (default, descriptor, nodes) in sorted(declared.items()):
        ranges = [
            f"From {r.from_value:g} to {r.to_value:g}."
            for r in (*descriptor.floating_point_range, *descriptor.integer_range)
        ]
        meaning = " ".join([descriptor.description, descriptor.additional_constraints, *ranges])
        shown = str(default).lower() if isinstance(default, bool) else str(default) or '""'
        rows.append(f"| `{name}` | {', '.join(nodes)} | `{shown}` | {' '.join(meaning.split())} |")
    table = "\n".join(rows)
    assert f"|---|\n{table}\n\n" in (ROOT / "docs/nodes.md").read_text(), (
        f"it should read:\n{table}"
    )
