"""`LiveLearner`: a learner before a camera. The learner node and `fewshot console` both run it."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from fewshot_detection_ros.core.errors import FewshotError, OutOfMemoryError
from fewshot_detection_ros.core.limits import clean_label
from fewshot_detection_ros.core.realtime import lower_priority
from fewshot_detection_ros.service.change import Change, Outcome
from fewshot_detection_ros.service.dialogue import Dialogue, watched_lesson
from fewshot_detection_ros.service.edits import Join, Rename
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.teach import NameBox, Teach
from fewshot_detection_ros.teaching.commands import Command
from fewshot_detection_ros.teaching.feedback import Feedback, Status
from fewshot_detection_ros.teaching.lesson import Lesson
from fewshot_detection_ros.teaching.session import Session

if TYPE_CHECKING:  # it brings torch
    from fewshot_detection_ros.memory.model import Model


class Listener(Protocol):
    """What a live learner tells its owner. Any thread may be the one to call."""

    def on_model(self, model: "Model", /) -> object: ...
    def on_status(self, status: Status) -> None: ...
    def on_feedback(self, feedback: Feedback) -> None: ...
    def on_question(self, label: str) -> None: ...
    def explain(self, error: BaseException) -> str: ...
    def complain(self, error: Exception) -> None: ...


class LiveLearner:
    """Any thread may call it. Changes are applied on one thread of its own, in the order asked.

    Edits go ahead of a lesson that is still watching the camera, between two of its frames.
    """

    def __init__(
        self, learner: Learner, session: Session, listener: Listener, wake_word: str = ""
    ) -> None:
        self.status = Status()
        self.session = session
        self._learner = learner
        self._listener = listener
        self._dialogue = Dialogue(session, learner.memory, wake_word)
        self._thread = ThreadPoolExecutor(1, "learner", lower_priority)
        self._asking = threading.RLock()  # over beginning a lesson, and over the queue's order
        self._reporting = threading.Lock()
        self._last_job: Future[Any] | None = None
        self._in_hand: list[str] = []  # the labels of the changes that the thread is applying
        self._waited_for: Lesson | None = None  # some change is queued behind it
        self._dismissed = ""
        self._version = 0
        self._published_stamp = ""
        self._publish()
        self._report(Status())

    def submit(self, change: Change) -> "Future[Outcome]":
        """The change's model and its result are published, and then the future is done."""
        with self._asking:
            if isinstance(change, NameBox) and change.follow_from is not None:
                label = clean_label(change.label)
                change = change.as_lesson(self.session.begin(label, first_box=change.follow_from))
            self._dialogue.check(change)
            outcome: Future[Outcome] = Future()
            job = partial(self._apply, change, outcome)
            if camera := watched_lesson(change):
                report = partial(self._report, Status("training", camera.sampler.label))
                camera.listeners.append(report)
                report()
            elif (watching := self.session.watching) and self._may_go_ahead(change, watching):
                watching.interrupt(job)
            else:
                self._waited_for = watching
            self._last_job = self._thread.submit(job)
            return outcome

    def watch(
        self, label: str, *how: Any, correction: bool = False
    ) -> tuple[Lesson, "Future[Outcome]"]:
        """Submits a lesson from the camera. It takes the arguments of `Session.begin`."""
        with self._asking:
            camera = self.session.begin(label, *how, correction=correction)
            return camera, self.submit(Teach(camera, label, correction))

    def hear(self, text: str, called: bool = False) -> None:
        """Acts on a spoken sentence, or raises if it is not understood. The result is a status."""
        with self._asking:
            heard = self._dialogue.hear(text, called)
            if isinstance(heard, Command):
                self._listener.on_question(heard.label)
            elif heard is not None:
                self.submit(heard)

    def say(self, success: bool, message: str) -> None:
        self._report(replace(self.status, success=success, message=message))

    def catch_up(self) -> None:
        """Publishes the model if another process, such as the command line, has changed it."""
        with self._asking:
            if self._last_job is None or self._last_job.done():
                self._last_job = self._thread.submit(self._catch_up)

    def dismiss(self, reason: str) -> None:
        """Abandons all that is not yet training, and waits for the rest."""
        with self._asking:
            self._dismissed = reason
            for lesson in self.session.lessons:
                lesson.abandon(reason)
            self._thread.submit(lambda: None).result()
            self._dismissed = ""

    def close(self) -> None:
        self._thread.shutdown()

    def _may_go_ahead(self, change: Change, lesson: Lesson) -> bool:
        """Not if it needs the networks for long, or may depend on anything that it would pass."""
        if isinstance(change, Teach) or lesson is self._waited_for:
            return False
        label = lesson.sampler.label
        if isinstance(change, Rename | Join) and label in self._learner.memory.objects():
            return True  # the lesson follows its object
        return not label or label not in [v for v in vars(change).values() if isinstance(v, str)]

    def _apply(self, change: Change, future: "Future[Outcome]") -> None:
        if future.done():  # it went ahead of a lesson
            return
        self._in_hand.append(change.label if isinstance(change, Teach | NameBox) else "")
        try:
            with self._dialogue.applying(change):
                self._check_not_dismissed()
                self._report(Status("training", self._in_hand[-1]))
                outcome = self._learner.apply(change, self._progress, self._listener.on_feedback)
        except Exception as error:
            message = self._listener.explain(error)
            self._finish(Status(success=False, message=message))
            future.set_exception(FewshotError(message))
            return
        try:
            self._publish()
        except Exception as error:
            self._listener.complain(error)
            outcome = replace(
                outcome, message=f"{outcome.message} It is stored, but not yet in use."
            )
        self._finish(Status(message=outcome.message))
        future.set_result(outcome)

    def _finish(self, status: Status) -> None:
        self._in_hand.pop()
        if self._in_hand:  # the lesson that it went ahead of is not over
            status = replace(status, state="training", label=self._in_hand[-1])
        self._report(status)

    def _progress(self, frames: Iterable[Any]) -> Iterator[Any]:
        for frame in frames:
            self._check_not_dismissed()
            yield frame
        self._report(Status("training", self._in_hand[-1]))

    def _check_not_dismissed(self) -> None:
        if self._dismissed:
            raise FewshotError(f"{self._dismissed}; nothing was stored")

    def _catch_up(self) -> None:
        try:
            if self._learner.memory.stamp() != self._published_stamp:
                self._publish()
                self._report(Status(message="another program changed the memory"))
        except Exception as error:
            self._listener.complain(error)

    def _publish(self) -> None:
        """A model that cannot be made is not tried again, unless the cause was lack of memory."""
        self._published_stamp = self._learner.memory.stamp()
        try:
            model = self._learner.model()
        except OutOfMemoryError:
            self._published_stamp = ""
            raise
        self._listener.on_model(model)
        self._version = model.version

    def _report(self, status: Status) -> None:
        """While a lesson watches the camera, that is the state, whatever else is going on."""
        with self._reporting:
            if lesson := self.session.watching:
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
                self._listener.on_status(status)
