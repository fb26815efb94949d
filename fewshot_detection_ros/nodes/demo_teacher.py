"""The demo's node, which plays a stereo camera and a teacher through the ROS interfaces alone."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import astuple
from typing import Any

import rclpy
from rclpy.context import Context
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray, VisionInfo

from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.msg import LearnerStatus
from fewshot_detection_ros.nodes.conversions import image_message
from fewshot_detection_ros.nodes.managed import LATCHED, NEWEST
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.sources import messages
from fewshot_detection_ros.srv import Teach

DEEP_QUEUE = QoSProfile(depth=100)


class DemoTeacher(Node):
    """Publishes stereo pairs and calls `teach`. Its callbacks run only during `spin_until`."""

    def __init__(
        self, context: Context, camera: Camera, baseline_m: float, offset_px: float
    ) -> None:
        super().__init__("demo_teacher", context=context)
        self.watching = False
        self.model_version = -1  # the detector's

        self._infos = [_camera_info(camera, 0.0, 0.0), _camera_info(camera, baseline_m, offset_px)]
        self._image_out = []
        self._info_out = []
        for side in ("", "right/"):
            self._image_out.append(self.create_publisher(Image, f"{side}image", NEWEST))
            self._info_out.append(self.create_publisher(CameraInfo, f"{side}camera_info", NEWEST))
        self.create_subscription(LearnerStatus, "learner_status", self._on_status, LATCHED)
        self.create_subscription(VisionInfo, "vision_info", self._on_vision_info, LATCHED)
        self._teach = self.create_client(Teach, "teach")
        self._own_executor = SingleThreadedExecutor(context=context)
        self._own_executor.add_node(self)

    def record(self, topic: str) -> dict[int, Detections]:
        """Subscribes to a topic of boxes. Returns a dict that fills with them, by their stamps."""
        received: dict[int, Detections] = {}

        def keep(message: Detection2DArray) -> None:
            received[messages.stamp_ns(message.header)] = messages.detections(message)

        self.create_subscription(Detection2DArray, topic, keep, DEEP_QUEUE)
        return received

    def nodes_are_ready(self) -> bool:
        """Whether the nodes have loaded their networks and found this one."""
        topics = self._image_out + self._info_out
        return self._teach.service_is_ready() and all(t.get_subscription_count() for t in topics)

    def show(self, *pictures_rgb: Array) -> int:
        """Publishes a left picture, and a right one if given. Gives their stamp."""
        header = Header(stamp=self.get_clock().now().to_msg(), frame_id="camera_optical_frame")
        for side, picture in enumerate(pictures_rgb):
            self._infos[side].header = header
            self._info_out[side].publish(self._infos[side])
            self._image_out[side].publish(image_message(header, picture))
        return messages.stamp_ns(header)

    def teach(self, label: str, frames: int, timeout_s: float) -> Callable[[], Any]:
        """Calls the service. Returns a function that gives the response, or None until it comes."""
        request = Teach.Request(label=label, frames=frames, timeout=float(timeout_s))
        return self._teach.call_async(request).result

    def spin_until(self, deadline: float) -> None:
        """Takes messages until `time.monotonic()` reaches `deadline`, and for 5 ms at least."""
        deadline = max(deadline, time.monotonic() + 0.005)
        while (remaining_s := deadline - time.monotonic()) > 0:
            self._own_executor.spin_once(timeout_sec=remaining_s)

    def _on_status(self, status: LearnerStatus) -> None:
        self.watching = status.state == LearnerStatus.WATCHING and status.collected < status.wanted

    def _on_vision_info(self, info: VisionInfo) -> None:
        self.model_version = info.database_version


@contextmanager
def demo_teacher(
    ros_arguments: list[str], camera: Camera, baseline_m: float, offset_px: float
) -> Iterator[DemoTeacher]:
    context = Context()
    rclpy.init(args=ros_arguments, context=context, signal_handler_options=SignalHandlerOptions.NO)
    with ExitStack() as stack:
        stack.callback(context.shutdown)
        teacher = DemoTeacher(context, camera, baseline_m, offset_px)
        stack.callback(teacher.destroy_node)
        yield teacher


def _camera_info(camera: Camera, baseline_m: float, offset_px: float) -> CameraInfo:
    fx, fy, cx, cy, width, height = astuple(camera)
    cx += offset_px
    return CameraInfo(
        width=width,
        height=height,
        k=[fx, 0.0, cx, 0.0, fy, cy, 0.0, 0.0, 1.0],
        r=[1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0],
        p=[fx, 0.0, cx, -fx * baseline_m, 0.0, fy, cy, 0.0, 0.0, 0.0, 1.0, 0.0],
    )
