"""`RecordedCamera`: the topics of a bag that a learner node would have subscribed to."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.perception.depth.maps import DepthMap
from fewshot_detection_ros.sources import messages
from fewshot_detection_ros.sources.bags.reader import Bag
from fewshot_detection_ros.sources.bags.topics import BagTopics, TopicFinder, Topics
from fewshot_detection_ros.sources.bags.types import DISPARITY
from fewshot_detection_ros.sources.depth import DepthRig, PendingDepth, RecentDepths

MOST_STATIC_TRANSFORMS = 1000  # messages read beforehand; some robots repeat theirs for ever


class RecordedCamera:
    """`roles` gives each topic that is of use the name that the nodes have for it.

    Boxes from a person or another node need nothing else. Otherwise the bag's depth is used, or
    its stereo pair, or `stereo_box`'s recorded boxes, or at last colour alone.
    """

    CALIBRATION = ("camera_info", "depth/camera_info", "right/camera_info", "/tf", "/tf_static")

    def __init__(self, bag: Topics, finder: TopicFinder, teaching: bool = True) -> None:
        image = finder.image()
        self.roles = {image: "image"}
        prefer_depth = finder.given.depth and not finder.given.teacher_box
        boxes = None if prefer_depth or not teaching else finder.teacher_box()
        self._assign(boxes, "teacher_box")
        if not (boxes and _are_the_teachers(bag, boxes)):
            self._find_distance(bag, finder, image)
        self.colour_alone = len(self.roles) == 1
        self.rig = DepthRig(stereo="right/image" in self.roles.values())
        self._calibrate(bag)

    def _find_distance(self, bag: Topics, finder: TopicFinder, image: str) -> None:
        if depth := finder.depth():
            self._assign(depth, "disparity" if bag.types[depth] == DISPARITY else "depth")
            self._assign(finder.camera_info(image), "camera_info")
            self._assign(finder.camera_info(depth), "depth/camera_info")
            if finder.frame_id(depth) != finder.frame_id(image):
                self._assign(finder.called("tf"), "/tf")
                for topic in finder.static_transforms():
                    self._assign(topic, "/tf_static")
        elif right := finder.right_image(image):
            self._assign(right, "right/image")
            self._assign(finder.camera_info(image), "camera_info")
            self._assign(finder.camera_info(right), "right/camera_info")

    def _assign(self, topic: str | None, role: str) -> None:
        if topic:
            self.roles.setdefault(topic, role)

    def _calibrate(self, bag: Topics) -> None:
        """A recorder may have heard the first pictures before their calibration."""
        for topic, role in self.roles.items():
            if role in self.CALIBRATION:
                count = MOST_STATIC_TRANSFORMS if role == "/tf_static" else 1
                for record in islice(bag.records([topic]), count):
                    with suppress(FewshotError):  # it is named when its turn comes
                        self.rig.add(role, bag.message(record))


class RecordedDepth:
    """The depth of a bag's pictures, asked for in order. Nothing is read until then."""

    def __init__(self, path: str | Path, topics: BagTopics) -> None:
        self._recent = RecentDepths()
        self._coming = self._read(path, topics)
        self._reached_ns = -1

    def at(self, stamp_ns: int) -> DepthMap:
        while self._reached_ns < stamp_ns and (depth := next(self._coming, None)):
            self._recent.add(depth)
            self._reached_ns = messages.stamp_ns(depth.header)
        if not (stamp_ns and self._reached_ns):
            raise FewshotError("without stamps, no depth is known to be this picture's")
        return self._recent.at(stamp_ns)

    @staticmethod
    def _read(path: str | Path, topics: BagTopics) -> Iterator[PendingDepth]:
        with Bag(path) as bag:
            camera = RecordedCamera(bag, TopicFinder(bag, topics), teaching=False)
            for record in bag.records(() if camera.colour_alone else camera.roles):
                with suppress(FewshotError):
                    yield from camera.rig.add(camera.roles[record.topic], bag.message(record))


def _are_the_teachers(bag: Topics, topic: str) -> bool:
    arrays = map(bag.message, bag.records([topic]))
    return any(each.detections and not messages.is_depth_guess(each) for each in arrays)
