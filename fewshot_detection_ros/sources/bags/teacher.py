"""The teacher's boxes in a bag: as recorded, or found again as the stereo_box node finds them."""

from typing import Any

from fewshot_detection_ros.boxes import Array, Detections, rescaled
from fewshot_detection_ros.learning.pairing import Pairer
from fewshot_detection_ros.perception.closest import ClosestObject, ClosestSettings
from fewshot_detection_ros.sources import encodings, messages
from fewshot_detection_ros.sources.bags.topics import TopicFinder
from fewshot_detection_ros.sources.pairs import pair_depth_m

Stamped = tuple[int, Detections]


class RecordedBoxes:
    def __init__(self, topic: str) -> None:
        self.topics = [topic]

    def begin_lesson(self) -> None:
        pass

    def add(self, topic: str, message: Any) -> list[Stamped]:
        return [(messages.stamp_ns(message.header), messages.detections(message))]


class ClosestBoxes:
    """From a topic of depth or disparity or, without one, from a rectified pair."""

    def __init__(self, finder: TopicFinder, depth: str | None, right: str | None) -> None:
        self._image, self._depth, self._right = finder.image(), depth, right
        self._info = finder.camera_info(self._image)
        self._right_info = finder.camera_info(right) if right else None
        self.topics = [t for t in (self._image, depth, right, self._info, self._right_info) if t]
        self._latest: dict[str | None, Any] = {}
        self.begin_lesson()

    def begin_lesson(self) -> None:
        """Lets go of the last lesson's object."""
        self._pairer = Pairer[Any, Any]()
        self._closest = ClosestObject(ClosestSettings())

    def add(self, topic: str, message: Any) -> list[Stamped]:
        self._latest[topic] = message
        stamp_ns = messages.stamp_ns(message.header)
        if topic == self._depth:
            is_disparity = hasattr(message, "min_disparity")
            read = encodings.disparity_depth_m if is_disparity else encodings.depth_m
            return self._boxed(stamp_ns, read(message))
        if self._right is None or topic not in (self._image, self._right):
            return []
        add = self._pairer.add_first if topic == self._image else self._pairer.add_second
        return [boxes for pair in add(stamp_ns, message) for boxes in self._from_pair(*pair)]

    def _from_pair(self, left: Any, right: Any) -> list[Stamped]:
        infos = map(self._latest.get, (self._info, self._right_info))
        depth_m = pair_depth_m(left, right, *infos)
        return [] if depth_m is None else self._boxed(messages.stamp_ns(left.header), depth_m)

    def _boxed(self, stamp_ns: int, depth_m: Array) -> list[Stamped]:
        camera = messages.camera(self._latest[self._info]) if self._info in self._latest else None
        box_xyxy = self._closest.find(depth_m, camera)
        if box_xyxy is None:
            return [(stamp_ns, Detections.empty())]
        if camera is None:  # the box is in the depth map's pixels, which may be larger
            if self._image not in self._latest:
                return []
            shape = encodings.image_rgb(self._latest[self._image]).shape
            box_xyxy = rescaled(box_xyxy, depth_m.shape, shape)
        return [(stamp_ns, Detections.of(box_xyxy, [""]))]


def teacher_boxes(finder: TopicFinder) -> RecordedBoxes | ClosestBoxes | None:
    """The best source that the bag has, unless the user named another."""
    prefer_depth = finder.given.depth and not finder.given.teacher_box
    if not prefer_depth and (recorded := finder.teacher_box()):
        return RecordedBoxes(recorded)
    if depth := finder.depth():
        return ClosestBoxes(finder, depth, None)
    if right := finder.right_image(finder.image()):
        return ClosestBoxes(finder, None, right)
    return None
