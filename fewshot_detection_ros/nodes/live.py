"""`LiveDetector`: answers a camera's frames although the networks are slower than the camera."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from fewshot_detection_ros.boxes import Array, Detections
from fewshot_detection_ros.nodes.newest import NewestWorker
from fewshot_detection_ros.perception.tracking import Tracker

PAUSE_S = 0.5  # pictures further apart than this are not a stream that can be tracked
CUT_LEVELS = 30.0  # nor are those whose thumbnails differ by this much of 255, on average


@dataclass(frozen=True, eq=False)
class Shot:
    header: Any
    image_rgb: Array
    received_at: float  # time.monotonic()


class LiveDetector:
    """The networks always take the newest frame. Who answers a frame depends on what is known:

    - If the networks are free, they do. So one picture gets one answer, and it is no guess.
    - Otherwise the tracker does, at once, provided that the networks have seen this scene.
    - A stream's last frame is answered again by the networks, so that their word is the last.

    Answers never go back to an earlier frame.
    """

    def __init__(
        self,
        detect: Callable[[Array], Detections],
        answer: Callable[[Shot, Detections], None],
        on_error: Callable[[Exception], None],
        tracking: bool,
    ) -> None:
        self.unanswered = 0
        self._detect, self._answer = detect, answer
        self._tracker = Tracker() if tracking else None
        self._lock = threading.Lock()
        # Frame numbers: the newest, its scene's first, and the last detected and answered.
        self._newest = self._scene_start = self._detected = self._answered = -1
        self._held: tuple[Shot, Detections] | None = None  # in case the next frame comes first
        self._previous: tuple[float, Array] | None = None
        self.networks = NewestWorker(self._run_networks, on_error)

    def add(self, shot: Shot) -> None:
        with self._lock:
            networks_are_free = self._detected == self._newest
            if self._held:
                self._say(self._newest, *self._held)
            self._newest = (
                self._tracker.advance(shot.image_rgb) if self._tracker else self._newest + 1
            )
            if self._tracker and self._starts_scene(shot):
                self._scene_start = self._newest
            if self._tracker and self._detected >= self._scene_start:
                if networks_are_free:
                    self._held = shot, self._tracker.detections()
                else:
                    self._say(self._newest, shot, self._tracker.detections())
            self.networks.offer((self._newest, shot))

    def _run_networks(self, frame: tuple[int, Shot]) -> None:
        number, shot = frame
        try:
            found = self._detect(shot.image_rgb)
        except Exception:
            with self._lock:  # nothing would ever correct the tracker
                self._scene_start = self._newest + 1
            raise
        if self._tracker:
            found = self._tracker.update(number, found, shot.image_rgb)
        with self._lock:
            self._detected = number
            if number > self._answered or number == self._newest:
                self._say(number, shot, found)

    def _say(self, number: int, shot: Shot, detections: Detections) -> None:
        if number == self._newest:
            self._held = None
        self.unanswered += max(0, number - self._answered - 1)
        self._answered = number
        self._answer(shot, detections)

    def _starts_scene(self, shot: Shot) -> bool:
        step = max(1, min(shot.image_rgb.shape[:2]) // 60)
        small = cv2.resize(shot.image_rgb[::step, ::step], (16, 12), interpolation=cv2.INTER_AREA)
        previous, self._previous = self._previous, (shot.received_at, small.astype(np.float32))
        return (
            previous is None
            or shot.received_at - previous[0] > PAUSE_S
            or float(np.abs(small - previous[1]).mean()) > CUT_LEVELS
        )
