"""`Session`: hands a camera's messages to the lesson that is watching it.

The learner node and the bag reader both run this one, so a recording teaches what it taught live.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources import encodings, messages
from fewshot_detection_ros.sources.depth import DepthRig, PendingDepth
from fewshot_detection_ros.teaching import sampling
from fewshot_detection_ros.teaching.lesson import Clock, Lesson

DEFAULT_TIMEOUT_S = 30.0
MAX_TIMEOUT_S = 86_400.0
TIMEOUT_MARGIN = 3  # frames are packed to fit in the timeout this many times


class Session:
    """One thread may feed it while another begins and ends lessons. No method waits."""

    def __init__(
        self,
        clock: Clock,
        colour_alone: bool = False,
        explain: Callable[[sampling.Missing], str] = lambda missing: missing.reason,
    ) -> None:
        self.lessons: list[Lesson] = []  # the latest, after those still on their way to the memory
        self._clock = clock
        self._colour_alone = colour_alone
        self._explain = explain
        self._white = encodings.WhiteLevel()

    @property
    def watching(self) -> Lesson | None:
        return next((lesson for lesson in self.lessons[-1:] if lesson.watching), None)

    def begin(
        self,
        label: str,
        frames: int = 0,
        timeout_s: float = 0.0,
        first_box: ArrayLike | None = None,
        *,
        correction: bool = False,
    ) -> Lesson:
        """Starts to watch the camera, even while an earlier lesson is training. 0 is a default."""
        if not 0 <= timeout_s <= MAX_TIMEOUT_S:
            raise FewshotError(
                f"the timeout must be 0 to {MAX_TIMEOUT_S:g} seconds, not {timeout_s}"
            )
        frames = frames or (sampling.CORRECTION_FRAMES if correction else sampling.DEFAULT_FRAMES)
        timeout_s = timeout_s or DEFAULT_TIMEOUT_S
        interval_s = min(sampling.INTERVAL_S, timeout_s / TIMEOUT_MARGIN / frames)
        return self._watch(label, frames, interval_s, timeout_s, first_box)

    def begin_whole(self, label: str, frames: int, duration_s: float) -> Lesson:
        """The same for a recording that is all one lesson, with the frames spread through it."""
        return self._watch(label, frames, duration_s / frames, float("inf"), None)

    def add_picture(self, stamp_ns: int, image_rgb: Array) -> None:
        self.feed(lambda to: to.add_image(stamp_ns, lambda: image_rgb))

    def add_image(self, image: Any) -> None:
        header = image.header
        decode = partial(encodings.image_rgb, image, self._white)
        self.feed(lambda to: to.add_image(messages.stamp_ns(header), decode, header.frame_id))

    def add_depth(self, depth: PendingDepth) -> None:
        self.feed(lambda to: to.add_depth(messages.stamp_ns(depth.header), depth.read))

    def add_recorded(self, rig: DepthRig, role: str, message: Any) -> list[PendingDepth]:
        """Does for a bag's message what the node's subscriptions do. Gives the depth it brought."""
        if role == "teacher_box":
            self.add_boxes(message)
            return []
        depths = rig.add(role, message)
        for depth in depths:
            self.add_depth(depth)
        if role == "image":
            self.add_image(message)
        return depths

    def add_boxes(self, message: Any) -> None:
        """Takes a `Detection2DArray` from `teacher_box`."""
        if not self.watching:
            return
        try:
            boxes = messages.detections(message)
        except FewshotError as error:
            self.feed(partial(sampling.FrameSampler.refuse_boxes, cause=str(error)))
            raise
        stamp_ns = messages.stamp_ns(message.header)
        if messages.is_depth_guess(message):
            self.feed(lambda to: to.add_guess(stamp_ns, boxes.boxes_xyxy[0]))
        else:
            self.feed(lambda to: to.add_boxes(stamp_ns, boxes))

    def feed(self, add: Callable[[sampling.FrameSampler], list[sampling.Sample] | None]) -> None:
        """Runs one of the sampler's methods for the lesson that is watching, if any is."""
        if lesson := self.watching:
            lesson.feed(add)

    def _watch(
        self,
        label: str,
        frames: int,
        interval_s: float,
        timeout_s: float,
        first_box: ArrayLike | None,
    ) -> Lesson:
        if current := self.watching:  # both would be taught the one object in view
            subject = current.sampler.label or "the background"
            raise FewshotError(f"the camera is busy with a lesson on {subject!r}")
        sampler = sampling.FrameSampler(label, frames, interval_s, first_box, self._colour_alone)
        for earlier in self.lessons:
            earlier.finish()
        lesson = Lesson(sampler, self._clock, timeout_s, self._explain)
        self.lessons = [each for each in self.lessons if not each.closed] + [lesson]
        return lesson
