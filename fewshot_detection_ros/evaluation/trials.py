"""Trials for calibration: variations of a suite, taught and tested as the product does it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch

from fewshot_detection_ros.core.settings import HeadSettings
from fewshot_detection_ros.detection.candidates import Candidates
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.evaluation.matching import Boxes
from fewshot_detection_ros.heads import HEADS
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.service.edits import Retrain
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.training.calibration import Calibration

PICTURES = 150
PICTURES_A_VARIATION = 40
VARIATION_WEIGHS = 0.25  # against the suite as it is
WARM_RGB = (1.0, 0.87, 0.65)


class Suite(NamedTuple):
    teach: Sequence[Frame]
    test: Sequence[Frame]


class Episode(NamedTuple):
    teach: list[Frame]
    tests: list[tuple[list[Frame], float]]  # each with its weight in the fit


def episodes(suite: Suite) -> Iterator[Episode]:
    teach = list(suite.teach)
    test = thinned(suite.test, PICTURES)
    some = thinned(test, PICTURES_A_VARIATION)
    relit = [_relit(frame) for frame in some[::2]]
    yield Episode(teach, [(test, 1.0), (relit, VARIATION_WEIGHS)])

    labels = sorted({label for frame in teach for label in frame.objects.labels})
    yield Episode(_few_views(teach, labels), [(some, VARIATION_WEIGHS)])
    if len(labels) > 1:  # with half of them taught, the rest are untaught look-alikes
        yield Episode(_only(labels[1::2], teach), [(some, VARIATION_WEIGHS)])
        on_the_spot = thinned(_only(labels[::2], test[::2]), PICTURES_A_VARIATION)
        yield Episode(on_the_spot, [(thinned(test[1::2], 2 * PICTURES_A_VARIATION), 1.0)])


def thinned(frames: Sequence[Frame], most: int) -> list[Frame]:
    """Evenly spaced pictures, where all of them would take too long."""
    rows = np.unique(np.linspace(0, len(frames) - 1, most).astype(int))
    return [frames[row] for row in rows.tolist()]


def _relit(frame: Frame) -> Frame:
    return replace(frame, image_rgb=(frame.image_rgb * WARM_RGB).astype(np.uint8))


def _few_views(teach: list[Frame], labels: list[str]) -> list[Frame]:
    """One, two or three of each object."""
    few = [thinned(_only([label], teach), 1 + number % 3) for number, label in enumerate(labels)]
    return [frame for frames in few for frame in frames]


def _only(labels: list[str], teach: list[Frame]) -> list[Frame]:
    frames = (replace(f, objects=f.objects[np.isin(f.objects.labels, labels)]) for f in teach)
    return [frame for frame in frames if len(frame.objects)]


@dataclass(frozen=True, eq=False)
class Trial:
    head: str
    labels: tuple[str, ...]
    weight: float
    pictures: list[tuple[Boxes, Candidates]]


def run_trials(suite: Suite, networks: Networks, calibration: Calibration) -> Iterator[Trial]:
    for episode in episodes(suite):
        with TemporaryDirectory(prefix="fewshot_") as folder:
            calibration.write(Path(folder))
            memory = Memory(folder)
            settings = HeadSettings(calibration=folder)
            Learner(memory, networks, settings=settings).apply(Teach(episode.teach))
            for head in HEADS:
                learner = Learner(memory, networks, head, settings)
                if head != memory.history().recipe.head:
                    learner.apply(Retrain())
                detector = Detector(networks, learner.model())
                for test, weight in episode.tests:
                    pictures = [_seen(frame, detector) for frame in test]
                    yield Trial(head, detector.model.labels, weight, pictures)


def _seen(frame: Frame, detector: Detector) -> tuple[Boxes, Candidates]:
    """Without pixels or features, of which a thousand pictures would fill the memory."""
    found = detector.candidates(frame.image_rgb)
    found = replace(found, features=found.features.new_zeros(len(found.classes), 0))
    return Boxes(frame.objects, frame.ignored), found.to(torch.device("cpu"))
