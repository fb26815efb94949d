"""The teacher's box and 3D boxes on `tabletop_rgbd`, and stereo depth against `stereo`'s truth."""

import json
import re
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import DATA, table
from fewshot_detection_ros.boxes import Array, Detections, iou
from fewshot_detection_ros.perception.camera import Camera, measured
from fewshot_detection_ros.perception.closest import ClosestObject, ClosestSettings
from fewshot_detection_ros.perception.location import locate
from fewshot_detection_ros.perception.stereo import stereo_depth_m
from fewshot_detection_ros.sources.datasets import read_dataset
from fewshot_detection_ros.sources.pictures import read_picture

DEPTH_SIZES = (640, 480), (320, 240), (160, 120)

PairAndRig = tuple[Array, Array, Camera, float, float]  # the arguments of `stereo_depth_m`


def main() -> None:
    frames = list(tabletop_frames(DATA))
    table(
        "The teacher's box on tabletop_rgbd, against the closest object (the cube)",
        ["Depth map", "Frames at IoU 0.5", "Mean IoU", "Lowest IoU", "ms a frame"],
        [_teacher_box_row(frames, size) for size in DEPTH_SIZES],
    )
    table(
        "3D boxes on tabletop_rgbd (mm, mean ± deviation): the objects are still, the camera moves",
        ["Depth map", "Cube to dragon", "Cube's width", "Dragon's width"],
        [_location_row(frames, size) for size in DEPTH_SIZES],
    )
    table(
        "Stereo against the true disparity: depth, and the teacher's box that each gives",
        [
            "Scene",
            "Pixels with depth",
            "Median error",
            "Of those, within 5%",
            "Box IoU",
            "ms a pair",
        ],
        [_stereo_row(*scene) for scene in stereo_scenes(DATA)],
    )


def tabletop_frames(data: Path) -> Iterator[tuple[Array, Camera, Detections]]:
    """Depth in metres, the camera, and the true boxes of the cube and the dragon."""
    folder = data / "tabletop_rgbd"
    lens = json.loads((folder / "camera.json").read_text())
    camera = Camera(*(lens[key] for key in ("px", "py", "u0", "v0", "w", "h")))
    for frame in read_dataset(folder / "boxes.json"):
        path = folder / "depth" / f"{Path(frame.name).stem}.png"
        depth_m = cv2.imread(str(path), cv2.IMREAD_UNCHANGED) * np.float32(lens["depthScale"])
        yield depth_m, camera, frame.objects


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


def _teacher_box_row(frames: list, size: tuple[int, int]) -> list[str]:
    closest, overlaps, times_s = ClosestObject(ClosestSettings()), [], []
    for depth_m, camera, objects in frames:
        small_m, start = _resized(depth_m, size), time.perf_counter()
        box = closest.find(small_m, camera)
        times_s.append(time.perf_counter() - start)
        cube = objects.boxes_xyxy[objects.labels == "cube"]
        overlaps.append(0.0 if box is None else iou(box[None], cube).item())
    return [
        "{}×{}".format(*size),
        f"{sum(overlap >= 0.5 for overlap in overlaps)} of {len(frames)}",
        f"{np.mean(overlaps):.2f}",
        f"{min(overlaps):.2f}",
        f"{1000 * np.median(times_s):.0f}",
    ]


def _location_row(frames: list, size: tuple[int, int]) -> list[str]:
    lengths_m = []
    for depth_m, camera, objects in frames:
        image_size = camera.width, camera.height
        centres_m, sizes_m = locate(objects.boxes_xyxy, _resized(depth_m, size), camera, image_size)
        lengths_m.append([np.linalg.norm(centres_m[0] - centres_m[1]), *sizes_m[:, 0]])
    figures = [f"{mm.mean():.0f} ± {mm.std():.1f}" for mm in 1000 * np.transpose(lengths_m)]
    return ["{}×{}".format(*size), *figures]


def _stereo_row(name: str, pair_and_rig: PairAndRig, true_m: Array) -> list[str]:
    start = time.perf_counter()
    depth_m = stereo_depth_m(*pair_and_rig)
    time_s = time.perf_counter() - start
    errors = np.abs(depth_m / true_m - 1)[~np.isnan(true_m)]
    known = errors[~np.isnan(errors)]
    camera = pair_and_rig[2]
    boxes = [ClosestObject(ClosestSettings()).find(each, camera) for each in (depth_m, true_m)]
    return [
        name,
        f"{len(known) / len(errors):.0%}",
        f"{np.median(known):.1%}",
        f"{(known < 0.05).mean():.0%}",
        "no box"
        if any(box is None for box in boxes)
        else f"{iou(*np.array(boxes)[:, None]).item():.2f}",
        f"{1000 * time_s:.0f}",
    ]


def _resized(depth_m: Array, size: tuple[int, int]) -> Array:
    return cv2.resize(depth_m, size, interpolation=cv2.INTER_NEAREST_EXACT)


if __name__ == "__main__":
    main()
