"""Reweighting's first phase, on any labelled pictures. No user's memory is touched."""

import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.heads.interface import Examples
from fewshot_detection_ros.memory.cache import Cache
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.lessons import StoredLesson
from fewshot_detection_ros.memory.spool import Spool
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.training.feature_cache import FeatureCache
from fewshot_detection_ros.training.pseudo_labels import pseudo_label
from fewshot_detection_ros.training.train import gather_examples
from fewshot_detection_ros.training.training_set import TrainingSet
from fewshot_detection_ros.training.views import extract


def examples_in(frames: Iterable[Frame], networks: Networks) -> tuple[Examples, tuple[str, ...]]:
    """The examples that teaching these frames would train on, and their labels."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Memory(folder).reading() as empty,
        Spool() as spool,
    ):
        lesson = StoredLesson(frames=spool.gather(extract(frames, networks)))
        features = FeatureCache(empty, spool, Cache(Path(folder)), networks)
        training_set = TrainingSet([replace(lesson, absent=tuple(lesson.labels))], features)
        if not training_set.labels:
            raise FewshotError("the pictures have no boxes to train on")
        return pseudo_label(*gather_examples(training_set)), training_set.labels


def without(labels: Iterable[str], frames: Iterable[Frame]) -> Iterable[Frame]:
    """The frames that show none of the labels, which then stay novel even as background."""
    novel = set(labels)
    return (f for f in frames if novel.isdisjoint([*f.objects.labels, *f.ignored.labels]))
