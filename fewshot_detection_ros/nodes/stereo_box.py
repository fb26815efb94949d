"""The `stereo_box` node: boxes the closest object, which is the one that a teacher is showing."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header
from stereo_msgs.msg import DisparityImage
from vision_msgs.msg import Detection2DArray

from fewshot_detection_ros.boxes import Array, Detections, rescaled
from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.learning.pairing import Pairer
from fewshot_detection_ros.msg import LearnerStatus
from fewshot_detection_ros.nodes.conversions import detections_message
from fewshot_detection_ros.nodes.inputs import Input
from fewshot_detection_ros.nodes.managed import LATCHED, NEWEST, ManagedNode
from fewshot_detection_ros.nodes.newest import NewestWorker
from fewshot_detection_ros.nodes.parameters import declare
from fewshot_detection_ros.nodes.running import run
from fewshot_detection_ros.nodes.settings import DepthSettings, SourceSettings
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.perception.closest import ClosestObject, ClosestSettings
from fewshot_detection_ros.sources import encodings, messages
from fewshot_detection_ros.sources.pairs import pair_depth_m


class StereoBoxNode(ManagedNode):
    def __init__(self, **options: Any) -> None:
        super().__init__("stereo_box", **options)
        self._source = declare(self, SourceSettings).source
        self._depth_transport = declare(self, DepthSettings).depth_transport
        self._closest_settings = declare(self, ClosestSettings)

    def configure(self) -> None:
        self._closest = ClosestObject(self._closest_settings)
        self._lesson_under_way = False
        self._infos: dict[str, CameraInfo] = {}
        self._images: deque[Any] = deque(maxlen=1)
        self._image_input: Input | None = None
        self._boxes = self.publisher(Detection2DArray, "teacher_box")
        self._worker = NewestWorker(self._find, self.complain)
        self.resources.callback(self._worker.close)
        self.input(LearnerStatus, "learner_status", self._on_status, LATCHED)
        self._info_inputs = [self._info_input("camera_info")]
        self._needed = self._subscribe_to_source()

    def tick(self) -> None:
        problems = [each.why_silent() for each in self._needed if each.silent]
        if self._source == "stereo":
            missing = [each for each in self._info_inputs if not each.received]
            problems += [each.why_silent() for each in missing if each.silent]
        self.health.report(
            problems,
            {**self.counts(), "teacher_box": self._worker.finished},
            {"source": self._source, "dropped frames": self._worker.skipped},
        )

    def _subscribe_to_source(self) -> list[Input]:
        if self._source == "depth":
            on_depth = partial(self._offer, encodings.depth_m)
            return [self.image_input("depth", self._depth_transport, on_depth)]
        if self._source == "disparity":
            on_disparity = partial(self._offer, encodings.disparity_depth_m)
            return [self.input(DisparityImage, "disparity", on_disparity, NEWEST)]

        def pair_by(add: Callable[[int, Any], list[tuple[Any, Any]]], image: Any) -> None:
            for left, right in add(messages.stamp_ns(image.header), image):
                self._offer(self._matched_depth_m, left, right)

        self._info_inputs.append(self._info_input("right/camera_info"))
        pairer, transport = Pairer[Any, Any](), self.settings.image_transport
        return [
            self.image_input("image", transport, partial(pair_by, pairer.add_first)),
            self.image_input("right/image", transport, partial(pair_by, pairer.add_second)),
        ]

    def _info_input(self, topic: str) -> Input:
        return self.input(CameraInfo, topic, partial(self._infos.__setitem__, topic), NEWEST)

    def _on_status(self, status: LearnerStatus) -> None:
        watching = status.state == LearnerStatus.WATCHING
        if watching and not self._lesson_under_way:  # let go of the last lesson's object
            self._closest = ClosestObject(self._closest_settings)
        self._lesson_under_way = watching

    def _wanted(self) -> bool:
        """A learner always subscribes, but between lessons the detector needs the CPU."""
        if self._lesson_under_way:
            return True
        learners = self.get_publishers_info_by_topic("learner_status")
        listeners = self.get_subscriptions_info_by_topic("teacher_box")
        idle = {(each.node_namespace, each.node_name) for each in learners}
        return any((each.node_namespace, each.node_name) not in idle for each in listeners)

    def _offer(self, depth_m: Callable[..., Array], *sources: Any) -> None:
        info = self._infos.get("camera_info")
        camera = messages.camera(info) if info else None
        if camera is None and self._source != "stereo":
            # Depth may be smaller than the image, whose size only the image itself can now tell.
            self._image_input = self._image_input or self.image_input(
                "image", self.settings.image_transport, self._images.append
            )
            if self._lesson_under_way and not self._images:
                return
        if self._wanted():
            self._worker.offer((sources[0].header, partial(depth_m, *sources), camera))

    def _matched_depth_m(self, left: Any, right: Any) -> Array:
        infos = map(self._infos.get, ("camera_info", "right/camera_info"))
        if (depth_m := pair_depth_m(left, right, *infos)) is None:
            raise FewshotError("stereo needs a calibrated camera_info and right/camera_info")
        return depth_m

    def _find(self, frame: tuple[Header, Callable[[], Array], Camera | None]) -> None:
        header, decode, camera = frame
        depth_m = decode()
        box_xyxy = self._closest.find(depth_m, camera)
        if box_xyxy is not None and camera is None and self._images:
            box_xyxy = rescaled(box_xyxy, depth_m.shape, encodings.image_rgb(self._images[0]).shape)
        found = Detections.empty() if box_xyxy is None else Detections.of(box_xyxy, [""])
        self._boxes.publish(detections_message(header, found))


def main() -> None:
    run(StereoBoxNode)
