"""Learning on the job: what ten answers to the queue of doubtful sightings are worth.

The queue is filled from every other test picture, and the set's boxes give the answers. Errors,
which are objects missed and wrong boxes, are counted on the pictures in between.
"""

import sys
from collections.abc import Sequence
from tempfile import TemporaryDirectory
from unittest import mock

from benchmarks.common import DATA, table
from benchmarks.left_out import without
from benchmarks.suites import SUITES, lesson_of, networks, suite
from fewshot_detection_ros import ObjectDetector
from fewshot_detection_ros.core.boxes import iou
from fewshot_detection_ros.evaluation.matching import MIN_IOU
from fewshot_detection_ros.evaluation.tally import Tally
from fewshot_detection_ros.evaluation.trials import thinned
from fewshot_detection_ros.memory.sightings import Sighting
from fewshot_detection_ros.service import learner
from fewshot_detection_ros.sources.frames import Frame

ANSWERS, PICTURES = 10, 60
OFF_THE_OBJECT = 0.25  # IoU; between this and a hit, a teacher would drop the sighting


def main() -> None:
    names = sys.argv[1:] or [name for name in SUITES if name not in ("voc2007", "foam_rgbd")]
    with mock.patch.object(learner, "shared_networks", return_value=networks()):
        table(
            f"Before and after {ANSWERS} answers",
            ["Suite", "Yes", "No", "Missed", "Wrong boxes", "Errors left (%)"],
            map(measure, names),
        )


def measure(name: str) -> list[object]:
    test = list(suite(name).test)
    seen, others = thinned(test[::2], PICTURES), thinned(test[1::2], PICTURES)
    with TemporaryDirectory() as folder:
        detector = ObjectDetector(folder, calibration=without(name).calibration)
        detector.teach(DATA / lesson_of(name))
        before = errors(detector, others)

        on_the_job, truths = ObjectDetector(folder, keep_doubtful=100), {}
        for frame in seen:
            on_the_job.detect(frame.image_rgb)
            truths = {sighting.id: frame for sighting in detector.sightings()} | truths
        said: list[bool | None] = []
        while len(said) - said.count(None) < ANSWERS and (waiting := detector.sightings()):
            said.append(is_right(waiting[0], truths[waiting[0].id]))
            detector.answer(waiting[0], said[-1])
        after = errors(detector, others)
    changes = [f"{then} → {now}" for then, now in zip(before, after, strict=True)]
    return [name, said.count(True), said.count(False), *changes, 100 * sum(after) / sum(before)]


def is_right(sighting: Sighting, frame: Frame) -> bool | None:
    overlap, crowd = (
        iou(sighting.detections().boxes_xyxy, each[each.labels == sighting.label].boxes_xyxy)
        for each in (frame.objects, frame.ignored)
    )
    if overlap.max(initial=0) >= MIN_IOU:
        return True
    return None if max(overlap.max(initial=0), crowd.max(initial=0)) > OFF_THE_OBJECT else False


def errors(detector: ObjectDetector, test: Sequence[Frame]) -> tuple[int, int]:
    tally = Tally()
    for frame in test:
        tally.add(frame, detector.detect(frame.image_rgb))
    missed = sum(tally.boxes[label] - tally.found[label] for label in detector.objects())
    return missed, tally.false_alarms.total()


if __name__ == "__main__":
    main()
