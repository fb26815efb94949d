"""The commands that look into the memory, edit it and share it."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from fewshot_detection_ros.cli.options import AsJson, open_detector, parse_box
from fewshot_detection_ros.cli.terminal import print_json, print_table
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import (
    HeadSettings,
    LearningSettings,
    MaskSettings,
    MemorySettings,
    NetworkSettings,
)
from fewshot_detection_ros.memory import catalogue
from fewshot_detection_ros.sources.pictures import SUFFIXES, is_picture, write_picture

log = logging.getLogger(__name__)

Label = Annotated[str, typer.Argument(help="The object, as `list` prints it.")]
LessonId = Annotated[int, typer.Option(metavar="ID", help="As `lessons` prints it.")]
FRAME = typer.Option(metavar="N", help="The frame's number, as `show` draws it.")


def list_objects(*, as_json: AsJson = False, memory: MemorySettings) -> None:
    """List the objects that have been taught."""
    objects = open_detector(memory).objects().items()
    if as_json:
        print_json([{"label": label, "frames": frames} for label, frames in objects])
    elif objects:
        print_table(("object", "frames"), objects)
    else:
        log.info("nothing has been taught yet in %s", memory.memory)


def lessons(*, as_json: AsJson = False, memory: MemorySettings, networks: NetworkSettings) -> None:
    """List every lesson and correction, with the frames that are used and dropped."""
    entries = open_detector(memory, networks).lessons()
    if as_json:
        print_json(entries)
    elif entries:
        headings = "id", "kind", "objects", "time", "frames", "used", "dropped"
        print_table(headings, map(_row, entries))
    else:
        log.info("nothing has been taught yet in %s", memory.memory)


def show(
    label: Annotated[str | None, typer.Argument(help="The object, as `list` prints it.")] = None,
    *,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The picture to write.")],
    lesson: Annotated[int | None, typer.Option(metavar="ID", help="Only this lesson.")] = None,
    memory: MemorySettings,
    networks: NetworkSettings,
) -> None:
    """Draw what was learnt of an object as a contact sheet, with each frame's number."""
    if not is_picture(out):
        raise FewshotError(f"--out names a picture, so it ends in one of {', '.join(SUFFIXES)}")
    sheet_rgb = open_detector(memory, networks).show(label, lesson)
    out.expanduser().parent.mkdir(parents=True, exist_ok=True)
    write_picture(out.expanduser(), sheet_rgb)


def _row(lesson: catalogue.LessonEntry) -> tuple[object, ...]:
    labels = ", ".join(lesson["labels"]) or "none of these"
    time = (lesson["time"] or "")[:16].replace("T", " ")
    dropped = catalogue.in_words({why: len(frames) for why, frames in lesson["dropped"].items()})
    if lesson["not_stored"]:
        dropped += f" (not stored: {catalogue.in_words(lesson['not_stored'])})"
    counts = lesson["frames"], lesson["used"]
    return lesson["id"], lesson["kind"], labels, time, *counts, dropped.strip()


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
        bool, typer.Option("--erase", help="At once and for good, so that no undo brings it back.")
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
