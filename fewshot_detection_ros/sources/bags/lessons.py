"""The lessons in a bag, taken from it by the rules that the learner node follows live."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.frames import Frame
from fewshot_detection_ros.learning.commands import Command, parse
from fewshot_detection_ros.learning.watching import (
    DEFAULT_FRAMES,
    DEFAULT_TIMEOUT_S,
    INTERVAL_S,
    TIMEOUT_MARGIN,
    Watch,
)
from fewshot_detection_ros.limits import MAX_LESSON_FRAMES, clean_label
from fewshot_detection_ros.sources import encodings, messages
from fewshot_detection_ros.sources.bags.frames import read_frames
from fewshot_detection_ros.sources.bags.reader import Bag, Record
from fewshot_detection_ros.sources.bags.teacher import teacher_boxes
from fewshot_detection_ros.sources.bags.topics import BagTopics, TopicFinder
from fewshot_detection_ros.sources.bags.types import CAMERA_INFO

Lesson = tuple[Command, Iterable[Frame]]
KnownLabels = Callable[[], Iterable[str]]

_log = logging.getLogger(__name__)


def read_lessons(
    path: str | Path,
    topics: BagTopics | None = None,
    label: str | None = None,
    known_labels: KnownLabels | None = None,
) -> Iterator[Lesson]:
    """Each recorded command with its frames. Carry one out before asking for the next.

    With `label`, the whole bag shows that object. With no commands, it is a labelled data set.
    `known_labels` is asked at each command, so that a spoken name finds the object taught.
    """
    topics = topics or BagTopics()
    if label is not None:
        yield Command("teach", clean_label(label)), _whole_bag(path, topics, label)
        return
    with Bag(path) as bag:
        finder = TopicFinder(bag, topics)
        if (command_topic := finder.command()) and not topics.truth:
            yield from _Teacher(_Camera(bag, finder), known_labels).lessons(command_topic)
        elif finder.truth():
            frames = read_frames(path, topics, labelled=True)
            yield Command("teach"), (frame for frame in frames if len(frame.objects))
        else:
            finder.refuse("commands or labelled boxes, and no label was given")


class _Camera:
    """Feeds a bag's pictures and teacher's boxes to a `Watch`."""

    def __init__(self, bag: Bag, finder: TopicFinder) -> None:
        self.bag, self._image = bag, finder.image()
        self.boxes = teacher_boxes(finder) or finder.refuse("teacher_box, depth or a stereo pair")
        self.topics = [self._image, *self.boxes.topics]

    def show(self, record: Record, watch: Watch) -> list[Frame]:
        message, frames = self.bag.message(record), []
        if record.topic == self._image:
            decode = partial(encodings.image_rgb, message)
            frames += watch.add_image(messages.stamp_ns(message.header), decode)
        if record.topic in self.boxes.topics:
            try:
                for stamp_ns, boxes in self.boxes.add(record.topic, message):
                    frames += watch.add_boxes(stamp_ns, boxes)
            except FewshotError as error:
                _log.warning("%s: skipped a message on %s: %s", self.bag.path, record.topic, error)
        return frames

    def pass_over(self, record: Record) -> None:
        """Between lessons only a calibration is of use."""
        if self.bag.types[record.topic] == CAMERA_INFO:
            self.boxes.add(record.topic, self.bag.message(record))


def _whole_bag(path: str | Path, topics: BagTopics, label: str) -> Iterator[Frame]:
    """As many frames as a lesson has or, from a longer recording, frames at a lesson's pace."""
    with Bag(path) as bag:
        camera = _Camera(bag, TopicFinder(bag, topics))
        wanted = min(max(DEFAULT_FRAMES, round(bag.duration_s / INTERVAL_S)), MAX_LESSON_FRAMES)
        watch = Watch(label, wanted, timeout_s=TIMEOUT_MARGIN * bag.duration_s)
        for record in bag.records(camera.topics):
            yield from camera.show(record, watch)
    if not watch.collected:
        raise FewshotError(f"{path}: {watch.missing()}")


@dataclass
class _Showing:
    command: Command
    watch: Watch
    deadline_ns: float
    frames: list[Frame] = field(default_factory=list)


class _Teacher:
    """The teacher's commands in turn. One that fails is passed over, as it was live."""

    def __init__(self, camera: _Camera, known_labels: KnownLabels | None) -> None:
        self._camera, self._known_labels = camera, known_labels
        self._showing: _Showing | None = None
        self._failures: list[str] = []
        self._undoable = 0  # a recorded "undo" must not take back a lesson from elsewhere

    def lessons(self, topic: str) -> Iterator[Lesson]:
        path, found = self._camera.bag.path, False
        for lesson in self._played(topic):
            found = True
            yield lesson
        if not found:
            causes = "; ".join(self._failures[:3]) or "each was stopped"
            raise FewshotError(f"{path}: no command on {topic} made a lesson: {causes}")
        for failure in self._failures:
            _log.warning("%s: %s", path, failure)

    def _played(self, topic: str) -> Iterator[Lesson]:
        camera = self._camera
        for record in camera.bag.records([topic, *camera.topics]):
            showing = self._showing
            if showing and (showing.watch.done or record.time_ns > showing.deadline_ns):
                yield from self._end()
            if record.topic == topic:
                yield from self._hear(camera.bag.message(record).data, record.time_ns)
            elif self._showing:
                self._showing.frames += camera.show(record, self._showing.watch)
            else:
                camera.pass_over(record)
        yield from self._end()

    def _hear(self, text: str, time_ns: int) -> Iterator[Lesson]:
        """A command ends the lesson under way: "stop" and "undo" abandon it, others keep it."""
        try:
            command = parse(text)
            if command.kind == "stop" or (command.kind == "undo" and self._showing):
                self._showing = None
                return
            yield from self._end()
            command = self._checked(command)
        except FewshotError as error:
            self._failures.append(str(error))
            return
        if command.needs_frames:
            self._camera.boxes.begin_lesson()
            self._showing = _Showing(command, Watch.of(command), time_ns + DEFAULT_TIMEOUT_S * 1e9)
        else:
            self._undoable = self._undoable - 1 if command.kind == "undo" else 0
            yield command, []

    def _checked(self, command: Command) -> Command:
        if command.kind == "undo" and not self._undoable:
            raise FewshotError("'undo' follows no lesson of this bag")
        if self._known_labels is None:
            return command
        known = list(self._known_labels())
        if command.kind == "none" and not known:
            raise FewshotError("a correction comes before anything is taught")
        return command.resolve(known)

    def _end(self) -> Iterator[Lesson]:
        showing, self._showing = self._showing, None
        if showing and showing.frames:
            self._undoable += 1
            yield showing.command, showing.frames
        elif showing:
            self._failures.append(f"{showing.command.label!r}: {showing.watch.missing()}")
