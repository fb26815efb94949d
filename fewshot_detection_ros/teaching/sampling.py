"""`FrameSampler`: chooses a lesson's frames from a camera's stream, live or recorded."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fewshot_detection_ros.core.boxes import Array, Detections, areas, clip
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import check_lesson_length
from fewshot_detection_ros.perception.camera import ReadDepth
from fewshot_detection_ros.perception.tracking.following import Follower
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.sources.pairing import TOLERANCE_NS, WAITING, Pairer

DEFAULT_FRAMES = 20
CORRECTION_FRAMES = 5  # the default for a correction
# Ten seconds to turn the object, at about the pace at which a small CPU studies the frames.
INTERVAL_S = 0.5
UNSTAMPED_PERIOD_S = 0.1  # what an image counts for when its stamp does not advance
FOLLOW_AFTER_S = 1.0  # a box with no other after it for this long is followed
MAX_JITTER_SHARE = 0.05  # of an interval: how early a stamp may be
FROZEN_AFTER_SHARE = 0.25  # of an interval: a picture that stays the same for longer is frozen


@dataclass(frozen=True, eq=False)
class Sample(Frame):
    """A chosen frame. `objects` holds the teacher's own box, where one was given."""

    closest_xyxy: Array | None = None  # `stereo_box`'s box, in place of depth
    frozen: bool = False  # it is the previous sample's picture again
    frame_id: str = ""


class Missing(NamedTuple):
    """Why a lesson lacks frames."""

    reason: str
    topics: tuple[str, ...] = ()  # those on which nothing came


@dataclass(frozen=True)
class _Image:
    stamp_ns: int
    elapsed_s: float  # since the lesson began; unlike the stamp, it only ever grows
    decode: Callable[[], Array]
    frame_id: str


