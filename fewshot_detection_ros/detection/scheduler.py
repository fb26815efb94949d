"""`Scheduler`: answers a camera's frames although the networks are slower than the camera."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from fewshot_detection_ros.boxes import Array, Detections
from fewshot_detection_ros.newest import NewestWorker
from fewshot_detection_ros.perception.depth.maps import ReadDepth
from fewshot_detection_ros.perception.tracking import Tracker

PAUSE_S = 0.5  # pictures further apart than this are not a stream that can be tracked
CUT_LEVELS = 30.0  # nor are those whose thumbnails differ by this much of 255, on average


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


class CutDetector:
    """Finds the frames that do not follow on from the one before."""

    def __init__(self) -> None:
        self._received_at = -np.inf
        self._thumbnail = np.zeros((12, 16, 3), np.float32)

    def is_cut(self, frame: CameraFrame) -> bool:
        step = max(1, min(frame.image_rgb.shape[:2]) // 60)
        thinned = frame.image_rgb[::step, ::step]
        thumbnail = cv2.resize(thinned, (16, 12), interpolation=cv2.INTER_AREA).astype(np.float32)
        paused = frame.received_at - self._received_at > PAUSE_S
        changed = np.abs(thumbnail - self._thumbnail).mean() > CUT_LEVELS
        self._received_at, self._thumbnail = frame.received_at, thumbnail
        return bool(paused or changed)


class Scheduler:
    """The networks always take the newest frame. Who answers a frame depends on what is known:

    - If the networks are free, they do. So one picture gets one answer, and it is no guess.
    - Otherwise the tracker does, at once, provided that the networks have seen this scene.
    - A stream's last frame is answered again by the networks, so that their word is the last.

    Answers never go back to an earlier frame.
    """

    def __init__(
        self,
        detect: Callable[[CameraFrame], Detections],
        publish: Callable[[CameraFrame, Detections], None],
        on_error: Callable[[Exception], None],
        tracking: bool,
    ) -> None:
        self.unanswered = 0
        self._detect, self._publish = detect, publish
        self._tracker = Tracker() if tracking else None
        self._cuts = CutDetector()
        self._lock = threading.Lock()
        # Frame numbers:
        self._newest = -1
        self._last_cut = -1
        self._last_detected = -1
        self._last_answered = -1
        self._fallback: _Answer | None = None  # the tracker's, for a frame left to the networks
        self.networks = NewestWorker(self._run_networks, on_error)

    def add(self, frame: CameraFrame) -> None:
        with self._lock:
            networks_are_free = self._last_detected == self._newest
            if self._fallback:  # this frame has come before the networks' answer to the last
                self._answer(self._fallback)
            self._newest += 1
            tracked = self._track(frame)
            if networks_are_free:
                self._fallback = tracked
            elif tracked:
                self._answer(tracked)
            self.networks.offer((self._newest, frame))

    def _track(self, frame: CameraFrame) -> _Answer | None:
        """The tracker's answer to the newest frame, if it has anything to go on."""
        if self._tracker is None:
            return None
        self._tracker.advance(frame.image_rgb)
        if self._cuts.is_cut(frame):
            self._last_cut = self._newest
        if self._last_detected < self._last_cut:
            return None
        return _Answer(self._newest, frame, self._tracker.detections())

    def _run_networks(self, numbered: tuple[int, CameraFrame]) -> None:
        number, frame = numbered
        try:
            found = self._detect(frame)
        except Exception:
            with self._lock:  # nothing would ever correct the tracker
                self._last_cut = self._newest + 1
            raise
        if self._tracker:
            found = self._tracker.update(number, found, frame.image_rgb)
        with self._lock:
            self._last_detected = number
            if number > self._last_answered or number == self._newest:
                self._answer(_Answer(number, frame, found))

    def _answer(self, answer: _Answer) -> None:
        if answer.number == self._newest:
            self._fallback = None
        self.unanswered += max(0, answer.number - self._last_answered - 1)
        self._last_answered = answer.number
        self._publish(answer.frame, answer.detections)
