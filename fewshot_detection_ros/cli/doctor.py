"""`fewshot doctor`: prints the findings of each check."""

from collections.abc import Iterable
from typing import Annotated

import typer

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import counted
from fewshot_detection_ros.core.settings import MemorySettings, NetworkSettings
from fewshot_detection_ros.doctor import Finding, install
from fewshot_detection_ros.doctor.camera import camera
from fewshot_detection_ros.sources.bags import BagTopics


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
