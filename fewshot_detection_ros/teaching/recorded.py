"""Lessons in a bag or a video, played to the same `Session` that the learner node runs."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import length_hint
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewshot_detection_ros.core.errors import FewshotError, LessonError
from fewshot_detection_ros.core.limits import MAX_LESSON_FRAMES
from fewshot_detection_ros.memory.edits import Outcome
from fewshot_detection_ros.sources.bags import BagTopics
from fewshot_detection_ros.sources.bags.camera import RecordedCamera
from fewshot_detection_ros.sources.bags.reader import Bag
from fewshot_detection_ros.sources.bags.storage import Record
from fewshot_detection_ros.sources.bags.topics import TopicFinder
from fewshot_detection_ros.sources.depth import DepthRig, PendingDepth
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.sources.videos import Video
from fewshot_detection_ros.teaching.clocks import Event, Playback
from fewshot_detection_ros.teaching.commands import Command
from fewshot_detection_ros.teaching.sampling import DEFAULT_FRAMES, INTERVAL_S
from fewshot_detection_ros.teaching.session import Request, Session

if TYPE_CHECKING:  # it brings torch
    from fewshot_detection_ros.teaching.handler import RequestHandler

log = logging.getLogger(__name__)


def whole_video(video: Video, command: Command, frames: int) -> Request:
    """One lesson on what is held up in the video, found from colour alone."""

    def show(frame: Frame) -> None:
        session.add_picture(frame.stamp_ns or 0, frame.image_rgb)

    clock = Playback((0.0, partial(show, frame)) for frame in video)
    session = Session(clock, colour_alone=True, explain=lambda why: f"{video.path}: {why.reason}")
    length = length_hint(video) or sum(1 for _ in video)
    return Request(command, session.begin_whole(command, frames, length / video.rate_hz))


def deliver(session: Session, rig: DepthRig, role: str, message: Any) -> list[PendingDepth]:
    """Does what the learner node's subscriptions do. Gives the depth that the message brought."""
    if role == "teacher_box":
        session.add_boxes(message)
        return []
    depths = rig.add(role, message)
    for depth in depths:
        session.add_depth(depth)
    if role == "image":
        session.add_image(message)
    return depths


class RecordedSession:
    """A bag, with its topics found and checked at once, and played when it is asked for."""

    def __init__(
        self,
        path: Path,
        topics: BagTopics,
        known_labels: Callable[[], Iterable[str]] = tuple,
        wake_word: str = "",
    ) -> None:
        self.failures: list[str] = []
        self._path = path
        with Bag(path) as bag:
            finder = TopicFinder(bag, topics)
            self._camera = RecordedCamera(bag, finder)
            self._command_topic = finder.command()
            self._duration_s = bag.duration_s
        self._clock = Playback(self._events())
        self._session = Session(
            self._clock, known_labels, colour_alone=self._camera.colour_alone, wake_word=wake_word
        )
        self._requests: deque[Request] = deque()

    def whole(self, command: Command) -> Request:
        """As many frames as a lesson has or, from a longer recording, frames at a lesson's pace."""
        self._command_topic = None
        frames = max(DEFAULT_FRAMES, round(self._duration_s / INTERVAL_S))
        lesson = self._session.begin_whole(
            command, min(frames, MAX_LESSON_FRAMES), self._duration_s
        )
        return Request(command, lesson)

    def requests(self) -> Iterator[Request]:
        """The teacher's commands in turn. Carry one out before asking for the next."""
        while self._requests or not self._clock.ended:
            if self._requests:
                yield self._requests.popleft()
            else:
                self._clock.advance()

    def replay(self, handler: "RequestHandler") -> Iterator[Outcome]:
        """Carries out each command. One that fails is passed over, as it was live."""
        undoable = 0
        redoable = 0
        changed = False
        for request in self.requests():
            command = request.command
            try:
                if command.kind == "undo" and not undoable:  # it must not take back some other
                    raise LessonError("'undo' follows no lesson of this bag")
                if command.kind == "redo" and not redoable:
                    raise LessonError("'redo' follows no 'undo' of this bag")
                if command.kind == "forget":  # the lesson that named it may have failed
                    command.resolve(handler.learner.memory.objects())
                outcome = handler.carry_out(request)
            except LessonError as error:
                self.failures.append(f"{command.label!r}: {error}" if command.label else str(error))
                continue
            undoable = {"undo": undoable - 1, "forget": 0}.get(command.kind, undoable + 1)
            redoable = {"undo": redoable + 1, "redo": redoable - 1}.get(command.kind, 0)
            changed = True
            yield outcome
        if not changed:
            causes = "; ".join(self.failures[:3]) or "none had the wake word"
            raise FewshotError(
                f"{self._path}: no command on {self._command_topic} made a lesson: {causes}"
            )
        for failure in self.failures:
            log.warning("%s: %s", self._path, failure)

    def _events(self) -> Iterator[Event]:
        with Bag(self._path) as bag:
            for record in bag.records([*self._camera.roles, self._command_topic or ""]):
                yield record.time_ns / 1e9, partial(self._deliver, bag, record)

    def _deliver(self, bag: Bag, record: Record) -> None:
        if record.topic == self._command_topic:
            self._hear(bag.message(record).data)
            return
        role = self._camera.roles[record.topic]
        if not self._session.watching and role not in self._camera.CALIBRATION:
            return
        message = bag.message(record)
        try:
            deliver(self._session, self._camera.rig, role, message)
        except FewshotError as error:
            log.warning("%s: skipped a message on %s: %s", self._path, record.topic, error)

    def _hear(self, text: str) -> None:
        try:
            request = self._session.hear(text)
        except FewshotError as error:
            self.failures.append(str(error))
            return
        if request is not None and request.command.kind != "where":
            self._requests.append(request)
