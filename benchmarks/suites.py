"""Teaching and testing as the product does, with each picture's regions kept between runs."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np
from safetensors.torch import load_file, save_file

from benchmarks.common import DATA, ROOT
from fewshot_detection_ros.boxes import Array, Detections
from fewshot_detection_ros.evaluation.metrics import average_precisions
from fewshot_detection_ros.frames import Frame
from fewshot_detection_ros.learning.detector import Detector
from fewshot_detection_ros.learning.learner import Learner
from fewshot_detection_ros.learning.memory import Memory
from fewshot_detection_ros.learning.model import Model
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.perception.regions import Regions
from fewshot_detection_ros.settings import HeadSettings, NetworkSettings
from fewshot_detection_ros.sources.datasets import read_dataset

INSTANCE_SETS = ("clutter", "cards", "icub", "handheld")


class CachedNetworks(Networks):
    """The real networks, run once for each picture. Delete .cache/ to run them again."""

    def path(self, image_rgb: Array) -> str:
        digest = hashlib.sha256(f"{self.identity}{self.description}{image_rgb.shape}".encode())
        digest.update(image_rgb.tobytes())
        return f"regions/{digest.hexdigest()[:32]}.safetensors"

    def __call__(self, image_rgb: Array) -> Regions:
        path = ROOT / ".cache" / self.path(image_rgb)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            save_file(vars(super().__call__(image_rgb)), path)
        return Regions(**load_file(path, str(self.device)))


@cache
def networks(precision: str = "auto") -> Networks:
    return CachedNetworks(NetworkSettings(precision=precision))


def frames(name: str) -> Sequence[Frame]:
    return read_dataset(DATA / name)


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
        return learner.teach(map(learner.study, lesson)).model


def detections(model: Model, test: Iterable[Frame], on: Networks | None = None) -> list[Detections]:
    detector = Detector(on or networks(), model)
    return [detector.detect(frame.image_rgb, threshold=0) for frame in test]


def map50(model: Model, test: Sequence[Frame], on: Networks | None = None) -> float:
    return 100 * average_precisions(test, detections(model, test, on)).mean_ap50


def mean_percent(values: Iterable[float]) -> float:
    return 100 * float(np.mean(list(values)))
