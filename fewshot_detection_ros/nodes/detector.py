"""The `detector` node: publishes the taught objects that it sees in each camera frame."""

import re
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

from rclpy.node import Node
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray, LabelInfo, VisionClass, VisionInfo

from fewshot_detection_ros import msg
from fewshot_detection_ros.core import settings
from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.drawing import annotate
from fewshot_detection_ros.core.errors import FewshotError, OutOfMemoryError
from fewshot_detection_ros.detection.picking import pick
from fewshot_detection_ros.memory.sightings import SightingQueue
from fewshot_detection_ros.nodes import conversions
from fewshot_detection_ros.nodes.locating import Locator
from fewshot_detection_ros.nodes.managed import LATCHED, NEWEST, ManagedNode
from fewshot_detection_ros.nodes.parameters import declare, declare_with_memory
from fewshot_detection_ros.nodes.reading import serve_sightings
from fewshot_detection_ros.nodes.running import run
from fewshot_detection_ros.nodes.settings import DepthSettings, DetectorSettings
from fewshot_detection_ros.nodes.spatial import SpatialOutput
from fewshot_detection_ros.perception.shared import shared_networks
from fewshot_detection_ros.sources import encodings
from fewshot_detection_ros.srv import Detect, Pick
from fewshot_detection_ros.streaming import live
from fewshot_detection_ros.streaming.scheduler import CameraFrame

if TYPE_CHECKING:
    from fewshot_detection_ros.detection.detector import Detector


