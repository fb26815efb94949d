"""The commands that work with running nodes or a camera: `demo`, `replay` and `doctor`."""

import logging
import signal
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fewshot_detection_ros.cli.terminal import print_table
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import counted
from fewshot_detection_ros.core.settings import MemorySettings, NetworkSettings
from fewshot_detection_ros.doctor import Finding, install
from fewshot_detection_ros.doctor.camera import camera
from fewshot_detection_ros.nodes.settings import ReplaySettings
from fewshot_detection_ros.sources.bags import BagTopics

logger = logging.getLogger(__name__)


def demo(
    networks: NetworkSettings,
    out: Annotated[Path, typer.Option(help="The folder for the video.")] = Path("fewshot_demo"),
    short: Annotated[bool, typer.Option("--short", help="Briefer lessons and one scene.")] = False,
) -> None:
    """Run the real nodes on a staged stereo lesson, and leave an annotated video."""
    try:
        from fewshot_detection_ros.demo.run import run_demo
    except ModuleNotFoundError as error:
        raise FewshotError(f"the demo needs ROS 2, and {error.name} is not installed") from error

    logger.info(
        "This demo is staged: its objects are flat cut-outs of real photographs, moved in front "
        "of others. The nodes, the networks and the figures are real. Your own memory is not used."
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the nodes are stopped too
    score = run_demo(out, asdict(networks), short)

    rows = [(label, score.shown[label], f"{score.hit_rate(label):.0%}") for label in score.labels]
    print_table(("Object", "Frames", "Found"), rows)
    print(
        f"\nHit rate: {score.hit_rate():.0%} in staged scenes (the right label, at IoU 0.5 or more)"
        f"\nAnswered: {score.answered} of {score.frames} frames, {score.wrong_boxes} wrong boxes"
        f"\nVideo:    {out / 'demo.mp4'}"
    )


def replay(
    bag: Annotated[
        str, typer.Argument(help="A ROS 2 bag's folder, or a .mcap, .db3 or .bag file.")
    ],
    settings: ReplaySettings,
) -> None:
    """Publish a bag and /clock on the ROS graph, where `ros2 bag play` is not installed."""
    try:
        from fewshot_detection_ros.nodes import replay as node
    except ModuleNotFoundError as error:
        raise FewshotError(f"replay needs ROS 2, and {error.name} is not installed") from error
    node.replay(lambda _: (bag, settings), [])


def doctor(
    *,
    seconds: Annotated[
        float, typer.Option(min=0.5, max=600, metavar="X", help="How long to time the camera.")
    ] = 3.0,
    memory: MemorySettings,
    networks: NetworkSettings,
    topics: BagTopics,
) -> None:
    """Check the install and a live camera, and print the line that launches the nodes on it."""
    levels: list[str] = []

    def report(findings: Iterable[Finding]) -> bool:
        """Prints the findings, and returns whether all of them are "ok"."""
        start = len(levels)
        for level, subject, text in findings:
            levels.append(level)
            print(f"{level:<8} {subject:<12} {text}", flush=True)
        return set(levels[start:]) == {"ok"}

    if report(install.libraries()):
        report(install.device(networks))
        report(install.networks(networks))
    report(install.memory(memory.memory))
    if report(install.ros()):
        from fewshot_detection_ros.nodes.survey import surveying

        with surveying() as survey:
            report(camera(survey, topics, seconds))
    if faults := levels.count("fault"):
        raise FewshotError(f"found {counted(faults, 'fault')}")
