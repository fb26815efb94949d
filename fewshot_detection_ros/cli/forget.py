"""`fewshot forget`"""

from typing import Annotated

import typer

from fewshot_detection_ros.cli.learning import open_learner, taught_label
from fewshot_detection_ros.settings import LearningSettings, NetworkSettings


def forget(
    label: Annotated[str, typer.Argument(help="The object, as `list` prints it.")],
    learning: LearningSettings,
    networks: NetworkSettings,
) -> None:
    """Remove an object and its frames from the memory."""
    label = taught_label(label, learning)
    print(open_learner(learning, networks).forget(label).message)
