"""A floor under real accuracy that needs no outside data.

The demo's teacher holds up three props in a workshop, and only their names are given. They are then
sought in three other scenes, beside things that were never taught.
"""

from contextlib import closing

import pytest

from fewshot_detection_ros import ObjectDetector
from fewshot_detection_ros.demo import photographs
from fewshot_detection_ros.demo.staging import Scene, StagedLesson
from fewshot_detection_ros.evaluation.metrics import average_precisions
from fewshot_detection_ros.evaluation.tally import Tally
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.sources.videos import VideoWriter


@pytest.fixture(scope="module")
def memory(networks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("accuracy")
    for prop in photographs.taught_props():
        lesson, path = StagedLesson(prop, photographs.workshop()), folder / f"{prop.label}.avi"
        with closing(VideoWriter(path)) as video:
            for frame in range(0, 120, 15):
                video.write(lesson.pair(frame)[0])
        ObjectDetector(folder).teach(path, prop.label)
    return folder


def frames():
    taught, untaught = photographs.taught_props(), photographs.untaught_props()
    for index, (name, backdrop) in enumerate(photographs.backdrops().items()):
        scene = Scene(name, backdrop, [*taught, untaught[index % 2]], phase=float(index))
        for frame in (0, 40, 80, 120):
            picture, truth = scene.view(frame)
            yield Frame(picture, truth[: len(taught)])


@pytest.mark.parametrize(
    ("head", "least_map50", "least_recall", "least_precision"),
    # Of 36 objects, FALKON finds all and reweighting 32, with no wrong box. Each floor allows two
    # mistakes more, which another processor's rounding may cause.
    [("falkon", 0.97, 0.94, 0.94), ("reweighting", 0.96, 0.83, 0.93)],
)
def test_held_props_are_found_elsewhere(memory, head, least_map50, least_recall, least_precision):
    detector, truths, tally = ObjectDetector(memory, head=head), list(frames()), Tally()
    ranked = [detector.detect(frame.image_rgb, threshold=0) for frame in truths]
    for frame, found in zip(truths, ranked, strict=True):
        tally.add(frame, found[found.scores >= 0.5])
    hits = tally.found.total()
    assert average_precisions(truths, ranked).mean_ap50 >= least_map50
    assert hits / tally.boxes.total() >= least_recall
    assert hits / (hits + tally.false_alarms.total()) >= least_precision
