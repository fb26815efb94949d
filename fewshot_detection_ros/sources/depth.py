"""`DepthRig`: turns a camera's messages into depth maps that are aligned with its pictures."""

from collections import deque
from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.perception.camera import Camera, DepthMap, ReadDepth
from fewshot_detection_ros.perception.depth.maps import registered, stereo_depth_m
from fewshot_detection_ros.sources import encodings, messages
from fewshot_detection_ros.sources.messages import frame_id
from fewshot_detection_ros.sources.pairing import Pairer
from fewshot_detection_ros.sources.transforms import Transforms

DEPTHS_KEPT = 60  # an answer may be a network pass older than the newest depth
MAX_STAMP_GAP_NS = 40_000_000  # with more, a moving object's box may miss it in the depth
INTRINSICS_TOLERANCE_PX = 1.0  # a smaller difference between calibrations is only rounding


@dataclass(frozen=True, eq=False)
class PendingDepth:
    """A depth message that is decoded, matched and registered only when `read` is called."""

    header: Any
    read: ReadDepth


class RecentDepths:
    """Keeps the latest depths for look-up by stamp. One thread may add while others read."""

    def __init__(self) -> None:
        self._depths: deque[PendingDepth] = deque(maxlen=DEPTHS_KEPT)
        self._cached_read = lru_cache(maxsize=2)(lambda depth: depth.read())

    def __bool__(self) -> bool:
        return bool(self._depths)

    def add(self, depth: PendingDepth) -> None:
        self._depths.append(depth)

    def at(self, stamp_ns: int, within_ns: int = MAX_STAMP_GAP_NS) -> DepthMap:
        """Returns the depth nearest in time. A stamp of zero is unknown, and matches the newest."""

        def gap_ns(depth: PendingDepth) -> int:
            depth_stamp_ns = messages.stamp_ns(depth.header)
            return abs(depth_stamp_ns - stamp_ns) if depth_stamp_ns and stamp_ns else 0

        nearest = min(reversed(self._depths.copy()), key=gap_ns, default=None)
        if nearest is None or gap_ns(nearest) > within_ns:
            raise FewshotError(f"no depth is within {within_ns / 1e9} s of the image")
        depth: DepthMap = self._cached_read(nearest)
        return depth


class DepthRig:
    """Collects a camera's messages. One thread may add them while another reads their depth."""

    def __init__(self, stereo: bool = False) -> None:
        self.transforms = Transforms()
        self._white_level = encodings.WhiteLevel()
        self._latest: dict[str, Any] = {}
        self._pairer = Pairer[Any, Any]() if stereo else None

    @property
    def camera(self) -> Camera | None:
        return messages.camera(self._latest.get("camera_info"))

    @property
    def image(self) -> Any:
        """The latest picture's message, or None."""
        return self._latest.get("image")

    @property
    def optical_frames(self) -> list[str]:
        """The TF frames that the picture and its calibration name, if any."""
        latest = (self._latest.get(topic) for topic in ("image", "camera_info"))
        frames = (frame_id(message.header) for message in latest if message)
        return [frame for frame in frames if frame]

    def add(self, topic: str, message: Any) -> list[PendingDepth]:
        """Takes a message by its topic's name before remapping. Returns the depths it completes."""
        if topic in ("/tf", "/tf_static"):
            self.transforms.add(message, static=topic == "/tf_static")
            return []
        if topic in ("depth", "disparity"):
            decode = encodings.depth_m if topic == "depth" else encodings.disparity_depth_m
            return [PendingDepth(message.header, partial(self._aligned_depth, decode, message))]
        self._latest[topic] = message
        if self._pairer is None or topic not in ("image", "right/image"):
            return []
        add = self._pairer.add_first if topic == "image" else self._pairer.add_second
        return [
            PendingDepth(left.header, partial(self._stereo_depth, left, right))
            for left, right in add(messages.stamp_ns(message.header), message)
        ]

    def is_other_sensor(self, header: Any) -> bool:
        """Whether a message names another TF frame than the picture does."""
        frames = self.optical_frames
        return bool(frames and frame_id(header)) and frame_id(header) not in frames

    def _aligned_depth(self, decode: Callable[[Any], Array], message: Any) -> DepthMap:
        depth_m = decode(message)
        camera = self.camera
        depth_camera = self._depth_camera(message.header)
        if self.is_other_sensor(message.header):
            return DepthMap(self._via_tf(depth_m, depth_camera, message.header), camera)
        if camera and depth_camera and not _same_intrinsics(depth_camera, camera):
            return DepthMap(registered(depth_m, depth_camera, camera, np.eye(4)), camera)
        return DepthMap(depth_m, camera)

    def _depth_camera(self, header: Any) -> Camera | None:
        """Returns the depth's own calibration, unless that names another sensor's frame."""
        info = self._latest.get("depth/camera_info")
        if info is None or frame_id(info.header) not in ("", frame_id(header)):
            return None
        return messages.camera(info)

    def _via_tf(self, depth_m: Array, depth_camera: Camera | None, header: Any) -> Array:
        """Registers another sensor's depth to the picture, through the TF link between them."""
        camera = self.camera
        depth_frame = frame_id(header)
        image_frame = self.optical_frames[0]
        try:
            if camera is None:
                raise FewshotError("the image has no calibrated camera_info")
            if depth_camera is None:
                raise FewshotError("the depth has no calibrated camera_info of its own")
            matrix = self.transforms.lookup(image_frame, depth_frame, messages.stamp_ns(header))
        except FewshotError as error:
            raise FewshotError(
                f"depth (frame {depth_frame!r}) is not aligned with the image (frame "
                f"{image_frame!r}) and cannot be registered: {error}; supply that, or use the "
                "camera's aligned depth topic"
            ) from error
        return registered(depth_m, depth_camera, camera, matrix)

    def _stereo_depth(self, left: Any, right: Any) -> DepthMap:
        right_info = self._latest.get("right/camera_info")
        camera = self.camera
        right_camera = messages.camera(right_info)
        if camera is None or right_camera is None:
            raise FewshotError("stereo needs a calibrated camera_info and right/camera_info")
        depth_m = stereo_depth_m(
            encodings.image_rgb(left, self._white_level),
            encodings.image_rgb(right, self._white_level),
            camera,
            messages.baseline_m(right_info),
            right_camera.cx - camera.cx,
        )
        return DepthMap(depth_m, camera)


def _same_intrinsics(first: Camera, second: Camera) -> bool:
    resized = second.resized(first.width, first.height)
    return bool(np.allclose(astuple(first), astuple(resized), rtol=0, atol=INTRINSICS_TOLERANCE_PX))
