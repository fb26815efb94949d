"""Reweighting's first phase, on any labelled pictures. No user's memory is touched."""

import tempfile
from collections.abc import Iterable

from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.frames import Frame
from fewshot_detection_ros.heads.interface import Examples
from fewshot_detection_ros.learning.memory import Memory
from fewshot_detection_ros.learning.recall import Recall
from fewshot_detection_ros.learning.training import gather
from fewshot_detection_ros.learning.views import study
from fewshot_detection_ros.perception.networks import Networks


def examples_in(frames: Iterable[Frame], networks: Networks) -> tuple[Examples, tuple[str, ...]]:
    """The examples that teaching these frames would train on, and their labels."""
    with tempfile.TemporaryDirectory() as folder, Memory(folder).changing() as contents:
        contents.add_lesson(study(frames, networks), networks.identity, correction=False)
        recall = Recall(contents, networks)
        if not recall.labels:
            raise FewshotError("the pictures have no boxes to train on")
        return gather(recall), recall.labels


def without(labels: Iterable[str], frames: Iterable[Frame]) -> Iterable[Frame]:
    """The frames that show none of the labels, which then stay novel even as background."""
    novel = set(labels)
    return (f for f in frames if novel.isdisjoint([*f.objects.labels, *f.ignored.labels]))
