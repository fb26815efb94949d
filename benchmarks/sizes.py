"""Size as evidence, on real recordings whose depth is scaled or flattened."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.common import DATA, table
from benchmarks.left_out import without
from benchmarks.recordings import Recording, read_recording
from benchmarks.suites import networks, scratch_learner
from fewshot_detection_ros.core.boxes import Detections, iou
from fewshot_detection_ros.core.settings import DetectionSettings
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.perception.camera import DepthMap
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.sources.frames import Frame

LARGER = 1.4


def main() -> None:
    foam = read_recording(DATA / "foam_rgbd", "teach.json", "test.json")
    cube = read_recording(DATA / "tabletop_rgbd", "boxes.json", label="cube")
    table(
        "Frames (%) in which it has its own name alone, or for a stranger none",
        ["", "Taught alone", "Its larger copy, untaught", "Both taught", "A life-size poster"],
        [["`foam_rgbd`", *_row(foam[:22], foam[22:])], ["The cube", *_row(cube[:10], cube[10:])]],
    )


def _row(lesson: Recording, test: Recording) -> Iterator[str]:
    """The copy is the same scene, all of it larger and as much farther away."""
    small, large = _frames(test, "small"), _frames(test.with_depth_times(LARGER), "large")
    one = _taught(_frames(lesson, "small"))
    both = _taught(
        _frames(lesson[::2], "small"), _frames(lesson[1::2].with_depth_times(LARGER), "large")
    )
    posters = [_flat(frame) for frame in _frames(test, "poster")]
    for detector, shown in ((one, small), (one, large), (both, small + large), (one, posters)):
        with_depth, colour_alone = (
            100 * np.mean([_is_right(detector, frame, depth) for frame in shown])
            for depth in (True, False)
        )
        yield f"{with_depth:.0f} ({colour_alone:.0f} without depth)"


def _frames(recording: Recording, label: str) -> list[Frame]:
    return [
        Frame(
            shot.image_rgb,
            Detections.of(shot.truth.boxes_xyxy, [label]),
            depth=lambda shot=shot: DepthMap(shot.depth_m, recording.camera),
        )
        for shot in recording.shots
    ]


def _flat(frame: Frame) -> Frame:
    """The whole picture, printed and hung where the object was."""
    depth = frame.depth()
    x1, y1, x2, y2 = frame.objects.boxes_xyxy[0].astype(int)
    under_m = depth.depth_m[y1:y2, x1:x2]
    noise_m = np.random.default_rng(0).normal(0, 0.001, depth.depth_m.shape)
    flat = replace(depth, depth_m=np.percentile(under_m[under_m > 0], 30) + noise_m)
    return replace(frame, depth=lambda: flat)


def _taught(*lessons: list[Frame]) -> Detector:
    with scratch_learner(settings=without("foam_rgbd")) as learner:
        for lesson in lessons:
            learner.apply(Teach(lesson))
        return Detector(networks(), learner.model())


def _is_right(detector: Detector, frame: Frame, with_depth: bool) -> bool:
    found = detector.examine(frame.image_rgb, frame.depth if with_depth else None).detections
    found = found[found.scores >= DetectionSettings.threshold]
    names = found.labels[iou(found.boxes_xyxy, frame.objects.boxes_xyxy)[:, 0] >= 0.5]
    return set(names) == set(frame.objects.labels) & set(detector.model.labels)


if __name__ == "__main__":
    main()
