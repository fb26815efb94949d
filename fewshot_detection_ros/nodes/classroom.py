"""`Classroom`: changes to the memory, made one at a time and in the order asked."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from fewshot_detection_ros.boxes import Detections
from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.frames import Frame
from fewshot_detection_ros.learning.commands import Command, carry_out, parse
from fewshot_detection_ros.learning.contents import View
from fewshot_detection_ros.learning.watching import Watch
from fewshot_detection_ros.nodes.lessons import LiveLesson

if TYPE_CHECKING:
    from fewshot_detection_ros.learning.learner import Learner, Outcome
    from fewshot_detection_ros.learning.model import Model


@dataclass(frozen=True)
class Status:
    """The fields of a `LearnerStatus` message."""

    state: str = "idle"
    label: str = ""
    collected: int = 0
    wanted: int = 0
    success: bool = True
    message: str = ""
    model_version: int = 0


class Classroom:
    """Its methods are for one thread, and return at once; the work is done on another.

    A live lesson starts to watch when it is asked for, even while an earlier one is training.
    """

    def __init__(
        self,
        learner: "Learner",
        on_model: Callable[["Model"], None],
        on_status: Callable[[Status], None],
        explain: Callable[[Exception], str],
    ) -> None:
        self.status = Status()
        self._learner, self._memory = learner, learner.memory
        self._on_model, self._on_status, self._explain = on_model, on_status, explain
        self._worker = ThreadPoolExecutor(1, "classroom")
        self._last_job: Future[Any] | None = None
        self._lessons: list[LiveLesson] = []  # not yet stored; only the last can be watching
        self._on_progress: Callable[[Watch], None] | None = None
        self._reporting = threading.Lock()
        self._dismissed = ""
        self._version = self._seen_version = 0
        self._publish(learner.model())
        self._report(Status())

    def submit(
        self, command: Command, frames: Iterable[Frame] = (), heard: bool = False
    ) -> "Future[Outcome]":
        """A label that was `heard` is matched to the known ones, whatever its case."""
        return self._queue(lambda: self._carry_out(command, frames, heard))

    def rename(self, old: str, new: str) -> "Future[Outcome]":
        return self._queue(lambda: self._learner.rename(old, new))

    def watch(
        self,
        command: Command,
        lesson: LiveLesson,
        on_progress: Callable[[Watch], None] | None = None,
        heard: bool = False,
    ) -> "Future[Outcome]":
        if current := self._watching():  # both would be taught the one object in view
            subject = current.watch.label or "the background"
            raise FewshotError(f"the camera is busy with a lesson on {subject!r}")
        self._lessons = [each for each in self._lessons if not each.over] + [lesson]
        self._on_progress = on_progress
        self._report(Status())
        return self.submit(command, lesson, heard)

    def hear(self, text: str, explain_missing: Callable[[str], str]) -> None:
        """A command ends the lesson under way: "stop" and "undo" abandon it, others keep it."""
        try:
            command = parse(text)
        except FewshotError as error:
            self._report(Status(success=False, message=str(error)))
            return
        takes_back = command.kind in ("stop", "undo") and self._lessons
        if takes_back and self._lessons[-1].abandon("the lesson was stopped"):
            return
        if current := self._watching():
            current.finish()
        if command.needs_frames:
            self.watch(command, LiveLesson(Watch.of(command), 0.0, explain_missing), heard=True)
        else:
            self.submit(command, heard=True)

    def add_image(self, image: Any) -> None:
        self._feed(LiveLesson.add_image, image)

    def add_boxes(self, boxes: Any) -> None:
        self._feed(LiveLesson.add_boxes, boxes)

    def catch_up(self, on_error: Callable[[Exception], None]) -> None:
        """Publishes the model if another process, such as the command line, has changed it."""
        if self._last_job is None or self._last_job.done():
            self._last_job = self._worker.submit(self._catch_up, on_error)

    def dismiss(self, reason: str) -> None:
        """Abandons all that is not yet training, and waits for the rest."""
        self._dismissed = reason
        for lesson in self._lessons:
            lesson.abandon(reason)
        self._worker.submit(lambda: None).result()
        self._dismissed = ""

    def close(self) -> None:
        self._worker.shutdown()

    def _watching(self) -> LiveLesson | None:
        return next((lesson for lesson in self._lessons[-1:] if lesson.watching), None)

    def _feed(self, add: Callable[[LiveLesson, Any], None], message: Any) -> None:
        if lesson := self._watching():
            before = lesson.watch.collected
            add(lesson, message)
            if lesson.watch.collected > before:
                self._report(Status("training", lesson.watch.label or ""))
                if self._on_progress:
                    self._on_progress(lesson.watch)

    def _queue(self, change: Callable[[], "Outcome"]) -> "Future[Outcome]":
        def job() -> "Outcome":
            try:
                self._check_not_dismissed()
                outcome = change()
                self._publish(outcome.model)
            except Exception as error:
                message = self._explain(error)
                self._report(Status(success=False, message=message))
                raise FewshotError(message) from error
            self._report(Status(message=outcome.message))
            return outcome

        self._last_job = self._worker.submit(job)
        return self._last_job

    def _carry_out(self, command: Command, frames: Iterable[Frame], heard: bool) -> "Outcome":
        lesson = frames if isinstance(frames, LiveLesson) else None
        try:
            if heard or command.kind == "not":  # by now the lessons before this one are stored
                command = command.resolve(self._memory.objects())
            self._report(Status("training", command.label))
            outcome = carry_out(self._learner, command, self._studied(frames, command.label))
        finally:
            if lesson:
                lesson.close()
        if lesson and not lesson.watch.done:
            note = f"The lesson ended early: {lesson.watch.missing()}."
            return replace(outcome, message=f"{outcome.message} {note}")
        return outcome

    def _studied(self, frames: Iterable[Frame], label: str) -> Iterator[View]:
        """Each frame goes through the networks as it comes, so only training is left at the end."""
        for frame in frames:
            self._check_not_dismissed()
            objects = Detections.of(frame.objects.boxes_xyxy, [label] * len(frame.objects))
            yield self._learner.study(replace(frame, objects=objects))
        self._report(Status("training", label))

    def _check_not_dismissed(self) -> None:
        if self._dismissed:
            raise FewshotError(f"{self._dismissed}; nothing was stored")

    def _catch_up(self, on_error: Callable[[Exception], None]) -> None:
        try:
            if (stored := self._memory.model_version()) != self._seen_version:
                self._seen_version = stored  # one that cannot be loaded is tried once
                self._publish(self._learner.model())
                self._report(Status(message="another program changed the memory"))
        except Exception as error:
            on_error(error)

    def _publish(self, model: "Model") -> None:
        self._on_model(model)
        self._version = self._seen_version = model.version

    def _report(self, status: Status) -> None:
        """While a lesson watches the camera, that is the state, whatever else is going on."""
        with self._reporting:
            if lesson := self._watching():
                watch = lesson.watch
                status = replace(
                    status,
                    state="watching",
                    label=watch.label or "",
                    collected=watch.collected,
                    wanted=watch.wanted,
                )
            status = replace(status, model_version=self._version)
            if status != self.status or status.message or status.state == "idle":
                self.status = status
                self._on_status(status)
