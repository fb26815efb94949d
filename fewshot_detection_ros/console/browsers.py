"""`Browsers`: the open browsers, the one state that they all show, and their pictures."""

import itertools
import json
import struct
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from fewshot_detection_ros.console.robot import Subscriptions
from fewshot_detection_ros.core.boxes import Array, Detections, as_json
from fewshot_detection_ros.core.drawing import colour_of, square_round
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.teaching.feedback import Feedback, Status

LONGEST_PX = 1280
THUMBNAIL_PX = 240
QUALITY = 80
IN_FLIGHT = 2  # frames that a browser may have been sent, and not yet have drawn
ANSWER_S = 1.5  # after which the detector is no longer waited for
LATEST_VIEWS = 5  # of the lesson under way

_numbers = itertools.count(1)


class Shot:
    """A camera's frame with its own detections. Nothing is decoded or encoded until it is sent."""

    def __init__(self, read_rgb: Callable[[], Array], found: Detections, jpeg: bytes = b"") -> None:
        self.number = next(_numbers)
        self.read_rgb = read_rgb
        self._found = found
        self._jpeg = jpeg
        self._packet = b""

    def packet(self) -> bytes:
        """The length of some JSON, that JSON, and a JPEG, so that boxes stay with their picture."""
        if not self._packet:
            image_rgb = self.read_rgb()
            height, width = image_rgb.shape[:2]
            found = [_described(self._found, row) for row in range(len(self._found))]
            about = {"number": self.number, "width": width, "height": height, "found": found}
            text = json.dumps(about, separators=(",", ":")).encode()
            self._packet = struct.pack(">I", len(text)) + text + (self._jpeg or to_jpeg(image_rgb))
        return self._packet


def to_jpeg(image_rgb: Array) -> bytes:
    if (shrink := LONGEST_PX / max(image_rgb.shape)) < 1:
        size = [max(round(shrink * side), 1) for side in image_rgb.shape[1::-1]]
        image_rgb = cv2.resize(image_rgb, size)
    image_bgr = cv2.cvtColor(image_rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", image_bgr, (cv2.IMWRITE_JPEG_QUALITY, QUALITY))[1].tobytes()


def thumbnail(image_rgb: Array, box_xyxy: ArrayLike | None) -> bytes:
    """The box fills the middle three quarters, as the page assumes. With none, all is shown."""
    size = np.array(image_rgb.shape[1::-1])
    whole_xy = np.array([size / 8, size * 7 / 8])
    corners_xy = whole_xy if box_xyxy is None else np.reshape(box_xyxy, (2, 2)).clip(0, size)
    return to_jpeg(square_round(image_rgb, corners_xy, THUMBNAIL_PX)[0])


def css_colour(label: str) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour_of(label))


def _described(found: Detections, row: int) -> dict[str, object]:
    label = found.labels[row]
    mask = found.mask(row)
    return {
        **as_json(label, found.scores[row], found.boxes_xyxy[row]),
        "track": int(found.track_ids[row]),
        "colour": css_colour(label),
        "outline": mask.polygon() if mask else [],
    }


@dataclass(eq=False)
class Viewer:
    """One browser. It asks for each next frame, so a slow one is simply sent fewer."""

    wake: Callable[[], object]
    watching: bool = False
    # It stops asking while the teacher points at a frame, which is therefore still among these.
    sent: deque[Shot] = field(default_factory=lambda: deque(maxlen=IN_FLIGHT + 2))
    in_flight: int = 0


