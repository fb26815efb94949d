"""The `stereo_box` node: boxes the object that is being shown, from depth alone."""

from collections.abc import Iterable
from typing import Any

from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from fewshot_detection_ros.core.boxes import Detections, rescaled
from fewshot_detection_ros.core.realtime import NewestWorker
from fewshot_detection_ros.core.settings import ReachSettings
from fewshot_detection_ros.msg import LearnerStatus
from fewshot_detection_ros.nodes.conversions import detections_message
from fewshot_detection_ros.nodes.depth import DepthInput
from fewshot_detection_ros.nodes.inputs import Input
from fewshot_detection_ros.nodes.managed import LATCHED, ManagedNode
from fewshot_detection_ros.nodes.parameters import declare
from fewshot_detection_ros.nodes.running import run
from fewshot_detection_ros.nodes.settings import DepthSettings
from fewshot_detection_ros.perception.depth.closest import ClosestObject
from fewshot_detection_ros.sources import encodings, messages
from fewshot_detection_ros.sources.depth import PendingDepth


class StereoBoxNode(ManagedNode):
    def __init__(self, **options: Any) -> None:
        super().__init__("stereo_box", **options)
        self._depth_settings = declare(self, DepthSettings)
        self._source = self._depth_settings.source
        self._closest_settings = declare(self, ReachSettings)

    def configure(self) -> None:
        self._closest = ClosestObject(self._closest_settings)
        self._lesson_under_way = False
        self._images: Input | None = None
        self._boxes = self.publisher(Detection2DArray, "teacher_box")
        self._worker = NewestWorker(self._publish_box, self.complain)
        self.resources.callback(self._worker.close)
        if self._source == "colour":  # then the learner finds the object by itself
            return
        self.input(LearnerStatus, "learner_status", self._on_status, LATCHED)
        self._depth = DepthInput(self, self._depth_settings, self._on_depth)
        if self._source == "stereo":
            self._subscribe_to_images()

    def tick(self) -> None:
        self.health.report(
            [each.why_silent() for each in self._needed_inputs() if each.silent],
            {**self.counts(), "teacher_box": self._worker.finished},
            {"source": self._source, "dropped frames": self._worker.skipped},
        )

    def _needed_inputs(self) -> list[Input]:
        if self._source == "colour":
            return []
        if self._source != "stereo":
            return [self._depth.distance]
        missing = [each for each in self._depth.calibrations if not each.received]
        return [self._subscribe_to_images(), self._depth.distance, *missing]

    def _subscribe_to_images(self) -> Input:
        if self._images is None:
            transport = self.settings.image_transport
            self._images = self.image_input("image", transport, self._depth.add_image)
        return self._images

    def _on_status(self, status: LearnerStatus) -> None:
        watching = status.state == LearnerStatus.WATCHING
        if watching and not (self._lesson_under_way and status.collected):
            self._closest = ClosestObject(self._closest_settings)  # forget the last lesson's object
        self._lesson_under_way = watching

    def _on_depth(self, depth: PendingDepth) -> None:
        rig = self._depth.rig
        if rig.camera is None or rig.is_other_sensor(depth.header):
            self._subscribe_to_images()  # only the images can then give their size and TF frame
            if self._lesson_under_way and rig.image is None and rig.camera is None:
                return
        if self._has_listener():
            self._worker.offer(depth)

    def _has_listener(self) -> bool:
        """Whether anyone needs boxes. A learner does only in a lesson, and only without depth."""
        learners = _node_names(self.get_publishers_info_by_topic("learner_status"))
        if self._lesson_under_way:
            depth_topic = self._depth.distance.topic
            learners &= _node_names(self.get_subscriptions_info_by_topic(depth_topic))
        return bool(_node_names(self.get_subscriptions_info_by_topic("teacher_box")) - learners)

    def _publish_box(self, depth: PendingDepth) -> None:
        aligned = depth.read()
        rig = self._depth.rig
        box_xyxy = self._closest.find(aligned.depth_m, aligned.camera)
        if box_xyxy is not None and aligned.camera is None and rig.image is not None:
            shape = encodings.image_rgb(rig.image).shape
            box_xyxy = rescaled(box_xyxy, aligned.depth_m.shape, shape)
        header = depth.header
        if rig.is_other_sensor(header):
            header = Header(stamp=header.stamp, frame_id=rig.optical_frames[0])
        found = Detections.empty() if box_xyxy is None else Detections.of(box_xyxy, [""])
        message = detections_message(header, found)
        for detection in message.detections:
            detection.id = messages.DEPTH_GUESS_ID
        self._boxes.publish(message)


def _node_names(endpoints: Iterable[Any]) -> set[tuple[str, str]]:
    return {(each.node_namespace, each.node_name) for each in endpoints}


def main() -> None:
    run(StereoBoxNode)
