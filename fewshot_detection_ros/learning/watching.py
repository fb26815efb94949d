"""`Watch`: chooses a lesson's frames from a camera's stream, live or recorded."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from fewshot_detection_ros.boxes import Array, Detections, areas, clip
from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.frames import Frame
from fewshot_detection_ros.learning.commands import Command
from fewshot_detection_ros.learning.pairing import TOLERANCE_NS, WAITING, Pairer
from fewshot_detection_ros.limits import check_lesson_length, clean_label
from fewshot_detection_ros.perception.following import Follower

DEFAULT_FRAMES = 20
CORRECTION_FRAMES = 5
DEFAULT_TIMEOUT_S = 30.0
# Ten seconds to turn the object, at about the pace at which a small CPU studies the frames.
INTERVAL_S = 0.5
TIMEOUT_MARGIN = 3  # frames are packed to fit in the timeout this many times
UNSTAMPED_PERIOD_S = 0.1  # what an image counts for when its stamp does not advance
LONE_BOX_S = 1.0  # a box with no other after it for this long is followed


@dataclass(frozen=True)
class _Image:
    stamp_ns: int
    elapsed_s: float  # since the lesson began; unlike the stamp, it only ever grows
    decode: Callable[[], Array]


class Watch:
    """One lesson. Time is read from the stamps, so a recording gives the frames it gave live.

    `label=None` watches a scene with nothing to box. `first_box` is (x1, y1, x2, y2) on the next
    image. `timeout_s` is the caller's to enforce; here it only packs the frames closer together.
    """

    def __init__(
        self,
        label: str | None,
        frames: int = 0,
        first_box: ArrayLike | None = None,
        timeout_s: float = 0.0,
    ) -> None:
        check_lesson_length(frames)
        self.label = None if label is None else clean_label(label)
        self.wanted = frames or DEFAULT_FRAMES
        self.collected = 0
        length_s = (timeout_s or DEFAULT_TIMEOUT_S) / TIMEOUT_MARGIN
        self._interval_s = min(INTERVAL_S, length_s / self.wanted)
        self._due_s = 0.0
        self._pairer = Pairer[_Image, Array]()
        self._recent: deque[_Image] = deque(maxlen=WAITING)
        self._first_box = None if first_box is None else np.asarray(first_box, np.float32)
        self._lone_box: tuple[_Image, Array] | None = None
        self._follow: Callable[[Array], Array | None] | None = None
        self._box_messages = self._pairs = 0
        self._box_stamp_ns: int | None = None
        self._refusal = ""

    @classmethod
    def of(cls, command: Command) -> "Watch":
        """The watch for a command that needs frames. A correction is boxed as a lesson is."""
        frames = DEFAULT_FRAMES if command.kind == "teach" else CORRECTION_FRAMES
        return cls(None if command.kind == "none" else command.label, frames)

    @property
    def done(self) -> bool:
        return self.collected >= self.wanted

    def add_image(self, stamp_ns: int, decode: Callable[[], Array]) -> list[Frame]:
        """The frames newly chosen. `decode` gives the RGB picture, and is called only if needed."""
        image = _Image(stamp_ns, self._elapsed_s(stamp_ns), decode)
        self._recent.append(image)
        if self.done:
            return []
        if self.label is None:
            return self._choose(image, None)
        if self._first_box is not None and not self._pairs:
            return self._paired([(image, self._first_box)])
        return self._paired(self._pairer.add_first(stamp_ns, image)) or self._followed(image)

    def add_boxes(self, stamp_ns: int, boxes: Detections) -> list[Frame]:
        """The frames newly chosen. Of several boxes, the one with the best score is the object."""
        if self.done or self.label is None or self._first_box is not None:
            return []
        self._box_messages += 1
        if self._box_messages > 1:  # something is supplying boxes, and knows better
            self._lone_box = self._follow = None
        if not len(boxes):
            return []
        self._box_stamp_ns = stamp_ns
        best_xyxy = boxes.boxes_xyxy[boxes.scores.argmax()]
        return self._paired(self._pairer.add_second(stamp_ns, best_xyxy))

    def missing(self) -> str:
        """Why the lesson does not have its frames."""
        if not self._recent:
            return "no images arrived"
        if self._refusal:
            return self._refusal
        if self.label is not None and not self._pairs:
            if self._box_stamp_ns is None:
                hint = ": nothing was shown close enough" if self._box_messages else ""
                return f"images arrived, but no boxes on teacher_box{hint}"
            gap_s = abs(self._recent[-1].stamp_ns - self._box_stamp_ns) / 1e9
            return (
                f"the stamps of images and boxes differ: the latest are {gap_s:.3f} s apart, and "
                f"a box must be within {TOLERANCE_NS / 1e9} s of its image"
            )
        return f"only {self.collected} of {self.wanted} frames were seen"

    def _elapsed_s(self, stamp_ns: int) -> float:
        if not self._recent:
            return 0.0
        step_s = (stamp_ns - self._recent[-1].stamp_ns) / 1e9
        return self._recent[-1].elapsed_s + (step_s if step_s > 0 else UNSTAMPED_PERIOD_S)

    def _paired(self, pairs: list[tuple[_Image, Array]]) -> list[Frame]:
        if pairs and self._box_messages <= 1:
            self._lone_box = pairs[0]
        self._pairs += len(pairs)
        return [frame for image, box_xyxy in pairs for frame in self._choose(image, box_xyxy)]

    def _followed(self, newest: _Image) -> list[Frame]:
        """Frames boxed by following a lone box, catching up on the images since it at first."""
        if self._lone_box is None or not self.collected:
            return []
        start, start_xyxy = self._lone_box
        images = [newest]
        if self._follow is None:
            if self._first_box is None and newest.elapsed_s < start.elapsed_s + LONE_BOX_S:
                return []
            self._follow = Follower(start.decode(), start_xyxy).advance
            images = [image for image in self._recent if image.elapsed_s > start.elapsed_s]
        frames = []
        for image in images:
            once = _Image(image.stamp_ns, image.elapsed_s, cache(image.decode))
            image_rgb = self._picture(once)
            if image_rgb is not None and (box_xyxy := self._follow(image_rgb)) is not None:
                frames += self._choose(once, box_xyxy)
        return frames

    def _choose(self, image: _Image, box_xyxy: Array | None) -> list[Frame]:
        """The image as a frame of the lesson, if one is due and it is usable."""
        if self.done or image.elapsed_s < self._due_s:
            return []
        if (image_rgb := self._picture(image)) is None:
            return []
        objects = Detections.empty()
        if self.label is not None and box_xyxy is not None:
            height, width = image_rgb.shape[:2]
            inside_xyxy = clip(box_xyxy, width, height)
            if not areas(inside_xyxy) >= 1:
                self._refusal = f"the box is empty or lies outside the {width}x{height} picture"
                return []
            objects = Detections.of(inside_xyxy, [self.label])
        self.collected += 1
        self._due_s = image.elapsed_s + 0.95 * self._interval_s  # stamps jitter
        return [Frame(image_rgb, objects, name=f"frame {self.collected}", stamp_ns=image.stamp_ns)]

    def _picture(self, image: _Image) -> Array | None:
        """None for a malformed image: one of those does not spoil a lesson."""
        try:
            return image.decode()
        except FewshotError as error:
            self._refusal = str(error)
            return None
