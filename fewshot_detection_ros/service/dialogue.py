"""`Dialogue`: turns what a teacher says into changes, and decides what a plain "undo" means.

An undo that names no change means the last thing that this teacher asked for:

- Spoken during a lesson, it abandons that lesson. From a program, it is then refused as unclear.
- Just after a lesson that failed, it does nothing, once.
- In a recording, it never reaches a change that was made before the recording.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fewshot_detection_ros.core.errors import FewshotError, LessonError
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.history import State
from fewshot_detection_ros.service.change import Change
from fewshot_detection_ros.service.edits import Forget, Redo, Undo
from fewshot_detection_ros.service.teach import NameBox, Teach
from fewshot_detection_ros.teaching.commands import Command, addressed, parse
from fewshot_detection_ros.teaching.lesson import Lesson
from fewshot_detection_ros.teaching.session import Session


class Dialogue:
    """`hear` and `check` are for one thread at a time, and `applying` for the learner's."""

    def __init__(self, session: Session, memory: Memory, wake_word: str = "") -> None:
        self._session = session
        self._memory = memory
        self._wake_word = wake_word
        self._left_behind: Lesson | None = None  # another command has come since it began
        self._failed_at = ""  # the memory's stamp when a lesson failed

    def hear(self, text: str, called: bool = False) -> Change | Command | None:
        """The change to apply, a question, or None if nothing is left to do.

        A command ends the lesson under way, and a question leaves it alone. So does other talk,
        which is a `LessonError` if it was meant for the robot. A robot that has been `called`, as
        by a button, needs no wake word.
        """
        if (sentence := addressed(text, self._wake_word)) is None and not called:
            return None
        lessons = self._session.lessons
        coming = {each.sampler.label for each in lessons if not each.closed} - {""}
        command = parse(sentence or text, coming.union(self._memory.objects()))
        if command.kind == "where":
            return command
        latest = lessons[-1] if lessons and lessons[-1] is not self._left_behind else None
        if command.kind == "stop":
            if not (latest and latest.abandon("the lesson was stopped")):
                raise LessonError("there is no lesson to stop")
            return None
        self._left_behind = latest or self._left_behind
        if command.kind == "undo" and latest and latest.abandon("the lesson was stopped", True):
            return None
        for lesson in lessons:
            lesson.finish()
        if command.kind == "forget":
            return Forget(command.label)
        if command.kind in ("undo", "redo"):
            return Undo() if command.kind == "undo" else Redo()
        correction = command.kind != "teach"
        camera = self._session.begin(command.label, correction=correction)
        return Teach(camera, command.label, correction)

    def check(self, change: Change) -> None:
        """For a change that a program asks for."""
        if change == Undo() and self._session.watching:
            raise LessonError("a lesson is under way: stop it, or name the change to undo")

    def check_recorded(self, change: Change, first_version: int) -> None:
        """For a change that is heard in a recording, which began at that version of the memory."""
        history = self._memory.history()
        if change == Undo() and not _is_after(history.undoable, first_version):
            raise LessonError("'undo' follows no lesson of this bag")
        if change == Redo() and not _is_after(history.redoable, first_version):
            raise LessonError("'redo' follows no 'undo' of this bag")

    @contextmanager
    def applying(self, change: Change) -> Iterator[None]:
        """Surrounds `Learner.apply`, to learn which lessons fail."""
        if change == Undo() and self._failed_at == self._memory.stamp():
            self._failed_at = ""
            raise LessonError("the last lesson was not stored, so there is nothing to undo")
        camera = watched_lesson(change)
        try:
            yield
        except Exception:
            if isinstance(change, Teach | NameBox) and not (camera and camera.undone):
                with suppress(FewshotError):  # the lesson's own error says more
                    self._failed_at = self._memory.stamp()
            raise
        finally:
            if camera:
                camera.close()


def watched_lesson(change: Change) -> Lesson | None:
    """The lesson from a camera that a change waits for, if any."""
    return (
        change.frames if isinstance(change, Teach) and isinstance(change.frames, Lesson) else None
    )


def _is_after(states: tuple[State, ...], version: int) -> bool:
    return bool(states) and states[0].version > version
