"""Lessons in a bag or a video, played to the same `Session` that the learner node runs."""

import logging
from collections import deque
from collections.abc import Iterator
from functools import partial
from operator import length_hint
from pathlib import Path

from fewshot_detection_ros.core.errors import FewshotError, LessonError
from fewshot_detection_ros.core.limits import MAX_LESSON_FRAMES
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.service.change import Change, Outcome
from fewshot_detection_ros.service.dialogue import Dialogue
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.sources.bags import BagTopics
from fewshot_detection_ros.sources.bags.camera import RecordedCamera
from fewshot_detection_ros.sources.bags.reader import Bag
from fewshot_detection_ros.sources.bags.storage import Record
from fewshot_detection_ros.sources.bags.topics import TopicFinder
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.sources.videos import Video
from fewshot_detection_ros.teaching.commands import Command
from fewshot_detection_ros.teaching.feedback import Progress
from fewshot_detection_ros.teaching.lesson import Event, Lesson, Playback
from fewshot_detection_ros.teaching.sampling import DEFAULT_FRAMES, INTERVAL_S
from fewshot_detection_ros.teaching.session import Session

log = logging.getLogger(__name__)


def whole_video(video: Video, label: str, frames: int) -> Lesson:
    """One lesson on what is held up in the video, found from colour alone."""

    def show(frame: Frame) -> None:
        session.add_picture(frame.stamp_ns or 0, frame.image_rgb)

    clock = Playback((0.0, partial(show, frame)) for frame in video)
    session = Session(clock, colour_alone=True, explain=lambda why: f"{video.path}: {why.reason}")
    length = length_hint(video) or sum(1 for _ in video)
    return session.begin_whole(label, frames, length / video.rate_hz)


class RecordedSession:
    """A bag, with its topics found and checked at once, and played when it is asked for."""

    def __init__(self, path: Path, topics: BagTopics, wake_word: str = "") -> None:
        self._path = path
        self._wake_word = wake_word
        with Bag(path) as bag:
            finder = TopicFinder(bag, topics)
            self._camera = RecordedCamera(bag, finder)
            self._command_topic = finder.command()
            self._duration_s = bag.duration_s
        self._clock = Playback(self._events())
        self._session = Session(self._clock, self._camera.colour_alone)
        self._heard: deque[Change] = deque()
        self._failures: list[str] = []

    def whole(self, label: str) -> Lesson:
        """As many frames as a lesson has or, from a longer recording, frames at a lesson's pace."""
        self._command_topic = None
        frames = max(DEFAULT_FRAMES, round(self._duration_s / INTERVAL_S))
        return self._session.begin_whole(label, min(frames, MAX_LESSON_FRAMES), self._duration_s)

    def changes(self, memory: Memory) -> Iterator[Change]:
        """What the teacher asked for, in turn. Apply one before asking for the next."""
        self._dialogue = Dialogue(self._session, memory, self._wake_word)
        while self._heard or not self._clock.ended:
            if self._heard:
                yield self._heard.popleft()
            else:
                self._clock.advance()

    def replay(self, learner: Learner, progress: Progress) -> Iterator[Outcome]:
        """Carries out each command. One that fails is passed over, as it was live."""
        first_version = learner.memory.history().version
        outcome = None
        for change in self.changes(learner.memory):
            try:
                self._dialogue.check_recorded(change, first_version)
                with self._dialogue.applying(change):
                    outcome = learner.apply(change, progress)
            except LessonError as error:
                label = getattr(change, "label", "")
                self._failures.append(f"{label!r}: {error}" if label else str(error))
                continue
            yield outcome
        if outcome is None:
            causes = "; ".join(self._failures[:3]) or "none had the wake word"
            raise FewshotError(
                f"{self._path}: no command on {self._command_topic} made a lesson: {causes}"
            )
        for failure in self._failures:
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
            self._session.add_recorded(self._camera.rig, role, message)
        except FewshotError as error:
            log.warning("%s: skipped a message on %s: %s", self._path, record.topic, error)

    def _hear(self, text: str) -> None:
        try:
            heard = self._dialogue.hear(text)
        except FewshotError as error:
            self._failures.append(str(error))
            return
        if heard is not None and not isinstance(heard, Command):
            self._heard.append(heard)
