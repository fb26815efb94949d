"""Accuracy on particular objects, and in the conditions of a real room."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.common import table
from benchmarks.left_out import without
from benchmarks.suites import (
    INSTANCE_SETS,
    detections,
    frames,
    map50,
    mean_percent,
    taught,
)
from fewshot_detection_ros.core.boxes import Detections, clip, iou
from fewshot_detection_ros.core.settings import DetectionSettings
from fewshot_detection_ros.evaluation.trials import thinned
from fewshot_detection_ros.memory.model import Model
from fewshot_detection_ros.perception.tracking.following import Follower
from fewshot_detection_ros.sources.frames import Frame

LIGHTS = {"As recorded": (1, 1, 1), "40% darker": (0.6, 0.6, 0.6), "Warm": (1.15, 1, 0.75)}


def main() -> None:
    lessons = {name: frames(f"{name}/teach.json") for name in INSTANCE_SETS}
    tests = {name: frames(f"{name}/test.json") for name in INSTANCE_SETS}
    models = {name: taught(lesson, settings=without(name)) for name, lesson in lessons.items()}

    def accuracy() -> Iterator[list[object]]:
        yield ["The set's own boxes", *(map50(models[name], tests[name]) for name in tests)]
        yield [
            "Sloppy boxes",
            *(map50(taught(sloppy(lessons[n]), settings=without(n)), tests[n]) for n in tests),
        ]
        one_box = taught(followed(lessons["handheld"]), settings=without("handheld"))
        yield ["One box and tracking", "", "", "", map50(one_box, tests["handheld"])]

    table("mAP50 on particular objects", ["", *tests], accuracy())
    table(
        "Objects found at the default threshold (%), on up to 40 pictures a set",
        ["Light", *tests],
        (
            [light, *(named(models[n], lit(thinned(tests[n], 40), gains))[0] for n in tests)]
            for light, gains in LIGHTS.items()
        ),
    )
    header = ["Taught from `icub`", "Taught found", "Untaught named", "`voc2007` pictures with any"]
    table("Saying nothing about what was not taught (%)", header, open_set(tests["icub"]))


def open_set(test: Sequence[Frame]) -> Iterator[list[object]]:
    half = list(frames("icub/teach_half.json"))
    first = {frame.objects.labels[0]: frame for frame in reversed(half)}
    strangers = thinned(frames("voc2007/test.json"), 150)
    teach = partial(taught, settings=without("icub"))
    for title, model in (
        ("6 toys", teach(half)),
        ("6 toys, reweighting", teach(half, "reweighting")),
        ("6 toys, a picture each", teach(first.values())),
    ):
        yield [
            title,
            *named(model, test),
            mean_percent(len(f) > 0 for f in reported(model, strangers)),
        ]
    alone = [named(teach(f for f in half if f.objects.labels[0] == toy), test) for toy in first]
    yield ["1 toy (the mean of the 6)", *np.mean(alone, axis=0).tolist(), ""]


def reported(model: Model, test: Sequence[Frame]) -> list[Detections]:
    return [found[found.scores >= DetectionSettings.threshold] for found in detections(model, test)]


def named(model: Model, test: Sequence[Frame]) -> tuple[float, float]:
    """Percentages: taught objects found under their label, and untaught ones given any."""
    found, misnamed = [], []
    for frame, seen in zip(test, reported(model, test), strict=True):
        overlaps = iou(frame.objects.boxes_xyxy, seen.boxes_xyxy)
        for label, overlap in zip(frame.objects.labels, overlaps, strict=True):
            if label in model.labels:
                found.append((seen.labels[overlap >= 0.5] == label).any())
            else:
                misnamed.append((overlap > 0).any())
    return mean_percent(found), mean_percent(misnamed or [0])


def sloppy(lesson: Sequence[Frame]) -> Iterator[Frame]:
    """Each side grows by up to 30%, the centre moves by up to 10%, and a tenth land anywhere."""
    chance = np.random.default_rng(0)
    for frame in lesson:
        height, width = frame.image_rgb.shape[:2]
        starts, ends = np.hsplit(frame.objects.boxes_xyxy, 2)
        centres = (starts + ends) / 2 + (ends - starts) * chance.uniform(-0.1, 0.1, starts.shape)
        sizes = (ends - starts) * chance.uniform(1, 1.3, starts.shape)
        wrong = chance.random(len(starts)) < 0.1
        centres[wrong] = chance.uniform(0.1, 0.9, (wrong.sum(), 2)) * [width, height]
        boxes_xyxy = clip(np.hstack([centres - sizes / 2, centres + sizes / 2]), width, height)
        yield replace(frame, objects=Detections.of(boxes_xyxy, frame.objects.labels))


def followed(lesson: Sequence[Frame]) -> Iterator[Frame]:
    first = lesson[0]
    follower = Follower(first.image_rgb, first.objects.boxes_xyxy[0])
    yield first
    for frame in lesson[1:]:
        if (box_xyxy := follower.advance(frame.image_rgb)) is not None:
            yield Frame(frame.image_rgb, Detections.of(box_xyxy, first.objects.labels))


def lit(test: Sequence[Frame], gains_rgb: tuple[float, float, float]) -> list[Frame]:
    return [
        replace(f, image_rgb=(f.image_rgb * gains_rgb).clip(0, 255).astype(np.uint8)) for f in test
    ]


if __name__ == "__main__":
    main()