class DetectorNode(ManagedNode):
    def __init__(self, **options: Any) -> None:
        super().__init__("detector", **options)
        declare(self, settings.DetectionSettings, live=["threshold", "object_thresholds"])
        declare(self, settings.ReviewSettings, live=["keep_doubtful"])
        self._queue = SightingQueue(declare_with_memory(self, settings.MemorySettings).memory)
        self._network_settings = declare(self, settings.NetworkSettings)
        self._settings = declare(self, DetectorSettings)
        self._mask_settings = declare(self, settings.MaskSettings)
        self._depth_settings = declare(self, DepthSettings)

    @property
    def _detection(self) -> settings.DetectionSettings:
        threshold, by_label = self.get_parameters(["threshold", "object_thresholds"])
        return settings.DetectionSettings(float(threshold.value), by_label.value)

    @property
    def _detector(self) -> "Detector | None":
        return self._live.detector

    def companions(self) -> list[ManagedNode]:
        options = camera_options(self, self._settings.more_cameras, str(self._queue.path.parent))
        return [DetectorNode(**each) for each in options]

    def configure(self) -> None:
        networks = shared_networks(self._network_settings)
        self._deferred: Any = None  # an image that came before the model, or before any listener
        self._waiting_model: msg.Model | None = None  # one for which the device had no room
        self._white = encodings.WhiteLevel()
        self._detections = self.publisher(Detection2DArray, "detections")
        self._debug_images = self.publisher(Image, "debug_image", NEWEST)
        self._masks = self.publisher(Image, "masks", NEWEST)
        self._label_infos = self.publisher(LabelInfo, "label_info", LATCHED)
        self._vision_infos = self.publisher(VisionInfo, "vision_info", LATCHED)
        self._models = self.input(msg.Model, "model", self._on_model, LATCHED)
        self._spatial = SpatialOutput(self, self._depth_settings, self._settings.target_frame)
        self._live = live.LiveDetector(
            networks,
            live.LazyMasks(self._mask_settings, self._network_settings),
            self._queue,
            self._options,
            self._answer,
            self.complain,
            self._settings.tracking,
        )
        self.resources.callback(self._live.close)
        self._requests = self.resources.enter_context(ThreadPoolExecutor(1, "detect"))
        self._images = self.image_input("image", self.settings.image_transport, self._on_image)
        self.service(Detect, "detect", self._on_detect)
        self.service_on(self._requests, Pick, "pick", self._on_pick)
        serve_sightings(self, self._queue)
        self._locator = Locator(
            self,
            self._spatial,
            self._images,
            self._requests,
            lambda: self._ready().model.labels,
            self._look,
        )

    def tick(self) -> None:
        if self._waiting_model:
            self._on_model(self._waiting_model)
        deferred = self._deferred
        self._deferred = None
        if deferred and (self._wanted() or self._keeps_watch()):
            try:
                self._add(deferred)
            except FewshotError as error:
                self.health.refuse(f"refused a message on {self._images.topic}: {error}")
        if self._detector and self._announced_threshold != self._detection.threshold:
            self._announce(self._detector)
        silent = [self._images, *([] if self._models.received else [self._models])]
        problems = [each.why_silent() for each in silent if each.silent] + self._spatial.problems()
        self.health.report(
            problems + self._live.problems(),
            self.counts() | self._live.counts(),
            self._live.values(),
        )

    def _on_model(self, message: msg.Model) -> None:
        from fewshot_detection_ros.memory.model import Model

        self._waiting_model = None
        try:
            detector = self._live.use(Model.from_bytes(message.data.tobytes()))
        except OutOfMemoryError as error:
            self._waiting_model = message
            self.health.refuse(f"{error}; trying again every second")
            return
        self._announce(detector)
        self._spatial.last_seen.keep_only(detector.model.labels)
        self.get_logger().info(f"model {detector.model.version} is in use")

    def _announce(self, detector: "Detector") -> None:
        model = detector.model
        header = Header(stamp=self.get_clock().now().to_msg())
        classes = [
            VisionClass(class_id=n, class_name=label) for n, label in enumerate(model.labels)
        ]
        self._announced_threshold = self._detection.threshold
        self._label_infos.publish(
            LabelInfo(header=header, class_map=classes, threshold=self._announced_threshold)
        )
        self._vision_infos.publish(
            VisionInfo(
                header=header,
                method=f"fewshot_detection_ros: {model.head_name}",
                database_location=self._models.topic,
                database_version=model.version,
            )
        )

    def _wanted(self) -> bool:
        publishers = self._detections, self._debug_images, self._masks
        listened = any(each.get_subscription_count() for each in publishers)
        return listened or self._spatial.wanted

    def _keeps_watch(self) -> bool:
        """A picture a second, so that `locate` can say where things were last seen."""
        return (
            bool(self._settings.target_frame or self._locator.was_asked) and self._spatial.has_depth
        )

    def _on_image(self, image: Any) -> None:
        self._spatial.depth.add_image(image)
        self._deferred = None if self._wanted() else image
        if self._deferred is None:
            self._add(image)

    def _add(self, image: Any) -> None:
        if self._detector or self._models.silent:
            self._live.add(self._decoded(image))
        else:
            self._deferred = image

    def _decoded(self, image: Any) -> CameraFrame:
        received_at = time.monotonic()
        depth = partial(self._spatial.depth_of, image.header)
        image_rgb = encodings.image_rgb(image, self._white)
        return CameraFrame(image.header, image_rgb, received_at, depth)

    def _ready(self) -> "Detector":
        detector = self._detector
        if detector is None or not detector.model.labels:
            raise FewshotError(live.NOTHING_TAUGHT if detector else self._models.why_silent())
        return detector

    def _options(self) -> live.DetectOptions:
        masks = bool(self._masks.get_subscription_count()) or self._spatial.wants_masks
        return live.DetectOptions(self._detection, self.get_parameter("keep_doubtful").value, masks)

    def _look(self, image: Any) -> tuple[CameraFrame, Detections]:
        frame = self._decoded(image)
        return frame, self._live.look(frame, masks=self._spatial.has_depth)

    def _answer(self, frame: CameraFrame, found: Detections) -> None:
        if not self.active:
            return
        self._detections.publish(conversions.detections_message(frame.header, found))
        has_masks = found.cutouts is not None or not len(found)
        if has_masks and self._masks.get_subscription_count():
            self._masks.publish(
                conversions.masks_message(frame.header, found, frame.image_rgb.shape)
            )
        self._spatial.offer(frame, found)
        if self._debug_images.get_subscription_count():
            self._debug_images.publish(
                conversions.image_message(frame.header, annotate(frame.image_rgb, found))
            )

    async def _on_detect(self, request: Detect.Request) -> dict[str, Any]:
        is_own = request.threshold < 0
        detection = self._detection if is_own else settings.DetectionSettings(request.threshold)
        image_rgb = encodings.image_rgb(request.image)
        detector = self._ready()
        work = self._requests.submit(self._live.found_by, detector, image_rgb, detection)
        found = await self.result_of(work)
        return {
            "detections": conversions.detections_message(request.image.header, found),
            "model_version": detector.model.version,
        }

    def _on_pick(self, request: Pick.Request) -> dict[str, Any]:
        image_rgb = encodings.image_rgb(request.image)
        box_xyxy = pick(self._live.networks, image_rgb, (request.point.x, request.point.y))
        return {"box": conversions.box_message(box_xyxy)}


def main() -> None:
    run(DetectorNode)


def camera_options(first: Node, cameras: str, memory: str) -> Iterator[dict[str, Any]]:
    """Yields each extra node's options: the first's parameters and model, in a sub-namespace."""
    names = cameras.replace(",", " ").split()
    for name in names:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}", name) or names.count(name) > 1:
            raise FewshotError(f"more_cameras takes distinct, plain names, not {name!r}")
        yield {
            "context": first.context,
            "namespace": f"{first.get_namespace().rstrip('/')}/{name}",
            "use_global_arguments": False,
            "cli_args": [
                *("--ros-args", "-r", f"model:={first.resolve_topic_name('model')}", "--"),
                *_without_relative_remaps(sys.argv[1:]),
            ],
            "parameter_overrides": [Parameter("memory", value=memory)],
        }


def _without_relative_remaps(arguments: list[str]) -> list[str]:
    """Drops remaps such as `image:=...`, which are the first camera's. Others use full names."""
    kept = []
    words = iter(arguments)
    for word in words:
        if word not in ("-r", "--remap"):
            kept.append(word)
        elif (rule := next(words)).startswith("/"):
            kept += [word, rule]
    return kept
