"""Chooses the topics of a bag that a learner node would have subscribed to, and reads its depth."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.perception.camera import DepthMap
from fewshot_detection_ros.sources import messages
from fewshot_detection_ros.sources.bags.reader import Bag
from fewshot_detection_ros.sources.bags.topics import BagTopics, TopicFinder, TopicSource
from fewshot_detection_ros.sources.bags.types import DISPARITY
from fewshot_detection_ros.sources.depth import DepthRig, PendingDepth, RecentDepths

MAX_STATIC_TF_MESSAGES = 1000  # to preload; some robots repeat theirs for ever


class RecordedCamera:
    """A bag's camera. `roles` maps each useful topic to the name that the nodes have for it.

    Boxes from a person or another node need nothing else. Otherwise the bag's depth is used, or
    its stereo pair, or `stereo_box`'s recorded boxes, or at last colour alone.
    """

    CALIBRATION = ("camera_info", "depth/camera_info", "right/camera_info", "/tf", "/tf_static")

    def __init__(self, bag: TopicSource, finder: TopicFinder, teaching: bool = True) -> None:
        image = finder.image()
        self.roles = {image: "image"}
        prefer_depth = finder.given.depth and not finder.given.teacher_box
        boxes = None if prefer_depth or not teaching else finder.teacher_box()
        self._assign(boxes, "teacher_box")
        if not (boxes and _has_teacher_boxes(bag, boxes)):
            self._assign_depth_topics(bag, finder, image)
        self.colour_alone = len(self.roles) == 1
        self.rig = DepthRig(stereo="right/image" in self.roles.values())
        self._preload_calibration(bag)

    def _assign_depth_topics(self, bag: TopicSource, finder: TopicFinder, image: str) -> None:
        if depth := finder.depth():
            self._assign(depth, "disparity" if bag.types[depth] == DISPARITY else "depth")
            self._assign(finder.camera_info(image), "camera_info")
            self._assign(finder.camera_info(depth), "depth/camera_info")
            if finder.frame_id(depth) != finder.frame_id(image):
                self._assign(finder.by_base_name("tf"), "/tf")
                for topic in finder.static_transforms():
                    self._assign(topic, "/tf_static")
        elif right := finder.right_image(image):
            self._assign(right, "right/image")
            self._assign(finder.camera_info(image), "camera_info")
            self._assign(finder.camera_info(right), "right/camera_info")

    def _assign(self, topic: str | None, role: str) -> None:
        if topic:
            self.roles.setdefault(topic, role)

    def _preload_calibration(self, bag: TopicSource) -> None:
        """Reads the calibration first, since pictures may have been recorded before it."""
        for topic, role in self.roles.items():
            if role in self.CALIBRATION:
                count = MAX_STATIC_TF_MESSAGES if role == "/tf_static" else 1
                for record in islice(bag.records([topic]), count):
                    with suppress(FewshotError):  # reported later, when it is read in order
                        self.rig.add(role, bag.message(record))


class RecordedDepth:
    """Reads a bag's depth lazily, for pictures that are asked about in order."""

    def __init__(self, path: str | Path, topics: BagTopics) -> None:
        self._recent = RecentDepths()
        self._unread = self._read(path, topics)
        self._read_up_to_ns = -1

    def at(self, stamp_ns: int) -> DepthMap:
        while self._read_up_to_ns < stamp_ns and (depth := next(self._unread, None)):
            self._recent.add(depth)
            self._read_up_to_ns = messages.stamp_ns(depth.header)
        if not (stamp_ns and self._read_up_to_ns):
            raise FewshotError("without stamps, no depth is known to be this picture's")
        return self._recent.at(stamp_ns)

    @staticmethod
    def _read(path: str | Path, topics: BagTopics) -> Iterator[PendingDepth]:
        with Bag(path) as bag:
            camera = RecordedCamera(bag, TopicFinder(bag, topics), teaching=False)
            for record in bag.records(() if camera.colour_alone else camera.roles):
                with suppress(FewshotError):
                    yield from camera.rig.add(camera.roles[record.topic], bag.message(record))


def _has_teacher_boxes(bag: TopicSource, topic: str) -> bool:
    arrays = map(bag.message, bag.records([topic]))
    return any(each.detections and not messages.is_depth_guess(each) for each in arrays)
