"""`Lesson`: the frames of one showing, handed from the camera to the learner as they come."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from fewshot_detection_ros.core.errors import LessonError
from fewshot_detection_ros.teaching.sampling import FrameSampler, Missing, Sample

Event = tuple[float, Callable[[], None]]  # a time in seconds, and what happens then

MAX_BACKLOG = 100  # decoded frames that wait for the networks; past it the camera is ignored
SKIPPED = 3  # the most frames in a row that are left out, and the fewest that are left waiting


class Clock:
    """Real time. Another thread brings the messages."""

    def now_s(self) -> float:
        return time.monotonic()

    def wait(self, changed: threading.Condition, deadline_s: float) -> None:
        """Returns once something may have happened. The caller holds `changed`."""
        changed.wait(deadline_s - self.now_s())


class Playback(Clock):
    """To wait is to play the next event, so nothing is read before it is needed."""

    def __init__(self, events: Iterable[Event]) -> None:
        self._events = iter(events)
        self._now_s = 0.0

    @property
    def ended(self) -> bool:
        return self._now_s == math.inf

    def now_s(self) -> float:
        return self._now_s

    def wait(self, changed: threading.Condition, deadline_s: float) -> None:
        self.advance()

    def advance(self) -> None:
        self._now_s, happen = next(self._events, (math.inf, None))
        if happen is not None:
            happen()


class Lesson:
    """Fed with messages by one thread, while another iterates over the frames that it chooses.

    Iteration raises `LessonError` if the lesson is abandoned, or ends with no frames.
    """

    def __init__(
        self,
        sampler: FrameSampler,
        clock: Clock,
        timeout_s: float,
        explain: Callable[[Missing], str],
    ) -> None:
        self.sampler = sampler
        self.listeners: list[Callable[[], None]] = []  # told whenever the count of frames changes
        self.over = False  # the last frame is handed over, so it is too late to abandon it
        self.closed = False  # it is in the memory, or has failed
        self.undone = False  # an "undo" was spent on abandoning it
        self._clock = clock
        self._explain = explain
        self._open_ended = timeout_s == math.inf
        self._deadline_s = clock.now_s() + timeout_s
        self._backlog: deque[Sample] = deque()
        self._interruptions: deque[Callable[[], None]] = deque()
        self._changed = threading.Condition()
        self._abandoned = ""

    @property
    def watching(self) -> bool:
        return not self.sampler.done and self._clock.now_s() < self._deadline_s

    @property
    def shortfall(self) -> str:
        """Why it ended without all its frames, if it did. A whole recording gives what it has."""
        return "" if self.sampler.done or self._open_ended else self.sampler.missing().reason

    def feed(self, add: Callable[[FrameSampler], list[Sample] | None]) -> None:
        """Runs one of the sampler's methods, if the lesson is still watching."""
        with self._changed:
            if not self.watching or len(self._backlog) >= MAX_BACKLOG:
                return
            samples = add(self.sampler) or []
            self._backlog.extend(samples)
            self._changed.notify()
        if samples:
            self._tell_listeners()

    def discount(self, frames: int) -> None:
        """The first so many frames showed nothing yet, so the lesson watches for as many more."""
        with self._changed:
            before = self.sampler.collected
            self.sampler.discount(frames)
            changed = self.sampler.collected != before
        if changed:
            self._tell_listeners()

    def skip_ahead(self) -> None:
        """While nothing is shown, a reader that lags leaves a few frames out to catch up."""
        with self._changed:
            surplus = 0 if self.sampler.boxed else len(self._backlog) - SKIPPED
            for _ in range(min(surplus, SKIPPED)):
                self._backlog.popleft()
                self.sampler.take_again(1)

    def interrupt(self, work: Callable[[], None]) -> None:
        """Has the thread that iterates do some other work, between two frames."""
        with self._changed:
            self._interruptions.append(work)
            self._changed.notify()

    def finish(self) -> None:
        """Stops watching for good. What was collected is learnt."""
        with self._changed:
            self._deadline_s = -math.inf
            self._changed.notify()

    def abandon(self, reason: str, undo: bool = False) -> bool:
        """Stops watching and stores nothing. False if training has already begun."""
        with self._changed:
            self._abandoned = reason
            self.undone = undo and not self.over
            self.finish()
            return not self.over

    def close(self) -> None:
        """For the reader to call when the lesson is in the memory, or has failed."""
        with self._changed:
            self.over = True
            self.closed = True
            self._backlog.clear()
            self.finish()

    def __length_hint__(self) -> int:
        return self.sampler.wanted

    def __iter__(self) -> Iterator[Sample]:
        count = 0
        while (sample := self._next()) is not None:
            count += 1
            yield sample
        if not count or (self.sampler.boxed and not self.sampler.collected):
            raise LessonError(self._explain(self.sampler.missing()))

    def _next(self) -> Sample | None:
        while True:
            with self._changed:
                while self.watching and not (self._backlog or self._interruptions):
                    self._clock.wait(self._changed, self._deadline_s)
                if self._abandoned:
                    raise LessonError(f"{self._abandoned}; nothing was stored")
                if not self._interruptions:
                    self.over = not self._backlog
                    return self._backlog.popleft() if self._backlog else None
            self._interruptions.popleft()()

    def _tell_listeners(self) -> None:
        for listener in self.listeners:
            listener()
