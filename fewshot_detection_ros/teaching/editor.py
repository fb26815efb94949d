"""`Editor`: looking into a memory and editing it, for Python and the learner node alike."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from fewshot_detection_ros.core.boxes import Array, in_picture
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import clean_label
from fewshot_detection_ros.memory import backups, catalogue, edits, jpeg
from fewshot_detection_ros.memory.contact_sheet import contact_sheet
from fewshot_detection_ros.memory.contents import Contents
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.edits import Edit, Outcome
from fewshot_detection_ros.memory.history import Usage
from fewshot_detection_ros.memory.lessons import StoredLesson
from fewshot_detection_ros.memory.sightings import SightingQueue
from fewshot_detection_ros.memory.spool import View
from fewshot_detection_ros.sources.datasets import exports

if TYPE_CHECKING:  # it brings torch
    from fewshot_detection_ros.training.learner import Learner


class Editor:
    """A `learner` takes seconds to make, so it is asked for only once there is training to do."""

    def __init__(self, memory: Memory, learner: Callable[[], "Learner"]) -> None:
        self._memory = memory
        self._learner = learner
        self._queue = SightingQueue(memory.folder)

    def lessons(self) -> list[catalogue.LessonEntry]:
        with self._memory.reading() as contents:
            usage = self._usage(contents)
            return [catalogue.entry(lesson, usage) for lesson in contents.history.lessons]

    def overview(self) -> catalogue.Overview:
        with self._memory.reading() as contents:
            return catalogue.overview(contents.history, self._usage(contents))

    def frames(self, lesson_id: int) -> list[catalogue.FrameEntry]:
        with self._memory.reading() as contents:
            lesson = contents.history.lesson(lesson_id)
            usage = self._usage(contents)
            return [catalogue.frame_entry(lesson, frame, usage) for frame in lesson.frames]

    def picture(self, name: str) -> bytes:
        with self._memory.reading() as contents:
            return contents.picture(name)

    def pack(self, format_name: str) -> IO[bytes]:
        """A "backup", or a zip of a data set, in a file that goes when it is closed."""
        if not self._memory.objects():
            raise FewshotError("nothing has been taught yet")
        with TemporaryDirectory(prefix="fewshot_") as folder:
            path = Path(folder, "memory")
            if format_name == "backup":
                backups.backup(self._memory, path)
                return path.open("rb")
            with self._memory.reading() as contents:
                exports.export(contents, path, format_name, None)
            return Path(shutil.make_archive(str(path), "zip", path)).open("rb")

    def show(self, label: str | None, lesson_id: int | None) -> Array:
        if label is None and lesson_id is None:
            raise FewshotError("give an object's label or a lesson's id, to say what to show")
        with self._memory.reading() as contents:
            history = contents.history
            label = None if label is None else history.known(label)
            lessons = history.lessons if lesson_id is None else (history.lesson(lesson_id),)
            if not (lessons := tuple(e for e in lessons if label in (None, *e.labels))):
                raise FewshotError(f'lesson {lesson_id} does not show "{label}"')
            return contact_sheet(contents, lessons, label, self._usage(contents))

    def forget(self, label: str) -> Outcome:
        label = self._memory.history().known(label)
        outcome = self._apply(partial(edits.forget, label=label))
        self._queue.forget(label)
        return outcome

    def rename(self, old: str, new: str, merge: bool = False) -> Outcome:
        """With `merge`, the new label may be another object's, and the two become one."""
        history = self._memory.history()
        old = history.known(old)
        new = clean_label(new)
        if merge and new in history.objects:
            outcome = self._apply(partial(edits.join, old=old, new=new))
        else:
            with self._memory.changing() as contents:
                history, message = edits.rename(contents.history, old, new)
                contents.store(history)
            outcome = Outcome(message, history.version)
        self._queue.rename(old, new)
        return outcome

    def remove(self, lesson_id: int, frame: int | None = None, erase: bool = False) -> Outcome:
        return self._apply(partial(edits.remove, lesson_id=lesson_id, number=frame, erase=erase))

    def rebox(
        self,
        lesson_id: int,
        frame: int,
        box_xyxy: ArrayLike,
        label: str | None = None,
        which: int | None = None,
    ) -> Outcome:
        with self._memory.reading() as contents:
            stored = contents.history.lesson(lesson_id).frame(frame)
            height, width = jpeg.decode(contents.jpeg(stored)).shape[:2]
        (inside,) = in_picture(np.array([box_xyxy], np.float32), width, height).tolist()
        return self._apply(
            lambda now: edits.rebox(now, lesson_id, frame, tuple(inside), label, which)
        )

    def undo(self) -> Outcome:
        return self._apply(edits.undo)

    def redo(self) -> Outcome:
        return self._apply(edits.redo)

    def merge(self, other: Memory) -> Outcome:
        with other.reading() as theirs:

            def views(lesson: StoredLesson) -> Iterator[View]:
                return (View(theirs.jpeg(f), f.objects_in_full(), f.ignored) for f in lesson.frames)

            if not (lessons := theirs.history.lessons):
                raise FewshotError(f"nothing has been taught in {other.path}")
            return self._learner().merge((lesson, views(lesson)) for lesson in lessons)

    def _apply(self, edit: Edit) -> Outcome:
        edit(self._memory.history())  # a mistake is refused before the networks load
        return self._learner().apply(edit)

    def _usage(self, contents: Contents) -> Usage:
        if model := contents.history.model:
            return model.usage
        return self._learner().usage(contents) if contents.history.lessons else Usage()
