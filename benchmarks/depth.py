"""The teacher's box on three recordings, 3D boxes, and stereo depth against `stereo`'s truth."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import DATA, table
from benchmarks.recordings import Recording, read_recording
from fewshot_detection_ros.core.boxes import Array, iou
from fewshot_detection_ros.core.settings import ReachSettings
from fewshot_detection_ros.perception.camera import Camera, measured
from fewshot_detection_ros.perception.depth.closest import ClosestObject
from fewshot_detection_ros.perception.depth.location import locate
from fewshot_detection_ros.perception.depth.maps import stereo_depth_m
from fewshot_detection_ros.sources.pictures import read_picture

DEPTH_SIZES = (640, 480), (320, 240), (160, 120)
# The book's true boxes are a tracker's, and up to a fifth of their width off.
LEAST_IOU = {"foam_rgbd": 0.5, "book_depth": 0.4, "tabletop_rgbd": 0.5}

PairAndRig = tuple[Array, Array, Camera, float, float]  # the arguments of `stereo_depth_m`


def main() -> None:
    tabletop = read_recording(DATA / "tabletop_rgbd", "boxes.json")
    table(
        "The teacher's box, against the object that is held, or the closest on the table",
        ["Recording", "Depth map", "On the object", "No box", "Mean IoU", "ms a frame"],
        (_teacher_box_row(name, size) for name in LEAST_IOU for size in DEPTH_SIZES),
    )
    table(
        "Places on tabletop_rgbd (mm, mean ± deviation): the objects are still, the camera moves",
        ["Depth map", "Cube to dragon", "Cube's width", "Dragon's width"],
        [_location_row(tabletop, size) for size in DEPTH_SIZES],
    )
    table(
        "Stereo against the true disparity",
        [
            "Scene",
            "Pixels with depth",
            "Median error",
            "Of those, within 5%",
            "ms a pair",
        ],
        [_stereo_row(*scene) for scene in stereo_scenes(DATA)],
    )


def shown_recording(data: Path, name: str) -> Recording:
    """One of the recordings, with the box of the object that is being shown as its truth."""
    if name == "tabletop_rgbd":
        return read_recording(data / name, "boxes.json", label="cube")
    return read_recording(data / name, "teach.json", "test.json")


def stereo_scenes(data: Path) -> Iterator[tuple[str, PairAndRig, Array]]:
    """Each scene's name, its pictures and calibration, and its true depth in metres."""
    for folder in sorted((data / "stereo").iterdir()):
        lines = (folder / "calib.txt").read_text().strip().splitlines()
        calibration = {
            key.strip(): [float(number) for number in re.findall(r"[-\d.]+", value)]
            for key, _, value in (line.partition("=") for line in lines)
        }
        left, right = read_picture(folder / "im0.png"), read_picture(folder / "im1.png")
        fx, _, cx, _, fy, cy, *_ = calibration["cam0"]
        camera = Camera(fx, fy, cx, cy, left.shape[1], left.shape[0])
        baseline_m, offset_px = calibration["baseline"][0] / 1000, calibration["doffs"][0]
        # OpenCV would divide the disparities by the header's scale, which Middlebury does not.
        values = (folder / "disp0GT.pfm").read_bytes().split(b"\n", 3)[3]
        disparity = np.frombuffer(values, "<f4").reshape(left.shape[:2])[::-1]
        true_m = measured(fx * baseline_m / (disparity + offset_px))
        yield folder.name, (left, right, camera, baseline_m, offset_px), true_m


def _teacher_box_row(name: str, size: tuple[int, int]) -> list[str]:
    closest, overlaps, times_s, boxless = ClosestObject(ReachSettings()), [], [], 0
    recording = shown_recording(DATA, name)
    for shot in recording.shots:
        small_m, start = _resized(shot.depth_m, size), time.perf_counter()
        box = closest.find(small_m, recording.camera)
        times_s.append(time.perf_counter() - start)
        overlaps.append(0.0 if box is None else iou(box[None], shot.truth.boxes_xyxy).item())
        boxless += box is None
    hits = sum(overlap >= LEAST_IOU[name] for overlap in overlaps)
    return [
        name,
        "{}×{}".format(*size),
        f"{hits} of {len(overlaps)} at IoU {LEAST_IOU[name]}",
        str(boxless),
        f"{np.mean(overlaps):.2f}",
        f"{1000 * np.median(times_s):.0f}",
    ]


def _location_row(recording: Recording, size: tuple[int, int]) -> list[str]:
    lengths_m, camera = [], recording.camera
    for shot in recording.shots:
        depth_m, image_size = _resized(shot.depth_m, size), (camera.width, camera.height)
        centres_m, sizes_m = locate(shot.truth.boxes_xyxy, depth_m, camera, image_size)
        lengths_m.append([np.linalg.norm(centres_m[0] - centres_m[1]), *sizes_m[:, 0]])
    figures = [f"{mm.mean():.0f} ± {mm.std():.1f}" for mm in 1000 * np.transpose(lengths_m)]
    return ["{}×{}".format(*size), *figures]


def _stereo_row(name: str, pair_and_rig: PairAndRig, true_m: Array) -> list[str]:
    start = time.perf_counter()
    depth_m = stereo_depth_m(*pair_and_rig)
    time_s = time.perf_counter() - start
    errors = np.abs(depth_m / true_m - 1)[~np.isnan(true_m)]
    known = errors[~np.isnan(errors)]
    return [
        name,
        f"{len(known) / len(errors):.0%}",
        f"{np.median(known):.1%}",
        f"{(known < 0.05).mean():.0%}",
        f"{1000 * time_s:.0f}",
    ]


def _resized(depth_m: Array, size: tuple[int, int]) -> Array:
    return cv2.resize(depth_m, size, interpolation=cv2.INTER_NEAREST_EXACT)


if __name__ == "__main__":
    main()
