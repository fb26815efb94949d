"""A lesson's frames: from the camera as they come, or from the pictures in a request."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from fewshot_detection_ros.boxes import Detections
from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.frames import Frame
from fewshot_detection_ros.learning.watching import DEFAULT_TIMEOUT_S, Watch
from fewshot_detection_ros.limits import check_lesson_length
from fewshot_detection_ros.sources import encodings, messages

MAX_BACKLOG = 100  # decoded frames that wait for the networks; past it the camera is ignored
MAX_TIMEOUT_S = 86_400.0


class LiveLesson:
    """Fed with messages by one thread, while another iterates over the frames that it chooses.

    Iteration raises `FewshotError` if the lesson is abandoned, or ends with no frames.
    """

    def __init__(
        self, watch: Watch, timeout_s: float, explain_missing: Callable[[str], str]
    ) -> None:
        self.watch = watch
        self._deadline = time.monotonic() + (timeout_s or DEFAULT_TIMEOUT_S)
        self._explain_missing = explain_missing
        self._backlog: deque[Frame] = deque()
        self._changed = threading.Condition()
        self._abandoned = ""
        self.over = False  # past being abandoned

    @property
    def watching(self) -> bool:
        return not self.watch.done and time.monotonic() < self._deadline

    def add_image(self, image: Any) -> None:
        stamp_ns, decode = messages.stamp_ns(image.header), partial(encodings.image_rgb, image)
        self._feed(partial(self.watch.add_image, stamp_ns, decode))

    def add_boxes(self, boxes: Any) -> None:
        stamp_ns = messages.stamp_ns(boxes.header)
        self._feed(partial(self.watch.add_boxes, stamp_ns, messages.detections(boxes)))

    def finish(self) -> None:
        """Stops watching. What was collected is learnt."""
        with self._changed:
            self._deadline = time.monotonic()
            self._changed.notify()

    def abandon(self, reason: str) -> bool:
        """Stops watching and stores nothing. False if training has already begun."""
        with self._changed:
            self._abandoned = reason
            self.finish()
            return not self.over

    def close(self) -> None:
        """For the reader to call when it has had the last frame, or has failed."""
        with self._changed:
            self.over = True
            self._backlog.clear()
            self.finish()

    def __iter__(self) -> Iterator[Frame]:
        while (frame := self._next()) is not None:
            yield frame
        if not self.watch.collected:
            raise FewshotError(self._explain_missing(self.watch.missing()))

    def _feed(self, choose: Callable[[], list[Frame]]) -> None:
        with self._changed:
            if self.watching and len(self._backlog) < MAX_BACKLOG:
                self._backlog.extend(choose())
                self._changed.notify()

    def _next(self) -> Frame | None:
        with self._changed:
            while self.watching and not self._backlog:
                self._changed.wait(self._deadline - time.monotonic())
            if self._abandoned:
                raise FewshotError(f"{self._abandoned}; nothing was stored")
            self.over = not self._backlog
            return self._backlog.popleft() if self._backlog else None


def checked_timeout_s(timeout_s: float) -> float:
    if not 0 <= timeout_s <= MAX_TIMEOUT_S:
        raise FewshotError(f"the timeout must be 0 to {MAX_TIMEOUT_S:g} seconds, not {timeout_s}")
    return timeout_s


def given_frames(label: str, images: list[Any], boxes: list[Any]) -> Iterator[Frame]:
    """A request's pictures, decoded one at a time. With no label, nothing in them is boxed."""
    check_lesson_length(len(images))
    if not label and boxes:
        raise FewshotError("boxes were given, but the label is empty")
    if label and len(boxes) != len(images):
        raise FewshotError(
            f"the counts of images ({len(images)}) and boxes ({len(boxes)}) differ; "
            "give one box for each image"
        )

    def frame(index: int) -> Frame:
        name = f"images[{index}]"
        try:
            image_rgb = encodings.image_rgb(images[index])
            if not label:
                return Frame(image_rgb, name=name)
            return Frame(
                image_rgb, Detections.of(messages.box_xyxy(boxes[index]), [label]), name=name
            )
        except FewshotError as error:
            raise FewshotError(f"{name}: {error}") from error

    return map(frame, range(len(images)))
