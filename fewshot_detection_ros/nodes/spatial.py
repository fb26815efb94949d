"""`SpatialOutput`: the detector's 3D boxes, points, markers and TF frames, from depth."""

import time
from contextlib import suppress

from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.realtime import NewestWorker
from fewshot_detection_ros.nodes import solids
from fewshot_detection_ros.nodes.conversions import header_message
from fewshot_detection_ros.nodes.depth import TF_QOS, DepthInput
from fewshot_detection_ros.nodes.managed import NEWEST, ManagedNode
from fewshot_detection_ros.nodes.settings import DepthSettings
from fewshot_detection_ros.perception.camera import DepthMap
from fewshot_detection_ros.perception.depth.solids import DepthScene
from fewshot_detection_ros.sources import messages
from fewshot_detection_ros.sources.depth import RecentDepths
from fewshot_detection_ros.streaming.last_seen import LastSeen, Located
from fewshot_detection_ros.streaming.scheduler import CameraFrame

MAX_DEPTH_GAP_NS = 200_000_000  # the frame's own depth may still be on its way
IDLE_PERIOD_S = 0.25  # with no listener on a 3D topic, TF frames and `locate` get this rate


class SpatialOutput:
    """Publishes 3D results from its own thread, skipping to the newest frame so 2D never waits."""

    def __init__(self, node: ManagedNode, depth: DepthSettings, target_frame: str) -> None:
        self.target_frame = target_frame
        self.last_seen = LastSeen()
        self._node = node
        self._depths = RecentDepths()
        self._offered_at = -IDLE_PERIOD_S
        self._boxes = node.publisher(Detection3DArray, "detections_3d")
        self._markers = node.publisher(MarkerArray, "markers")
        self._points = node.publisher(PointCloud2, "object_points", NEWEST)
        self._tf = node.publisher(TFMessage, "/tf", TF_QOS)
        self.depth = DepthInput(node, depth, self._depths.add)
        if target_frame:
            self.depth.follow_tf()
        self._worker = NewestWorker(self._publish, node.complain)
        node.resources.callback(self._worker.close)

    @property
    def wanted(self) -> bool:
        publishers = self._boxes, self._markers, self._points
        return any(each.get_subscription_count() for each in publishers)

    @property
    def wants_masks(self) -> bool:
        return bool(self._points.get_subscription_count())

    @property
    def has_depth(self) -> bool:
        return bool(self._depths) and all(each.received for each in self.depth.calibrations)

    def problems(self) -> list[str]:
        """Explains missing depth, but only while someone listens for 3D: depth is optional."""
        missing = [self.depth.distance, *(c for c in self.depth.calibrations if not c.received)]
        return [each.why_silent() for each in missing if each.silent and self.wanted]

    def offer(self, frame: CameraFrame, detections: Detections) -> None:
        is_due = len(detections) and time.monotonic() > self._offered_at + IDLE_PERIOD_S
        if self.has_depth and (self.wanted or is_due):
            self._offered_at = time.monotonic()
            self._worker.offer((frame, detections))

    def depth_of(self, header: Header) -> DepthMap:
        return self._depths.at(messages.stamp_ns(header))

    def optical_frame(self, frame: CameraFrame | None = None) -> str:
        named = messages.frame_id(frame.header) if frame else ""
        return named or next(iter(self.depth.rig.optical_frames), "")

    def now_s(self) -> float:
        return float(self._node.get_clock().now().nanoseconds / 1e9)

    def locate(self, frame: CameraFrame, found: Detections, frame_id: str) -> list[Located]:
        """Places the detections that have valid depth in that TF frame, and remembers them."""
        if not len(found):
            return []
        stamp_ns = messages.stamp_ns(frame.header)
        optical = self.optical_frame(frame)
        depth = self._depths.at(stamp_ns, MAX_DEPTH_GAP_NS)
        transforms = self.depth.rig.transforms
        if (camera := self.depth.rig.camera) is None:
            raise FewshotError("camera_info holds no calibration")
        matrix = transforms.lookup(frame_id, optical, stamp_ns)
        up = None
        if (upright_frame := self.target_frame or frame_id) != optical:  # its z is up, by REP 103
            up = transforms.lookup(upright_frame, optical, stamp_ns)[2, :3]
        scene = DepthScene(frame.image_rgb, depth.depth_m, camera, up)
        located = []
        for row, label in enumerate(found.labels):
            if solid := scene.solid(found.boxes_xyxy[row], found.mask(row)):
                score = float(found.scores[row])
                track_id = int(found.track_ids[row])
                located.append(Located(label, score, track_id, solid, optical, stamp_ns))
        self._remember(located, optical, stamp_ns)
        return [each.moved_to(frame_id, matrix) for each in located]

    def _remember(self, located: list[Located], optical: str, stamp_ns: int) -> None:
        """Stores places in the highest frame that TF reaches then: a map's link may lag behind."""
        transforms = self.depth.rig.transforms
        for fixed_frame in reversed(transforms.ancestors(optical)):
            with suppress(FewshotError):
                matrix = transforms.lookup(fixed_frame, optical, stamp_ns)
                moved = [each.moved_to(fixed_frame, matrix) for each in located]
                self.last_seen.remember(moved, self.now_s())
                return

    def _publish(self, answer: tuple[CameraFrame, Detections]) -> None:
        """Publishes one frame's 3D results. Bad depth is reported if anyone listens, not raised."""
        frame, found = answer
        frame_id = self.target_frame or self.optical_frame(frame)
        try:
            located = self.locate(frame, found, frame_id)
        except FewshotError as error:
            if self.wanted:
                self._node.health.refuse(f"no 3D detections: {error}")
            return
        header = header_message(messages.stamp_ns(frame.header), frame_id)
        boxes = Detection3DArray(header=header, detections=list(map(solids.detection_3d, located)))
        self._boxes.publish(boxes)
        if self._markers.get_subscription_count():
            self._markers.publish(solids.markers(boxes))
        if self.wants_masks:
            self._points.publish(solids.point_cloud(header, located))
        tf_message = solids.tf_message(located, self._node.get_namespace())
        if frame_id and tf_message.transforms:
            self._tf.publish(tf_message)
