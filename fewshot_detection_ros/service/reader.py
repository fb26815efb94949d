"""`MemoryReader`: looking into a memory, for Python, the nodes and the console alike."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.memory import backups, catalogue
from fewshot_detection_ros.memory.catalogue import ChangeEntry
from fewshot_detection_ros.memory.contact_sheet import contact_sheet
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.sources.datasets import exports


@dataclass(frozen=True)
class MemoryReader:
    """Any thread may call it, and none waits for a change."""

    learner: Learner

    def lessons(self) -> list[catalogue.LessonEntry]:
        with self.learner.reading() as snapshot:
            usage = snapshot.usage()
            return [catalogue.entry(lesson, usage) for lesson in snapshot.history.lessons]

    def overview(self) -> catalogue.Overview:
        with self.learner.reading() as snapshot:
            return catalogue.overview(snapshot.history, snapshot.usage())

    def changes(self) -> dict[str, list[ChangeEntry]]:
        """What "undo" and "redo" could reach, the next first."""
        history = self.learner.memory.history()
        return {
            way: [ChangeEntry(model_version=e.version, description=e.change) for e in states]
            for way, states in (("undo", history.undoable), ("redo", history.redoable))
        }

    def frames(self, lesson_id: int) -> list[catalogue.FrameEntry]:
        with self.learner.reading() as snapshot:
            lesson = snapshot.history.lesson(lesson_id)
            usage = snapshot.usage()
            return [catalogue.frame_entry(lesson, frame, usage) for frame in lesson.frames]

    def picture(self, name: str) -> bytes:
        with self.learner.memory.reading() as contents:
            return contents.picture(name)

    def pack(self, format_name: str) -> IO[bytes]:
        """A "backup", or a zip of a data set, in a file that goes when it is closed."""
        memory = self.learner.memory
        if not memory.objects():
            raise FewshotError("nothing has been taught yet")
        with TemporaryDirectory(prefix="fewshot_") as folder:
            path = Path(folder, "memory")
            if format_name == "backup":
                backups.backup(memory, path)
                return path.open("rb")
            with memory.reading() as contents:
                exports.export(contents, path, format_name, None)
            return Path(shutil.make_archive(str(path), "zip", path)).open("rb")

    def show(self, label: str | None, lesson_id: int | None) -> Array:
        if label is None and lesson_id is None:
            raise FewshotError("give an object's label or a lesson's id, to say what to show")
        with self.learner.reading() as snapshot:
            history = snapshot.history
            label = None if label is None else history.known(label)
            lessons = history.lessons if lesson_id is None else (history.lesson(lesson_id),)
            if not (lessons := tuple(e for e in lessons if label in (None, *e.labels))):
                raise FewshotError(f'lesson {lesson_id} does not show "{label}"')
            return contact_sheet(snapshot.contents, lessons, label, snapshot.usage())
