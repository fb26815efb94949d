"""The RGB-D sets as recordings: to vary, to write as a bag, and to check a memory against."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from rosbags import rosbag2

from fewshot_detection_ros.core.boxes import Array, Detections, iou
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.jpeg import decode
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.perception.depth.maps import registered
from fewshot_detection_ros.sources.bags.types import new, new_header, ros2_types
from fewshot_detection_ros.sources.datasets import read_dataset

PERIOD_NS = 33_333_333
COLOUR_FRAME, DEPTH_FRAME = "camera_color_optical_frame", "camera_depth_optical_frame"
TOPICS = {  # RealSense's names
    "image": "/camera/camera/color/image_raw",
    "camera_info": "/camera/camera/color/camera_info",
    "aligned": "/camera/camera/aligned_depth_to_color/image_raw",
    "unaligned": "/camera/camera/depth/image_rect_raw",
    "unaligned_info": "/camera/camera/depth/camera_info",
}
# A depth sensor beside the colour camera, with a wider view and fewer pixels.
DEPTH_SENSOR = Camera(212.0, 212.0, 211.5, 159.5, 424, 320)
DEPTH_OFFSET_M = 0.05


@dataclass(frozen=True, eq=False)
class Shot:
    image_rgb: Array
    depth_m: Array
    truth: Detections


@dataclass(frozen=True, eq=False)
class Recording:
    shots: list[Shot]
    camera: Camera

    def __getitem__(self, frames: slice) -> "Recording":
        return replace(self, shots=self.shots[frames])

    def mirrored(self) -> "Recording":
        def mirror(shot: Shot) -> Shot:
            boxes_xyxy = shot.truth.boxes_xyxy[:, [2, 1, 0, 3]] * (-1, 1, -1, 1)
            boxes_xyxy[:, ::2] += self.camera.width
            truth = Detections.of(boxes_xyxy, shot.truth.labels)
            return Shot(shot.image_rgb[:, ::-1].copy(), shot.depth_m[:, ::-1].copy(), truth)

        camera = replace(self.camera, cx=self.camera.width - 1 - self.camera.cx)
        return Recording([mirror(shot) for shot in self.shots], camera)

    def cropped(self, left: int, top: int, right: int, bottom: int) -> "Recording":
        def crop(shot: Shot) -> Shot:
            truth = Detections.of(shot.truth.boxes_xyxy - (left, top) * 2, shot.truth.labels)
            return Shot(shot.image_rgb[view].copy(), shot.depth_m[view].copy(), truth)

        view, old = np.s_[top:bottom, left:right], self.camera
        camera = Camera(old.fx, old.fy, old.cx - left, old.cy - top, right - left, bottom - top)
        return Recording([crop(shot) for shot in self.shots], camera)

    def with_depth_times(self, factor: float) -> "Recording":
        shots = [replace(shot, depth_m=factor * shot.depth_m) for shot in self.shots]
        return replace(self, shots=shots)

    def write_bag(self, path: Path, depth: str | None = "aligned", tf: bool = True) -> Path:
        """At 30 Hz. `depth` may be "unaligned", for a sensor that stands apart, or None."""
        store, connections = ros2_types(), {}
        with rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:
            for number, shot in enumerate(self.shots):
                stamp_ns = 10**9 + number * PERIOD_NS
                for topic, message in self._messages(shot, stamp_ns, depth, tf and not number):
                    kind = message.__msgtype__
                    if topic not in connections:
                        connections[topic] = writer.add_connection(topic, kind, typestore=store)
                    writer.write(connections[topic], stamp_ns, store.serialize_cdr(message, kind))
        return path

    def stored_overlaps(self, memory: Memory) -> list[float]:
        """For each frame of the memory's last lesson, its IoU with the truth of its picture."""
        thumbnails = np.array([_thumbnail(shot.image_rgb) for shot in self.shots])
        overlaps = []
        with memory.reading() as contents:
            for frame in contents.history.lessons[-1].frames:
                stored = _thumbnail(decode(contents.jpeg(frame)))
                shot = self.shots[np.abs(thumbnails - stored).sum(axis=(1, 2, 3)).argmin()]
                overlaps.append(iou(frame.objects.boxes_xyxy, shot.truth.boxes_xyxy).max())
        return overlaps

    def _messages(self, shot: Shot, stamp_ns: int, depth: str | None, tf: bool):
        header = new_header(stamp_ns, COLOUR_FRAME)
        yield TOPICS["camera_info"], _info(header, self.camera)
        yield TOPICS["image"], _image(header, shot.image_rgb, "rgb8")
        if depth == "aligned":
            yield TOPICS["aligned"], _image(header, millimetres(shot.depth_m), "16UC1")
        if depth == "unaligned":
            header, sensor_from_colour = new_header(stamp_ns, DEPTH_FRAME), np.eye(4)
            sensor_from_colour[0, 3] = -DEPTH_OFFSET_M
            depth_m = registered(shot.depth_m, self.camera, DEPTH_SENSOR, sensor_from_colour)
            yield TOPICS["unaligned_info"], _info(header, DEPTH_SENSOR)
            yield TOPICS["unaligned"], _image(header, millimetres(depth_m), "16UC1")
            if tf:
                yield "/tf_static", _sensor_link(stamp_ns)


def read_recording(folder: Path, *names: str, label: str | None = None) -> Recording:
    """The frames of some COCO files in turn, with the truth for one `label` or for all."""
    lens = json.loads((folder / "camera.json").read_text())
    keys = ("fx", "fy", "cx", "cy", "width", "height")
    if "px" in lens:  # ViSP's names
        keys = ("px", "py", "u0", "v0", "w", "h")
    shots = []
    for frame in (frame for name in names for frame in read_dataset(folder / name)):
        path = folder / "depth" / f"{Path(frame.name).stem}.png"
        depth_m = cv2.imread(str(path), cv2.IMREAD_UNCHANGED) / np.float32(1000)
        truth = frame.objects[frame.objects.labels == label] if label else frame.objects
        shots.append(Shot(frame.image_rgb, depth_m, truth))
    return Recording(shots, Camera(*(lens[key] for key in keys)))


def millimetres(depth_m: Array) -> Array:
    return np.nan_to_num(1000 * depth_m).round().astype("<u2")


def _thumbnail(image_rgb: Array) -> Array:
    return cv2.resize(image_rgb, (80, 60), interpolation=cv2.INTER_AREA).astype(np.float32)


def _image(header, pixels: Array, encoding: str):
    data = np.frombuffer(pixels.tobytes(), np.uint8)
    return new("sensor_msgs/Image", header, *pixels.shape[:2], encoding, 0, pixels[0].nbytes, data)


def _info(header, camera: Camera):
    k = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    matrices = k.ravel(), np.eye(3).ravel(), np.column_stack([k, np.zeros(3)]).ravel()
    whole = new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    size = camera.height, camera.width
    return new("sensor_msgs/CameraInfo", header, *size, "", np.zeros(0), *matrices, 0, 0, whole)


def _sensor_link(stamp_ns: int):
    beside = new("geometry_msgs/Vector3", DEPTH_OFFSET_M, 0.0, 0.0)
    unturned = new("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0)
    transform = new("geometry_msgs/Transform", beside, unturned)
    header = new_header(stamp_ns, COLOUR_FRAME)
    link = new("geometry_msgs/TransformStamped", header, DEPTH_FRAME, transform)
    return new("tf2_msgs/TFMessage", [link])
