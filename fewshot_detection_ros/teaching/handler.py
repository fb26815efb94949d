"""`RequestHandler`: carries out requests on a learner, for the node and the command line alike."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from fewshot_detection_ros.core.errors import FewshotError, LessonError
from fewshot_detection_ros.core.settings import ReachSettings
from fewshot_detection_ros.memory.edits import Outcome
from fewshot_detection_ros.memory.lessons import StoredLesson
from fewshot_detection_ros.memory.spool import Spool, View
from fewshot_detection_ros.perception.depth.sizes import taught_sizes_m
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.teaching.commands import Command
from fewshot_detection_ros.teaching.editor import Editor
from fewshot_detection_ros.teaching.feedback import Feedback
from fewshot_detection_ros.teaching.labelling import Labeller
from fewshot_detection_ros.teaching.lesson import Lesson
from fewshot_detection_ros.teaching.session import Request
from fewshot_detection_ros.training.learner import Learner


@dataclass
class RequestHandler:
    """`progress` may wrap the frames on their way to the networks, to count or interrupt them."""

    learner: Learner
    settings: ReachSettings = field(default_factory=ReachSettings)
    progress: Callable[[Iterable[Any]], Iterable[Any]] = iter
    on_feedback: Callable[[Feedback], None] = lambda _: None
    _failed_at: str = field(default="", init=False)  # the memory's stamp when a lesson failed

    @property
    def editor(self) -> Editor:
        return Editor(self.learner.memory, lambda: self.learner)

    def carry_out(self, request: Request) -> Outcome:
        command = request.command
        frames = request.frames
        if command.kind == "forget":
            return self.editor.forget(command.label)
        if command.kind in ("undo", "redo"):
            return self._undo() if command.kind == "undo" else self.editor.redo()
        lesson = frames if isinstance(frames, Lesson) else None
        stored = False
        try:
            outcome = self._learn(self._checked(command), frames)
            stored = True
            return outcome
        finally:
            if lesson:
                lesson.close(stored)
            if not stored and not (lesson and lesson.undone):
                with suppress(FewshotError):  # the lesson's own error says more
                    self._failed_at = self.learner.memory.stamp()

    def merge(self, lessons: Iterable[tuple[StoredLesson, Iterable[Frame]]]) -> Outcome:
        extract = self.learner.extract_all
        return self.learner.merge((each, extract(self.progress(shown))) for each, shown in lessons)

    def _undo(self) -> Outcome:
        """Just after a lesson that failed, it means that one, and not the good one before."""
        failed_at = self._failed_at
        self._failed_at = ""
        if failed_at == self.learner.memory.stamp():
            raise LessonError("the last lesson was not stored, so there is nothing to undo")
        return self.editor.undo()

    def _learn(self, command: Command, frames: Iterable[Frame] | Lesson) -> Outcome:
        if isinstance(frames, Lesson):
            return self._watched(command, frames)
        named = (_sized(_named(frame, command)) for frame in self.progress(frames))
        return self._change(command, self.learner.extract_all(named), {})

    def _checked(self, command: Command) -> Command:
        """By now the lessons before this one are in the memory, or have failed."""
        if command.kind not in ("not", "none"):
            return command
        known = self.learner.memory.objects()
        if command.kind == "none" and not known:
            raise LessonError("nothing is taught yet, so there is nothing to correct")
        return command.resolve(known)

    def _watched(self, command: Command, lesson: Lesson) -> Outcome:
        """Each frame goes through the networks as it comes, so only training is left at the end."""
        with Spool() as spool:
            labeller = Labeller(self.learner, lesson, command.label, self.settings, spool)
            for sample in self.progress(lesson):
                self.on_feedback(labeller.add(sample))
            outcome = self._change(command, labeller.views(), labeller.dropped)
        if lesson.shortfall:
            note = f"The lesson ended early: {lesson.shortfall}."
            return replace(outcome, message=f"{outcome.message} {note}")
        return outcome

    def _change(
        self, command: Command, views: Iterable[View], dropped: Mapping[str, int]
    ) -> Outcome:
        learn = self.learner.teach if command.kind == "teach" else self.learner.correct
        return learn(views, dropped)


def _sized(frame: Frame) -> Frame:
    """A recording's boxes are measured, where its depth allows."""
    if frame.depth is None or not len(frame.objects):
        return frame
    try:
        sizes_m = taught_sizes_m(frame.objects.boxes_xyxy, frame.depth(), frame.image_rgb.shape)
    except FewshotError:
        return frame
    return replace(frame, objects=replace(frame.objects, sizes_m=sizes_m))


def _named(frame: Frame, command: Command) -> Frame:
    """A command's label names every box. A data set's command has none, and its boxes their own."""
    if not command.label:
        return frame
    labels = [command.label] * len(frame.objects)
    return replace(frame, objects=frame.objects.relabelled(labels))
