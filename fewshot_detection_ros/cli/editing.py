"""`fewshot rename`, `remove`, `rebox`, `forget`, `undo`, `redo` and `retrain`"""

from typing import Annotated

import typer

from fewshot_detection_ros.cli.options import open_detector, parse_box
from fewshot_detection_ros.core.settings import HeadSettings, LearningSettings, NetworkSettings

Label = Annotated[str, typer.Argument(help="The object, as `list` prints it.")]
LessonId = Annotated[int, typer.Option(metavar="ID", help="As `lessons` prints it.")]
FRAME = typer.Option(metavar="N", help="The frame's number, as `show` draws it.")


def rename(
    old: Label,
    new: Annotated[str, typer.Argument(help="Its new label.")],
    *,
    merge: Annotated[
        bool, typer.Option("--merge", help="NEW is another name for the same object: join them.")
    ] = False,
    learning: LearningSettings,
    networks: NetworkSettings,
) -> None:
    """Give an object another label."""
    open_detector(learning, networks).rename(old, new, merge)


def remove(
    *,
    lesson: LessonId,
    frame: Annotated[int | None, FRAME] = None,
    erase: Annotated[
        bool, typer.Option("--erase", help="At once and for good. Nothing before can be undone.")
    ] = False,
    learning: LearningSettings,
    networks: NetworkSettings,
) -> None:
    """Take out a lesson, a correction or a single frame."""
    open_detector(learning, networks).remove(lesson, frame, erase)


def rebox(
    *,
    lesson: LessonId,
    frame: Annotated[int, FRAME],
    box: Annotated[str, typer.Option(metavar="X1,Y1,X2,Y2", help="The new corners, in pixels.")],
    label: Annotated[str | None, typer.Option(help="Its label, if that was wrong too.")] = None,
    learning: LearningSettings,
    networks: NetworkSettings,
) -> None:
    """Change a stored box: the frame's only one, or the one that the new box overlaps most."""
    open_detector(learning, networks).rebox(lesson, frame, parse_box(box) or [], label)


def forget(label: Label, learning: LearningSettings, networks: NetworkSettings) -> None:
    """Erase an object and its frames. This cannot be undone."""
    open_detector(learning, networks).forget(label)


def undo(learning: LearningSettings, networks: NetworkSettings) -> None:
    """Take back the last change."""
    open_detector(learning, networks).undo()


def redo(learning: LearningSettings, networks: NetworkSettings) -> None:
    """Bring back what was last undone."""
    open_detector(learning, networks).redo()


def retrain(
    learning: LearningSettings, head_settings: HeadSettings, networks: NetworkSettings
) -> None:
    """Change the memory's head or networks, training again from the frames that it keeps."""
    open_detector(learning, networks, head_settings).retrain()
