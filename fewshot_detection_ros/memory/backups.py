"""Backing a memory up as one file, and restoring it. Both are safe while nodes use the memory."""

import os
import uuid
from dataclasses import replace
from pathlib import Path

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.memory import edits
from fewshot_detection_ros.memory.contents import Contents, DamagedError
from fewshot_detection_ros.memory.database import FILE_NAME, Memory
from fewshot_detection_ros.memory.edits import Outcome


def backup(memory: Memory, path: Path) -> Outcome:
    """The present state alone: what was removed or undone does not travel with it."""
    _check_replaceable(path, memory)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    with memory.reading() as source:
        history = _not_empty(source, memory).history.without_past()
        history = replace(history, states=(replace(history.states[0], change=""),))
        try:
            with Memory(partial.parent, partial.name).changing(shared=False) as target:
                _copy_pictures(source, target)
                target.store(history, source.model())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    _flush(path.parent)
    return Outcome(f"Backed up {edits.summary(history)} to {path}.", history.version)


def restore(memory: Memory, other: Memory) -> Outcome:
    """A memory that is too damaged to change is set aside, once the backup has proved sound."""
    with other.reading() as source:
        _not_empty(source, other).model()
        for lesson in source.history.lessons:
            for frame in lesson.frames:
                source.jpeg(frame)
        try:
            return _restore(memory, source)
        except DamagedError:
            aside = memory.set_aside()
            outcome = _restore(memory, source)
            return replace(outcome, message=f"{outcome.message} The damaged memory is in {aside}.")


def _restore(memory: Memory, source: Contents) -> Outcome:
    with memory.changing() as target:
        history, message = edits.restore(target.history, source.history)
        _copy_pictures(source, target)
        target.store(history, source.model())
    return Outcome(message, history.version)


def _copy_pictures(source: Contents, target: Contents) -> None:
    for lesson in source.history.lessons:
        for frame in lesson.frames:
            target.add_picture(source.jpeg(frame))


def _not_empty(contents: Contents, memory: Memory) -> Contents:
    """An empty one is most likely a slip in a path, and would take a good one's place."""
    if not contents.history.lessons:
        raise FewshotError(f"nothing has been taught in {memory.path}")
    return contents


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


def _flush(folder: Path) -> None:
    """So that the new name outlasts a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
