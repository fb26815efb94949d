"""A memory as one file. Writing it is safe while nodes use the memory."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.memory.contents import Contents
from fewshot_detection_ros.memory.database import FILE_NAME, Memory
from fewshot_detection_ros.memory.history import History


def backup(memory: Memory, path: Path) -> History:
    """Writes the present state alone: what was removed or undone does not travel with it."""
    _check_replaceable(path, memory)
    with reading_taught(memory) as source, draft_in(path.parent) as draft:
        present = replace(source.history.states[source.history.position], change="")
        history = replace(source.history, states=(present,), position=0)
        with draft.changing() as target:
            for frame in (frame for lesson in history.lessons for frame in lesson.frames):
                target.add_picture(source.jpeg(frame))
            target.store(history, source.model())
        draft.path.replace(path)
    return history


@contextmanager
def draft_in(folder: Path) -> Iterator[Memory]:
    """A new file, which is deleted unless the block moves it to its final name."""
    draft = Memory(folder, f".{uuid.uuid4().hex}.partial")
    try:
        yield draft
    finally:
        draft.path.unlink(missing_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)  # so that the new name outlasts a power cut
    finally:
        os.close(descriptor)


@contextmanager
def reading_taught(memory: Memory) -> Iterator[Contents]:
    """Refuses an empty memory, which is most likely a slip in a path."""
    with memory.reading() as contents:
        if not contents.history.lessons:
            raise FewshotError(f"nothing has been taught in {memory.path}")
        yield contents


def _check_replaceable(path: Path, memory: Memory) -> None:
    """Only an earlier backup is written over."""
    if path.is_dir():
        raise FewshotError(
            f"{path} is a folder; a backup is a file, such as {path / 'mine.backup'}"
        )
    if path.name == FILE_NAME or path.resolve().parent == memory.folder.resolve():
        raise FewshotError(f"{path} is a memory's own place; give the backup another")
    if path.exists():
        try:
            Memory.at(path).stamp()
        except FewshotError as error:
            raise FewshotError(f"{path} exists, and is not an earlier backup") from error
