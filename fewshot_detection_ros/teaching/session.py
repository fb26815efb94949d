"""`Session`: what a teacher says and what the camera sees, turned into requests to the learner.

The learner node and the bag reader both run this one, so a recording teaches what it taught live.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError, LessonError
from fewshot_detection_ros.sources import encodings, messages
from fewshot_detection_ros.sources.depth import PendingDepth
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.teaching.clocks import Clock
from fewshot_detection_ros.teaching.commands import Command, addressed, parse
from fewshot_detection_ros.teaching.lesson import Lesson
from fewshot_detection_ros.teaching.sampling import (
    CORRECTION_FRAMES,
    DEFAULT_FRAMES,
    INTERVAL_S,
    FrameSampler,
    Missing,
    Sample,
)

DEFAULT_TIMEOUT_S = 30.0
MAX_TIMEOUT_S = 86_400.0
TIMEOUT_MARGIN = 3  # frames are packed to fit in the timeout this many times


@dataclass(frozen=True, eq=False)
class Request:
    """A command, with the labelled frames or the watched lesson that it needs."""

    command: Command
    frames: Iterable[Frame] | Lesson = ()


class Session:
    """Its methods are for one thread, and return at once. Carry out its requests in order."""

    def __init__(
        self,
        clock: Clock,
        known_labels: Callable[[], Iterable[str]] = tuple,
        *,
        colour_alone: bool = False,
        wake_word: str = "",
        explain: Callable[[Missing], str] = lambda missing: missing.reason,
    ) -> None:
        self._clock = clock
        self._known_labels = known_labels
        self._explain = explain
        self._colour_alone = colour_alone
        self._wake_word = wake_word
        self._lessons: list[Lesson] = []  # the latest, and those still on their way to the memory
        self._white = encodings.WhiteLevel()
        self._undo_means_latest = False  # nothing has been said since that lesson began

    @property
    def watching(self) -> Lesson | None:
        return next((lesson for lesson in self._lessons[-1:] if lesson.watching), None)

    def begin(
        self,
        command: Command,
        frames: int = 0,
        timeout_s: float = 0.0,
        first_box: ArrayLike | None = None,
    ) -> Lesson:
        """Starts to watch the camera, even while an earlier lesson is training. 0 is a default."""
        if not 0 <= timeout_s <= MAX_TIMEOUT_S:
            raise FewshotError(
                f"the timeout must be 0 to {MAX_TIMEOUT_S:g} seconds, not {timeout_s}"
            )
        frames = frames or (DEFAULT_FRAMES if command.kind == "teach" else CORRECTION_FRAMES)
        timeout_s = timeout_s or DEFAULT_TIMEOUT_S
        interval_s = min(INTERVAL_S, timeout_s / TIMEOUT_MARGIN / frames)
        return self._watch(command, frames, interval_s, timeout_s, first_box)

    def begin_whole(self, command: Command, frames: int, duration_s: float) -> Lesson:
        """The same for a recording that is all one lesson, with the frames spread through it."""
        return self._watch(command, frames, duration_s / frames, float("inf"), None)

    def hear(self, text: str, called: bool = False) -> Request | None:
        """A command ends the lesson under way: "stop" and "undo" abandon it, and others keep it.

        A question leaves it alone. So does other talk, which is a `LessonError` if it was meant
        for the robot. One that has been `called`, as by a button, needs no wake word.
        """
        if (sentence := addressed(text, self._wake_word)) is None and not called:
            return None
        coming = {each.sampler.label for each in self._lessons if each.stored is None}
        command = parse(sentence or text, (coming - {""}).union(self._known_labels()))
        if command.kind == "where":
            return Request(command)
        if command.kind in ("stop", "undo") and self._take_back(command):
            return None
        self._undo_means_latest = False
        for lesson in self._lessons:
            lesson.finish()
        return Request(command, self.begin(command)) if command.needs_frames else Request(command)

    def abandon(self, reason: str) -> None:
        """All the lessons that are not yet training."""
        for lesson in self._lessons:
            lesson.abandon(reason)
        self._lessons = []
        self._undo_means_latest = False

    def add_picture(self, stamp_ns: int, image_rgb: Array) -> None:
        self.feed(lambda to: to.add_image(stamp_ns, lambda: image_rgb))

    def add_image(self, image: Any) -> None:
        header = image.header
        decode = partial(encodings.image_rgb, image, self._white)
        self.feed(lambda to: to.add_image(messages.stamp_ns(header), decode, header.frame_id))

    def add_depth(self, depth: PendingDepth) -> None:
        self.feed(lambda to: to.add_depth(messages.stamp_ns(depth.header), depth.read))

    def add_boxes(self, message: Any) -> None:
        """Takes a `Detection2DArray` from `teacher_box`."""
        if not self.watching:
            return
        try:
            boxes = messages.detections(message)
        except FewshotError as error:
            self.feed(partial(FrameSampler.refuse_boxes, cause=str(error)))
            raise
        stamp_ns = messages.stamp_ns(message.header)
        if messages.is_depth_guess(message):
            self.feed(lambda to: to.add_guess(stamp_ns, boxes.boxes_xyxy[0]))
        else:
            self.feed(lambda to: to.add_boxes(stamp_ns, boxes))

    def feed(self, add: Callable[[FrameSampler], list[Sample] | None]) -> None:
        """Runs one of the sampler's methods for the lesson that is watching, if any is."""
        if lesson := self.watching:
            lesson.feed(add)

    def _watch(
        self,
        command: Command,
        frames: int,
        interval_s: float,
        timeout_s: float,
        first_box: ArrayLike | None,
    ) -> Lesson:
        if current := self.watching:  # both would be taught the one object in view
            subject = current.sampler.label or "the background"
            raise FewshotError(f"the camera is busy with a lesson on {subject!r}")
        sampler = FrameSampler(command.label, frames, interval_s, first_box, self._colour_alone)
        for earlier in self._lessons:
            earlier.finish()
        lesson = Lesson(sampler, self._clock, timeout_s, self._explain)
        self._lessons = [each for each in self._lessons if each.stored is None] + [lesson]
        self._undo_means_latest = True
        return lesson

    def _take_back(self, command: Command) -> bool:
        """Abandons the latest lesson, if there is still time. False leaves "undo" to the memory."""
        latest = self._lessons[-1] if self._undo_means_latest else None
        if latest and latest.abandon("the lesson was stopped", undo=command.kind == "undo"):
            self._undo_means_latest = command.kind == "stop"
            return True
        if command.kind == "stop":
            raise LessonError("there is no lesson to stop")
        return False
