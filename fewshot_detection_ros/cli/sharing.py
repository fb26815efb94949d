"""`fewshot export`, `merge`, `backup` and `restore`"""

from typing import Annotated

import typer

from fewshot_detection_ros.cli.options import open_detector
from fewshot_detection_ros.core.settings import (
    LearningSettings,
    MaskSettings,
    MemorySettings,
    NetworkSettings,
)


def export(
    folder: Annotated[str, typer.Argument(help="A new or empty folder.")],
    *,
    form: Annotated[str, typer.Option("--format", metavar="TEXT", help="coco or yolo.")] = "coco",
    masks: Annotated[
        bool, typer.Option("--masks", help="Give a mask to each box that was taught without one.")
    ] = False,
    memory: MemorySettings,
    masking: MaskSettings,
) -> None:
    """Write the memory's pictures and boxes as a data set, which `teach` reads back."""
    print(open_detector(memory, masking).export(folder, form, masks).message)


def merge(
    other: Annotated[str, typer.Argument(help="Another memory's folder, or a backup.")],
    learning: LearningSettings,
    networks: NetworkSettings,
) -> None:
    """Add another memory's lessons to this one."""
    open_detector(learning, networks).merge(other)


def backup(
    file: Annotated[str, typer.Argument(help="A new file, or an earlier backup to replace.")],
    memory: MemorySettings,
) -> None:
    """Copy the memory into one file. Nodes may be running."""
    print(open_detector(memory).backup(file).message)


def restore(
    file: Annotated[str, typer.Argument(help="A backup, or another memory's folder.")],
    memory: MemorySettings,
) -> None:
    """Put a backup in the memory's place. Nodes may be running, and `undo` takes it back."""
    open_detector(memory).restore(file)
