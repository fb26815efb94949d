"""Upright 3D boxes, on rendered things of known size and on `tabletop_rgbd`'s cube."""

from typing import NamedTuple

import numpy as np

from benchmarks.common import DATA, seconds, table
from benchmarks.recordings import read_recording
from benchmarks.rendered import CAMERA, Thing, random_thing, render
from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.masks import Mask
from fewshot_detection_ros.core.settings import MaskSettings, NetworkSettings
from fewshot_detection_ros.perception.depth.solids import DepthScene
from fewshot_detection_ros.perception.depth.upright import UprightBox
from fewshot_detection_ros.perception.shared import shared_segmenter

SCENES = 50
BLANK = np.zeros((CAMERA.height, CAMERA.width, 3), np.uint8)


class Errors(NamedTuple):
    centre_m: float
    sides: float  # the worst, as a share of its length
    yaw_degrees: float
    deviations: float  # the centre's Mahalanobis distance


def errors(box: UprightBox, thing: Thing) -> Errors:
    """For a box in the table's frame."""
    off_m = box.centre_m - thing.centre_m
    turn = np.degrees(np.arctan2(box.pose[1, 0], box.pose[0, 0]) - thing.yaw)
    return Errors(
        float(np.linalg.norm(off_m)),
        float(np.abs(box.size_m / thing.size_m - 1).max()),
        0.0 if thing.is_round else abs((turn + 45) % 90 - 45),
        float(np.sqrt(off_m @ np.linalg.solve(box.covariance[:3, :3], off_m))),
    )


def main() -> None:
    header = ["", "Centre (mm)", "Worst side (%)", "Yaw (°)", "All three met (%)", "In 2.8 σ (%)"]
    table(
        "The median and the worst error. The targets are 10 mm, 15% and 10°",
        header,
        (_rendered_row(is_round, masked) for is_round in (False, True) for masked in (True, False)),
    )
    header = ["", "Sides (mm)", "Longest to shortest: median", "worst", "ms a frame"]
    table("`tabletop_rgbd`'s cube", header, map(_cube_row, (True, False)))


def _rendered_row(is_round: bool, masked: bool) -> list[object]:
    chance, rows = np.random.default_rng(1), []
    for seed in range(SCENES):
        thing = random_thing(chance, is_round)
        seen = render([thing], chance.uniform(20, 60), chance.uniform(0.65, 1.1), seed)
        box_xyxy = seen.boxes_xyxy[0] + chance.normal(0, 2, 4)
        mask = Mask.of(seen.masks[0]) if masked else None
        solid = DepthScene(BLANK, seen.depth_m, CAMERA).solid(box_xyxy, mask)
        rows.append(errors(solid.box.transformed(seen.pose), thing))
    *figures, deviations = np.transpose(rows) * [[1000], [100], [1], [1]]
    met = (np.transpose(figures) < (10, 15, 10)).all(axis=1)
    return [
        f"{'Cylinders' if is_round else 'Boxes'}, from a {'mask' if masked else 'box'}",
        *(f"{np.median(each):.1f}, {each.max():.1f}" for each in figures),
        round(100 * met.mean()),
        round(100 * (deviations < 2.8).mean()),
    ]


def _cube_row(masked: bool) -> list[object]:
    recording = read_recording(DATA / "tabletop_rgbd", "boxes.json", label="cube")
    sizes_m: list[Array] = []

    def measure(shot, mask) -> None:
        scene = DepthScene(shot.image_rgb, shot.depth_m, recording.camera)
        sizes_m.append(scene.solid(shot.truth.boxes_xyxy[0], mask).box.size_m)

    segmenter = shared_segmenter(MaskSettings(), NetworkSettings()) if masked else None
    times_s = [
        seconds(
            measure, shot, segmenter and segmenter.masked(shot.image_rgb, shot.truth).cutouts[0]
        )
        for shot in recording.shots
    ]
    ratios = np.max(sizes_m, axis=1) / np.min(sizes_m, axis=1)
    return [
        f"From a {'mask' if masked else 'box'}",
        " × ".join(f"{1000 * side:.0f}" for side in np.median(sizes_m, axis=0)),
        f"{np.median(ratios):.2f}",
        f"{ratios.max():.2f}",
        1000 * float(np.median(times_s)),
    ]


if __name__ == "__main__":
    main()
