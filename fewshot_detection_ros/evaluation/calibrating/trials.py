"""Trials: an episode taught and tested as the product does it, with every candidate's signals."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from fewshot_detection_ros.detection.candidates import Candidates
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.evaluation.calibrating.episodes import Suite, episodes
from fewshot_detection_ros.evaluation.matching import Boxes
from fewshot_detection_ros.frames import Frame
from fewshot_detection_ros.heads import HEADS
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.settings import HeadSettings
from fewshot_detection_ros.training.calibration import Calibration
from fewshot_detection_ros.training.learner import Learner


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
            memory, settings = Memory(folder), HeadSettings(calibration=folder)
            teacher = Learner(memory, networks, settings=settings)
            teacher.teach(teacher.extract_all(episode.teach))
            for head in HEADS:
                learner = Learner(memory, networks, head, settings)
                if head != memory.history().recipe.head:
                    learner.retrain()
                detector = Detector(networks, learner.model())
                for test, weight in episode.tests:
                    pictures = [_seen(frame, detector) for frame in test]
                    yield Trial(head, detector.model.labels, weight, pictures)


def _seen(frame: Frame, detector: Detector) -> tuple[Boxes, Candidates]:
    """Without pixels or features, of which a thousand pictures would fill the memory."""
    found = detector.candidates(frame.image_rgb)
    found = replace(found, features=found.features.new_zeros(len(found.classes), 0))[found.real]
    return Boxes(frame.objects, frame.ignored), found.to(torch.device("cpu"))