class Browsers:
    """Safe to share between threads. No method waits for a browser."""

    def __init__(self) -> None:
        self.on_wanted: Callable[[Subscriptions], None] = lambda _: None
        self.state: dict[str, Any] = {"learner": asdict(Status()), "lesson": None, "masks": True}
        self.newest: Shot | None = None
        self.viewers: list[Viewer] = []
        self._views: dict[int, bytes] = {}
        self._wanted = Subscriptions()
        self._answered_at = -ANSWER_S
        self._pauses = 0
        self._lock = threading.RLock()

    def join(self, viewer: Viewer) -> None:
        with self._lock:
            self.viewers = [*self.viewers, viewer]
            self.update()

    def leave(self, viewer: Viewer) -> None:
        with self._lock:
            self.viewers = [each for each in self.viewers if each is not viewer]
            self.update()

    def update(self, **changes: Any) -> None:
        """The state is replaced and never altered, so a viewer can tell whether it is new."""
        with self._lock:
            state = {**self.state, **changes}
            pictures = any(viewer.watching for viewer in self.viewers)
            detections = pictures and not (state["lesson"] or self._pauses)  # those need the cores
            masks = detections and state["masks"]
            self.state = {**state, "filming_wanted": pictures or bool(state["lesson"])}
            if not pictures:
                self.newest = None
            wanted = Subscriptions(bool(self.viewers), pictures, detections, masks)
            if wanted != self._wanted:
                self._wanted = wanted
                self.on_wanted(wanted)
        self._wake()

    @contextmanager
    def without_detections(self) -> Iterator[None]:
        """Pauses the detector, to leave the cores to other work. The picture goes on."""
        with self._lock:
            self._pauses += 1
            self.update()
        try:
            yield
        finally:
            with self._lock:
                self._pauses -= 1
                self.update()

    def show(self, shot: Shot, answered: bool) -> None:
        """Takes each frame as it comes, and again with its answer. It prefers the answers."""
        if answered and self._wanted.detections:
            self._answered_at = time.monotonic()
        is_answering = self._wanted.detections and time.monotonic() < self._answered_at + ANSWER_S
        if self._wanted.pictures and answered == is_answering:
            self.newest = shot
            self._wake()

    def next_for(self, viewer: Viewer) -> Shot | None:
        """The newest frame, if the viewer is ready for one and has not had it."""
        shot = self.newest
        if not (shot and viewer.watching) or viewer.in_flight >= IN_FLIGHT or shot in viewer.sent:
            return None
        with self._lock:
            viewer.sent.append(shot)
        return shot

    def shot(self, number: int) -> Shot:
        with self._lock:
            sent = {shot.number: shot for viewer in self.viewers for shot in viewer.sent}
        if number not in sent:
            raise FewshotError("that picture has gone by; point at the object again")
        return sent[number]

    def on_status(self, status: Status) -> None:
        with self._lock:
            changes: dict[str, Any] = {"learner": asdict(status)}
            if status.message:
                changes["news"] = {**asdict(status), "number": next(_numbers)}
            if status.state == "idle":
                self._views = {}
                changes["lesson"] = None
            elif status.state == "watching" and self._lesson_label() != status.label:
                changes["lesson"] = _lesson(status.label, 0, status.wanted, "", [])
            self.update(**changes)

    def on_feedback(self, feedback: Feedback) -> None:
        if not self.viewers:
            return
        box = feedback.box_xyxy
        number = next(_numbers)
        jpeg = thumbnail(feedback.sample.image_rgb, box)
        view: dict[str, Any] = {"number": number, "box": None if box is None else box.tolist()}
        with self._lock:
            if self._lesson_label() != feedback.label:  # it has ended, and its news came first
                return
            views = [*self.state["lesson"]["views"], view][-LATEST_VIEWS:]
            self._views[number] = jpeg
            self._views = {each["number"]: self._views[each["number"]] for each in views}
            progress = feedback.collected, feedback.wanted, feedback.hint
            self.update(lesson=_lesson(feedback.label, *progress, views))

    def view(self, number: int) -> bytes:
        """A thumbnail from the lesson under way."""
        if (jpeg := self._views.get(number)) is None:
            raise FewshotError("that view has gone by")
        return jpeg

    def _lesson_label(self) -> str | None:
        return self.state["lesson"] and self.state["lesson"]["label"]

    def _wake(self) -> None:
        for viewer in self.viewers:
            viewer.wake()


def _lesson(label: str, collected: int, wanted: int, hint: str, views: list[Any]) -> dict[str, Any]:
    progress = {"collected": collected, "wanted": wanted, "hint": hint}
    return {"label": label, "colour": css_colour(label), "views": views, **progress}