class FrameSampler:
    """Samples one lesson, timed by the stamps so that a recording gives the frames it gave live.

    An image is taken together with the best of these that the lesson has: the teacher's own box,
    depth, `stereo_box`'s box or, if `colour_alone`, nothing. Each `add_` method returns the samples
    newly chosen. `label=""` watches a scene with nothing to box, and `first_box` is
    (x1, y1, x2, y2) on the next image.
    """

    def __init__(
        self,
        label: str,
        wanted: int = DEFAULT_FRAMES,
        interval_s: float = INTERVAL_S,
        first_box: ArrayLike | None = None,
        colour_alone: bool = False,
    ) -> None:
        check_lesson_length(wanted)
        self.label = label
        self.wanted = wanted
        self._interval_s = interval_s
        self._colour_alone = colour_alone
        self._taken = self._discounted = 0
        self._due_s = 0.0
        self._last_rgb: Array | None = None
        self._recent: deque[_Image] = deque(maxlen=WAITING)
        self._refusal = ""

        self._with_boxes = Pairer[_Image, Array]()
        self._with_closest = Pairer[_Image, Array]()
        self._with_depth = Pairer[_Image, ReadDepth]()
        self._has_depth = False
        self._last_cue: tuple[str, int] | None = None  # the latest box or depth, and its stamp
        self._empty_messages = 0

        self._first_box = None if first_box is None else np.asarray(first_box, np.float32)
        self.boxed = first_box is not None  # whether the teacher gives the boxes
        self._box_messages = 0
        self._lone_box: tuple[_Image, Array] | None = None
        self._follower: Follower | None = None

    @property
    def collected(self) -> int:
        return self._taken - self._discounted

    @property
    def done(self) -> bool:
        return self.collected >= self.wanted

    def discount(self, frames: int) -> None:
        """Leaves the first `frames` out of the count, as they came before the object did."""
        if not self.boxed:
            self._discounted = frames

    def take_again(self, frames: int) -> None:
        """Takes `frames` more samples, to replace some that were never looked at."""
        self._taken -= frames

    def add_image(
        self, stamp_ns: int, decode: Callable[[], Array], frame_id: str = ""
    ) -> list[Sample]:
        """Adds an image. `decode` gives the RGB picture, and is called only if it is needed."""
        image = _Image(stamp_ns, self._elapsed_s(stamp_ns), decode, frame_id)
        self._recent.append(image)
        if self.done:
            return []
        if not self.label:
            return self._take(image)
        if self._first_box is not None and self._lone_box is None:
            return self._take_boxed([(image, self._first_box)])
        boxed = self._with_boxes.add_first(stamp_ns, image)
        if self.boxed:
            return self._take_boxed(boxed) or self._take_followed(image)
        if self._colour_alone:
            return self._take(image)
        samples = self._take_with_depth(self._with_depth.add_first(stamp_ns, image))
        return samples + self._take_with_closest(self._with_closest.add_first(stamp_ns, image))

    def add_depth(self, stamp_ns: int, read: ReadDepth) -> list[Sample]:
        self._has_depth = True
        if self.boxed or not self.label:
            return []
        self._last_cue = "depth", stamp_ns
        return self._take_with_depth(self._with_depth.add_second(stamp_ns, read))

    def add_guess(self, stamp_ns: int, box_xyxy: Array) -> list[Sample]:
        """Adds a box from `stereo_box`, which is ignored if there is depth itself."""
        if self.boxed or self._has_depth or not self.label:
            return []
        self._last_cue = "boxes", stamp_ns
        return self._take_with_closest(self._with_closest.add_second(stamp_ns, box_xyxy))

    def add_boxes(self, stamp_ns: int, boxes: Detections) -> list[Sample]:
        """Adds boxes from a person or another node. The best-scored is the object."""
        if not self.label or self._first_box is not None:
            return []
        if not len(boxes):
            self._empty_messages += 1
            if self.boxed and not self._has_depth:  # with depth, it may be `stereo_box`'s
                self._count_box_message()
            return []
        self._count_box_message()
        self._last_cue = "boxes", stamp_ns
        best_xyxy = boxes.boxes_xyxy[boxes.scores.argmax()]
        return self._take_boxed(self._with_boxes.add_second(stamp_ns, best_xyxy))

    def refuse_boxes(self, cause: str) -> None:
        """Notes a bad box message. Someone meant to point an object out, so no other is learnt."""
        if self.label and self._first_box is None:
            self._use_given_boxes()
            self._refusal = f"a bad message on teacher_box: {cause}"

    def missing(self) -> Missing:
        if not self._recent:
            return Missing("no images arrived", ("image",))
        if self._refusal:
            return Missing(self._refusal)
        if self._taken or not self.label:
            return Missing(f"only {self.collected} of {self.wanted} frames were seen")
        if self._last_cue is not None:
            what, stamp_ns = self._last_cue
            gap_s = abs(self._recent[-1].stamp_ns - stamp_ns) / 1e9
            return Missing(
                f"the stamps of images and {what} differ: the latest are {gap_s:.3f} s apart, and "
                f"must be within {TOLERANCE_NS / 1e9} s"
            )
        if self._empty_messages:
            return Missing("images arrived, but no boxes on teacher_box: nothing was shown")
        return Missing(
            "images arrived, but no depth and no boxes on teacher_box; with no depth camera, "
            "set source:=colour",
            ("depth", "teacher_box"),
        )

    def _elapsed_s(self, stamp_ns: int) -> float:
        if not self._recent:
            return 0.0
        step_s = (stamp_ns - self._recent[-1].stamp_ns) / 1e9
        return self._recent[-1].elapsed_s + (step_s if step_s > 0 else UNSTAMPED_PERIOD_S)

    def _use_given_boxes(self) -> None:
        """Starts the lesson afresh at the first box, as what came without one is not learnt."""
        if not self.boxed:
            self.boxed = True
            self._taken = self._discounted = 0
            self._due_s = 0.0
            self._last_rgb = None

    def _count_box_message(self) -> None:
        self._use_given_boxes()
        self._box_messages += 1
        if self._box_messages > 1:  # something is supplying boxes, and knows better than tracking
            self._lone_box = self._follower = None

    def _take_with_depth(self, pairs: list[tuple[_Image, ReadDepth]]) -> list[Sample]:
        return [replace(each, depth=read) for image, read in pairs for each in self._take(image)]

    def _take_with_closest(self, pairs: list[tuple[_Image, Array]]) -> list[Sample]:
        return [
            replace(each, closest_xyxy=box) for image, box in pairs for each in self._take(image)
        ]

    def _take_boxed(self, pairs: list[tuple[_Image, Array]]) -> list[Sample]:
        if pairs and self._box_messages <= 1:
            self._lone_box = pairs[0]
        return [sample for image, box_xyxy in pairs for sample in self._take(image, box_xyxy)]

    def _take_followed(self, newest: _Image) -> list[Sample]:
        """Samples boxed by tracking a lone box. The first call catches up on the images since."""
        if self._lone_box is None or not self._taken:
            return []
        start, start_xyxy = self._lone_box
        images = [newest]
        if self._follower is None:
            if self._first_box is None and newest.elapsed_s < start.elapsed_s + FOLLOW_AFTER_S:
                return []
            self._follower = Follower(start.decode(), start_xyxy)
            images = [image for image in self._recent if image.elapsed_s > start.elapsed_s]
        samples = []
        for image in images:
            cached = replace(image, decode=cache(image.decode))
            image_rgb = self._decode(cached)
            if image_rgb is not None and (box := self._follower.advance(image_rgb)) is not None:
                samples += self._take(cached, box)
        return samples

    def _take(self, image: _Image, box_xyxy: Array | None = None) -> list[Sample]:
        """The image as a sample, if one is due and it is usable."""
        if self.done or image.elapsed_s < self._due_s - MAX_JITTER_SHARE * self._interval_s:
            return []
        if (image_rgb := self._decode(image)) is None:
            return []
        frozen = self._last_rgb is not None and np.array_equal(image_rgb, self._last_rgb)
        if frozen and image.elapsed_s < self._due_s + FROZEN_AFTER_SHARE * self._interval_s:
            return []
        objects = Detections.empty()
        if box_xyxy is not None:
            height, width = image_rgb.shape[:2]
            inside_xyxy = clip(box_xyxy, width, height)
            if not areas(inside_xyxy) >= 1:
                origin = "on teacher_box" if self._first_box is None else "in first_box"
                self._refusal = (
                    f"the box {origin} is empty or lies outside the {width}x{height} picture"
                )
                return []
            objects = Detections.of(inside_xyxy, [self.label])
        # A schedule gives a short recording all its frames. After a gap it starts anew.
        on_schedule = self._taken and image.elapsed_s < self._due_s + self._interval_s
        self._due_s = (self._due_s if on_schedule else image.elapsed_s) + self._interval_s
        self._taken += 1
        self._last_rgb = image_rgb
        sample = Sample(
            image_rgb,
            objects,
            name=f"frame {self._taken}",
            stamp_ns=image.stamp_ns,
            frozen=frozen,
            frame_id=image.frame_id,
        )
        return [sample]

    def _decode(self, image: _Image) -> Array | None:
        """The picture, or None for a malformed image, which should not spoil a lesson."""
        try:
            return image.decode()
        except FewshotError as error:
            self._refusal = str(error)
            return None
