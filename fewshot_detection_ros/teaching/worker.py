"""`Worker`: changes to a running learner's memory, made one at a time and in the order asked."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from fewshot_detection_ros.core.errors import FewshotError, OutOfMemoryError
from fewshot_detection_ros.core.realtime import lower_priority
from fewshot_detection_ros.memory.edits import Outcome
from fewshot_detection_ros.memory.model import Model
from fewshot_detection_ros.teaching.feedback import Status
from fewshot_detection_ros.teaching.handler import RequestHandler
from fewshot_detection_ros.teaching.lesson import Lesson
from fewshot_detection_ros.teaching.session import Request, Session


class Worker:
    """Its methods are for the session's thread, and return at once; the work is done on another."""

    def __init__(
        self,
        handler: RequestHandler,
        session: Session,
        on_model: Callable[[Model], object],
        on_status: Callable[[Status], None],
        explain: Callable[[Exception], str],
    ) -> None:
        self.status = Status()
        self._handler = replace(handler, progress=self._until_dismissed)
        self._learner = handler.learner
        self._session = session
        self._on_model = on_model
        self._on_status = on_status
        self._explain = explain
        self._thread = ThreadPoolExecutor(1, "learner", lower_priority)
        self._last_job: Future[Any] | None = None
        self._reporting = threading.Lock()
        self._dismissed = ""
        self._label = ""  # of the request in hand
        self._version = 0
        self._seen_stamp = ""
        self._publish()
        self._report(Status())

    def submit(self, request: Request) -> "Future[Outcome]":
        lesson = request.frames if isinstance(request.frames, Lesson) else None
        training = Status("training", request.command.label)
        if lesson:
            lesson.listeners.append(lambda: self._report(training))
            self._report(training)

        def change() -> Outcome:
            self._label = training.label
            self._report(training)
            return self._handler.carry_out(request)

        return self.queue(change)

    def hear(self, text: str, on_question: Callable[[str], None]) -> None:
        """The result comes as a status. "Where is the mug?" is passed on, by its label."""
        try:
            self._obey(self._session.hear(text), on_question)
        except FewshotError as error:
            self.say(False, str(error))

    def instruct(self, sentence: str, on_question: Callable[[str], None]) -> None:
        """The same with no wake word, for a caller who is told if it is not understood."""
        self._obey(self._session.hear(sentence, called=True), on_question)

    def _obey(self, request: Request | None, on_question: Callable[[str], None]) -> None:
        if request is not None and request.command.kind == "where":
            on_question(request.command.label)
        elif request is not None:
            self.submit(request)

    def say(self, success: bool, message: str) -> None:
        self._report(replace(self.status, success=success, message=message))

    def catch_up(self, on_error: Callable[[Exception], None]) -> None:
        """Publishes the model if another process, such as the command line, has changed it."""
        if self._last_job is None or self._last_job.done():
            self._last_job = self._thread.submit(self._catch_up, on_error)

    def dismiss(self, reason: str) -> None:
        """Abandons all that is not yet training, and waits for the rest."""
        self._dismissed = reason
        self._session.abandon(reason)
        self._thread.submit(lambda: None).result()
        self._dismissed = ""

    def close(self) -> None:
        self._thread.shutdown()

    def queue(self, change: Callable[[], Outcome]) -> "Future[Outcome]":
        """Any change to the memory. Its model and its result are published."""

        def job() -> Outcome:
            try:
                self._check_not_dismissed()
                outcome = change()
                self._publish()
            except Exception as error:
                message = self._explain(error)
                self._report(Status(success=False, message=message))
                raise FewshotError(message) from error
            self._report(Status(message=outcome.message))
            return outcome

        self._last_job = self._thread.submit(job)
        return self._last_job

    def _until_dismissed(self, frames: Iterable[Any]) -> Iterator[Any]:
        for frame in frames:
            self._check_not_dismissed()
            yield frame
        self._report(Status("training", self._label))

    def _check_not_dismissed(self) -> None:
        if self._dismissed:
            raise FewshotError(f"{self._dismissed}; nothing was stored")

    def _catch_up(self, on_error: Callable[[Exception], None]) -> None:
        try:
            if self._learner.memory.stamp() != self._seen_stamp:
                self._publish()
                self._report(Status(message="another program changed the memory"))
        except Exception as error:
            on_error(error)

    def _publish(self) -> None:
        """A model that cannot be had is tried once, unless it only lacked the room."""
        self._seen_stamp = self._learner.memory.stamp()
        try:
            model = self._learner.model()
        except OutOfMemoryError:
            self._seen_stamp = ""
            raise
        self._on_model(model)
        self._version = model.version

    def _report(self, status: Status) -> None:
        """While a lesson watches the camera, that is the state, whatever else is going on."""
        with self._reporting:
            if lesson := self._session.watching:
                sampler = lesson.sampler
                status = replace(
                    status,
                    state="watching",
                    label=sampler.label,
                    collected=sampler.collected,
                    wanted=sampler.wanted,
                )
            status = replace(status, model_version=self._version)
            if status != self.status or status.message or status.state == "idle":
                self.status = status
                self._on_status(status)
