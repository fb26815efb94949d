"""`Scheduler`: answers a camera's frames although the networks are slower than the camera."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.realtime import NewestWorker
from fewshot_detection_ros.perception.camera import ReadDepth
from fewshot_detection_ros.perception.tracking import Tracker
from fewshot_detection_ros.streaming.thumbnail import Thumbnail

PAUSE_S = 0.5  # pictures further apart than this are not a stream that can be tracked
REST = 12  # times as long as a pass took, after which a still scene is looked at again
REST_BOUNDS_S = (1.0, 10.0)

# Why the networks run. In a new scene, no earlier result may be reused.
Trigger = Literal["new scene", "change", "periodic"]


@dataclass(frozen=True, eq=False)
class CameraFrame:
    header: Any  # passed on untouched
    image_rgb: Array
    received_at: float  # time.monotonic()
    depth: ReadDepth | None = None


class _Answer(NamedTuple):
    number: int  # of the frame, counting from 0
    frame: CameraFrame
    detections: Detections


class Scheduler:
    """The networks always take the newest frame. Who answers a frame depends on what is known:

    - The tracker, if the frame has not changed since the networks' last pass.
    - The networks, if they are free. So a single picture gets one answer, from a whole pass.
    - Otherwise the tracker, at once, provided that the networks have seen this scene.
    - A stream's last frame is answered a second time, once the networks have seen it.

    Answers never go back to an earlier frame.
    """

    def __init__(
        self,
        detect: Callable[[CameraFrame, Trigger], Detections],
        publish: Callable[[CameraFrame, Detections], None],
        on_error: Callable[[Exception], None],
        tracking: bool,
    ) -> None:
        self.unanswered = 0
        self._detect = detect
        self._publish = publish
        self._tracker = Tracker() if tracking else None
        self._changed = threading.Condition()
        # Frame numbers:
        self._newest = -1
        self._last_cut = -1
        self._last_offered = -1
        self._last_detected = -1
        self._last_answered = -1
        self._latest: tuple[CameraFrame, Thumbnail] | None = None
        self._offered: Thumbnail | None = None
        self._due_at = -math.inf  # when the networks look again, whatever has changed
        self._fallback: _Answer | None = None  # the tracker's, for a frame left to the networks
        self.networks = NewestWorker(self._run_networks, on_error, low_priority=True)

    def add(self, frame: CameraFrame) -> None:
        thumbnail = Thumbnail(frame.image_rgb)
        with self._changed:
            networks_are_free = self._last_detected == self._last_offered
            if self._fallback:  # this frame has come before the networks' answer to the last
                self._answer(self._fallback)
            self._newest += 1
            if self._is_cut(frame, thumbnail):
                self._last_cut = self._newest
                self._offered = None
            self._latest = frame, thumbnail
            tracked = self._track(frame)
            is_unchanged = self._is_unchanged(frame, thumbnail)
            if networks_are_free and not is_unchanged:
                self._fallback = tracked
            elif tracked:
                self._answer(tracked)
            if not is_unchanged:
                self._last_offered = self._newest
                self._offered = thumbnail
                self.networks.offer((self._newest, frame))
            self._changed.notify()

    def look_again(self) -> None:
        """Forces a pass on the next frame, as after a new model, even if nothing has moved."""
        with self._changed:
            self._offered = None

    def _is_cut(self, frame: CameraFrame, thumbnail: Thumbnail) -> bool:
        if self._latest is None:
            return True
        before, seen = self._latest
        return frame.received_at - before.received_at > PAUSE_S or thumbnail.is_cut_from(seen)

    def _is_unchanged(self, frame: CameraFrame, thumbnail: Thumbnail) -> bool:
        is_due = frame.received_at >= self._due_at and self._last_detected == self._last_offered
        return bool(
            self._tracker and self._offered and not is_due and thumbnail.is_like(self._offered)
        )

    def _track(self, frame: CameraFrame) -> _Answer | None:
        """The tracker's answer to the newest frame, if it has anything to go on."""
        if self._tracker is None:
            return None
        self._tracker.advance(frame.image_rgb, frame.received_at)
        if self._last_detected < self._last_cut:
            return None
        return _Answer(self._newest, frame, self._tracker.detections())

    def _run_networks(self, numbered: tuple[int, CameraFrame]) -> None:
        number, frame = numbered
        found = self._detect_in(frame)
        if self._tracker:
            found = self._tracker.update(number, found, frame.image_rgb)
        with self._changed:
            self._last_detected = number
            if number > self._last_answered:
                self._answer(_Answer(number, frame, found))
            elif self._is_last_of_stream(number):
                self._answer_newest()
            if number == self._last_offered and self._last_answered < self._newest:
                self._answer_newest()  # an unchanged frame came during the pass

    def _detect_in(self, frame: CameraFrame) -> Detections:
        trigger: Trigger = "periodic" if frame.received_at >= self._due_at else "change"
        if not self._tracker or self._last_detected < self._last_cut:
            trigger = "new scene"
        began = time.monotonic()
        try:
            found = self._detect(frame, trigger)
        except Exception:
            with self._changed:  # nothing would ever correct the tracker
                self._last_cut = self._newest + 1
                self._offered = None
            raise
        if trigger != "change":
            rest_s = np.clip(REST * (time.monotonic() - began), *REST_BOUNDS_S)
            self._due_at = frame.received_at + rest_s
        return found

    def _is_last_of_stream(self, number: int) -> bool:
        """Waits to see, unless the networks have another frame to look at."""
        newest = self._newest
        if number != self._last_offered:
            return False
        return not self._changed.wait_for(lambda: self._newest > newest, PAUSE_S)

    def _answer_newest(self) -> None:
        if self._tracker and self._latest:
            self._answer(_Answer(self._newest, self._latest[0], self._tracker.detections()))

    def _answer(self, answer: _Answer) -> None:
        if answer.number == self._newest:
            self._fallback = None
        self.unanswered += max(0, answer.number - self._last_answered - 1)
        self._last_answered = answer.number
        self._publish(answer.frame, answer.detections)
