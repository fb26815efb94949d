"""`fewshot rename`"""

from typing import Annotated

import typer

from fewshot_detection_ros.cli.learning import open_learner, taught_label
from fewshot_detection_ros.limits import clean_label
from fewshot_detection_ros.settings import LearningSettings, NetworkSettings


def rename(
    old: Annotated[str, typer.Argument(help="The object, as `list` prints it.")],
    new: Annotated[str, typer.Argument(help="Its new label.")],
    learning: LearningSettings,
    networks: NetworkSettings,
) -> None:
    """Give an object another label."""
    old, new = taught_label(old, learning), clean_label(new)
    print(open_learner(learning, networks).rename(old, new).message)
