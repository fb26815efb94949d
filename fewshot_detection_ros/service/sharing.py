"""The changes that bring another memory's lessons: merging, and restoring a backup."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from fewshot_detection_ros.core.limits import counted, named
from fewshot_detection_ros.memory import catalogue
from fewshot_detection_ros.memory.backups import reading_taught
from fewshot_detection_ros.memory.contents import Contents
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.history import History, Usage
from fewshot_detection_ros.memory.lessons import StoredLesson
from fewshot_detection_ros.memory.spool import View
from fewshot_detection_ros.service.change import Edit, Edited, Intake, Outcome, Snapshot
from fewshot_detection_ros.service.repeats import REPEATED, missing_from
from fewshot_detection_ros.sources.frames import Frame


@dataclass(frozen=True, eq=False)
class Merge:
    """Adds another memory's lessons, or an export's. The same label means the same object."""

    source: Memory | Iterable[tuple[StoredLesson, Iterable[Frame | View]]]

    def prepare(self, intake: Intake) -> Edit:
        if not isinstance(self.source, Memory):
            return _AddMissing(
                [intake.given(e, intake.progress(frames)) for e, frames in self.source]
            )
        with reading_taught(self.source) as theirs:
            return _AddMissing([intake.given(e, _views(e, theirs)) for e in theirs.history.lessons])


@dataclass(frozen=True)
class _AddMissing(Edit):
    lessons: list[StoredLesson]

    def apply(self, history: History, snapshot: Snapshot) -> Edited:
        missing = [each for each in missing_from(history.lessons, self.lessons) if each.frames]
        added = [replace(each, id=n) for n, each in enumerate(missing, history.last_lesson + 1)]
        after = history.then("the merge", [*history.lessons, *added])
        frames = sum(len(each.frames) for each in added)
        message = f"Added {counted(frames, 'frame')} in {counted(len(added), 'lesson')}."
        if repeated := sum(len(each.frames) for each in self.lessons) - frames:
            message += f" Left out {repeated} {REPEATED}."
        if new_objects := [label for label in after.objects if label not in history.objects]:
            message += f" New: {named(new_objects)}."
        if grown := [label for label, n in history.objects.items() if after.objects[label] > n]:
            message += f" More views of {named(grown)}."
        return Edited(after if added else replace(after, model=history.model), message)

    def outcome(self, before: History, after: Edited) -> Outcome:
        usage = after.history.model.usage if after.history.model else Usage()
        added = after.history.lessons[len(before.lessons) :]
        used = sum(catalogue.entry(lesson, usage)["used"] for lesson in added)
        return Outcome(after.message, after.history.version, used)


@dataclass(frozen=True)
class Restore:
    """Makes a backup's lessons and model the memory's next state, so that it can be undone."""

    backup: Memory

    def prepare(self, intake: Intake) -> Edit:
        """All of the backup is read and checked before anything is written."""
        with reading_taught(self.backup) as theirs:
            for lesson in theirs.history.lessons:
                intake.spool.gather(_views(lesson, theirs))
            return _Replace(theirs.history, theirs.model())


@dataclass(frozen=True)
class _Replace(Edit):
    TRAINS = False
    backup: History
    model: bytes | None

    def apply(self, history: History, snapshot: Snapshot) -> Edited:
        version = max(history.version, self.backup.version)
        last_lesson = max(history.last_lesson, self.backup.last_lesson)
        before = replace(history, version=version, last_lesson=last_lesson)
        after = before.then("restoring a backup", self.backup.lessons)
        after = replace(after.with_present(recipe=self.backup.recipe), model=self.backup.model)
        return Edited(after, f"Restored {self.backup.summary}.", self.model)


def _views(lesson: StoredLesson, contents: Contents) -> Iterator[View]:
    for frame in lesson.frames:
        yield View(contents.jpeg(frame), frame.objects_in_full(), frame.ignored)
