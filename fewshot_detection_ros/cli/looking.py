"""`fewshot list`, `lessons` and `show`"""

import logging
from pathlib import Path
from typing import Annotated

import typer

from fewshot_detection_ros.cli.options import AsJson, open_detector
from fewshot_detection_ros.cli.terminal import print_json, print_table
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import MemorySettings, NetworkSettings
from fewshot_detection_ros.memory import catalogue
from fewshot_detection_ros.sources.pictures import SUFFIXES, is_picture, write_picture

log = logging.getLogger(__name__)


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
    return (
        lesson["id"],
        lesson["kind"],
        labels,
        time,
        lesson["frames"],
        lesson["used"],
        dropped.strip(),
    )
