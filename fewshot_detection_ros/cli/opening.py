"""The `ObjectDetector` that a command works through."""

from functools import partial

from fewshot_detection_ros.api import ObjectDetector
from fewshot_detection_ros.cli.terminal import progress
from fewshot_detection_ros.settings import Settings


def open_detector(*groups: Settings) -> ObjectDetector:
    """It shows a lesson's progress, and prints each change once that is stored."""
    return ObjectDetector(
        progress=partial(progress, description="Looking"),
        on_change=lambda outcome: print(outcome.message, flush=True),
        **{name: value for group in groups for name, value in group.keywords().items()},
    )
