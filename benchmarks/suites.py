"""Teaching and testing as the product does, with each picture's regions kept between runs."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np

from benchmarks.common import DATA, ROOT
from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.settings import HeadSettings, NetworkSettings
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.evaluation.metrics import average_precisions
from fewshot_detection_ros.evaluation.trials import Suite
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.model import Model
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.perception.networks.offline import CachedNetworks
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.sources.datasets import read_dataset
from fewshot_detection_ros.sources.frames import Frame

INSTANCE_SETS = ("clutter", "cards", "icub", "handheld")
OTHER_SCENES = ("boards", "atwork", "ycb_scenes", "tote", "bolts_1080p", "voc2007")
SUITES = (*OTHER_SCENES, *INSTANCE_SETS, "foam_rgbd")
LESSONS = {"voc2007": "teach_10shot.json", "icub": "teach_half.json"}  # the rest have teach.json


@cache
def networks() -> Networks:
    return cached(Networks.load(NetworkSettings()))


def cached(plain: Networks) -> Networks:
    """Delete .cache/ to run the networks again."""
    return CachedNetworks(plain, ROOT / ".cache")


def frames(name: str) -> Sequence[Frame]:
    return read_dataset(DATA / name)


def lesson_of(name: str) -> str:
    return f"{name}/{LESSONS.get(name, 'teach.json')}"


def suite(name: str) -> Suite:
    return Suite(frames(lesson_of(name)), frames(f"{name}/test.json"))


@contextmanager
def scratch_learner(
    head: str = "falkon", settings: HeadSettings | None = None, on: Networks | None = None
) -> Iterator[Learner]:
    with tempfile.TemporaryDirectory() as folder:
        yield Learner(Memory(folder), on or networks(), head, settings)


def taught(
    lesson: Iterable[Frame],
    head: str = "falkon",
    settings: HeadSettings | None = None,
    on: Networks | None = None,
) -> Model:
    with scratch_learner(head, settings, on) as learner:
        learner.apply(Teach(lesson))
        return learner.model()


def detections(model: Model, test: Iterable[Frame], on: Networks | None = None) -> list[Detections]:
    detector = Detector(on or networks(), model)
    return [detector.detect(frame.image_rgb, threshold=0) for frame in test]


def map50(model: Model, test: Sequence[Frame], on: Networks | None = None) -> float:
    return 100 * average_precisions(test, detections(model, test, on)).mean_ap50


def mean_percent(values: Iterable[float]) -> float:
    return 100 * float(np.mean(list(values)))


def voc07(model: Model, test: Sequence[Frame]) -> dict[str, float]:
    return average_precisions(test, detections(model, test)).voc07
