"""`DepthRig`: a camera's messages in, and depth maps that are aligned with its pictures out."""

from collections import deque
from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.perception.depth.maps import DepthMap, ReadDepth
from fewshot_detection_ros.perception.depth.registration import registered
from fewshot_detection_ros.perception.depth.stereo import stereo_depth_m
from fewshot_detection_ros.sources import encodings, messages
from fewshot_detection_ros.sources.pairing import Pairer
from fewshot_detection_ros.sources.transforms import Transforms

DEPTHS_KEPT = 60  # an answer may be a network pass older than the newest depth
SAME_MOMENT_NS = 40_000_000  # with more, a moving object's box may miss it in the depth
SAME_LENS_PX = 1.0  # calibrations that differ by less are one, but for rounding


@dataclass(frozen=True, eq=False)
class PendingDepth:
    """Depth that has arrived. It is decoded, matched and registered only if it is `read`."""

    header: Any
    read: ReadDepth


class RecentDepths:
    """One thread may add while others read."""

    def __init__(self) -> None:
        self._depths: deque[PendingDepth] = deque(maxlen=DEPTHS_KEPT)
        self._read = lru_cache(maxsize=2)(lambda depth: depth.read())

    def __bool__(self) -> bool:
        return bool(self._depths)

    def add(self, depth: PendingDepth) -> None:
        self._depths.append(depth)

    def at(self, stamp: int, within_ns: int = SAME_MOMENT_NS) -> DepthMap:
        """The nearest in time. A stamp of zero says nothing, and goes with the newest."""

        def gap_ns(depth: PendingDepth) -> int:
            depth_stamp = messages.stamp_ns(depth.header)
            return abs(depth_stamp - stamp) if depth_stamp and stamp else 0

        nearest = min(reversed(self._depths.copy()), key=gap_ns, default=None)
        if nearest is None or gap_ns(nearest) > within_ns:
            raise FewshotError(f"no depth is within {within_ns / 1e9} s of the image")
        depth: DepthMap = self._read(nearest)
        return depth


class DepthRig:
    """One thread may add messages while another reads the depth that they gave."""

    def __init__(self, stereo: bool = False) -> None:
        self.transforms = Transforms()
        self._white = encodings.WhiteLevel()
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
        """What the picture and its calibration call their TF frame, if they name one."""
        named = (self._latest.get(topic) for topic in ("image", "camera_info"))
        return [_frame(message.header) for message in named if message and _frame(message.header)]

    def add(self, topic: str, message: Any) -> list[PendingDepth]:
        """Takes a message under the name that the nodes have for its topic, before remapping."""
        if topic in ("/tf", "/tf_static"):
            self.transforms.add(message, static=topic == "/tf_static")
            return []
        if topic in ("depth", "disparity"):
            decode = encodings.depth_m if topic == "depth" else encodings.disparity_depth_m
            return [PendingDepth(message.header, partial(self._aligned, decode, message))]
        self._latest[topic] = message
        if self._pairer is None or topic not in ("image", "right/image"):
            return []
        add = self._pairer.add_first if topic == "image" else self._pairer.add_second
        return [
            PendingDepth(left.header, partial(self._matched, left, right))
            for left, right in add(messages.stamp_ns(message.header), message)
        ]

    def is_other_sensor(self, header: Any) -> bool:
        """Whether a message names another TF frame than the picture does."""
        frames = self.optical_frames
        return bool(frames and _frame(header)) and _frame(header) not in frames

    def _aligned(self, decode: Callable[[Any], Array], message: Any) -> DepthMap:
        depth_m = decode(message)
        camera = self.camera
        own = self._depth_camera(message.header)
        if self.is_other_sensor(message.header):
            return DepthMap(self._registered(depth_m, own, message.header), camera)
        if camera and own and not _same_view(own, camera):
            return DepthMap(registered(depth_m, own, camera, np.eye(4)), camera)
        return DepthMap(depth_m, camera)

    def _depth_camera(self, header: Any) -> Camera | None:
        """A calibration that names another frame than the depth does is some other sensor's."""
        info = self._latest.get("depth/camera_info")
        if info is None or _frame(info.header) not in ("", _frame(header)):
            return None
        return messages.camera(info)

    def _registered(self, depth_m: Array, own: Camera | None, header: Any) -> Array:
        camera = self.camera
        depth_frame = _frame(header)
        image_frame = self.optical_frames[0]
        try:
            if camera is None:
                raise FewshotError("the image has no calibrated camera_info")
            if own is None:
                raise FewshotError("the depth has no calibrated camera_info of its own")
            matrix = self.transforms.lookup(image_frame, depth_frame, messages.stamp_ns(header))
        except FewshotError as error:
            raise FewshotError(
                f"depth (frame {depth_frame!r}) is not aligned with the image (frame "
                f"{image_frame!r}) and cannot be registered: {error}; supply that, or use the "
                "camera's aligned depth topic"
            ) from error
        return registered(depth_m, own, camera, matrix)

    def _matched(self, left: Any, right: Any) -> DepthMap:
        right_info = self._latest.get("right/camera_info")
        camera = self.camera
        right_camera = messages.camera(right_info)
        if camera is None or right_camera is None:
            raise FewshotError("stereo needs a calibrated camera_info and right/camera_info")
        depth_m = stereo_depth_m(
            encodings.image_rgb(left, self._white),
            encodings.image_rgb(right, self._white),
            camera,
            messages.baseline_m(right_info),
            right_camera.cx - camera.cx,
        )
        return DepthMap(depth_m, camera)


def _frame(header: Any) -> str:
    """ROS 1 drivers may begin a frame's name with a slash."""
    return str(header.frame_id).lstrip("/")


def _same_view(first: Camera, second: Camera) -> bool:
    resized = second.resized(first.width, first.height)
    return bool(np.allclose(astuple(first), astuple(resized), rtol=0, atol=SAME_LENS_PX))
