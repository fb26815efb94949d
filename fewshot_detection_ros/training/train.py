"""Lessons → examples → head → model, and the same examples for reweighting's base weights."""

import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.heads import HEADS
from fewshot_detection_ros.heads.interface import Examples, Head
from fewshot_detection_ros.memory.cache import Cache
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.history import Recipe
from fewshot_detection_ros.memory.lessons import StoredLesson
from fewshot_detection_ros.memory.model import Model
from fewshot_detection_ros.memory.spool import Spool
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.training.calibration import Calibration
from fewshot_detection_ros.training.cross_validation import confusions, cross_validate, twins
from fewshot_detection_ros.training.examples import Background, sample_background, taught_examples
from fewshot_detection_ros.training.feature_cache import FeatureCache
from fewshot_detection_ros.training.pseudo_labels import pseudo_label
from fewshot_detection_ros.training.training_set import TrainingSet
from fewshot_detection_ros.training.verifier import fit_verifier
from fewshot_detection_ros.training.views import extract


class Trained(NamedTuple):
    model: Model
    confused: list[tuple[int, int]]  # pairs of classes that are easily taken for each other


def train(training_set: TrainingSet, recipe: Recipe, version: int) -> Trained:
    labels = training_set.labels
    networks = training_set.features.networks
    if not labels:
        return Trained(Model(labels, version, recipe, networks.identity, {}), [])

    calibration = Calibration.named(recipe.settings.calibration, networks.identity)
    examples, background = gather_examples(training_set)
    torch.linalg.cholesky(torch.eye(1, device=networks.device))  # two threads must not load it

    def fit_head() -> Head:
        return HEADS[recipe.head].train(pseudo_label(examples, background), recipe.settings)

    with ThreadPoolExecutor(1, "head") as aside:  # much of the verifier's work fills only one core
        head = aside.submit(fit_head)
        verifier = fit_verifier(examples, training_set, calibration.bank)
        confused = confusions(cross_validate(examples), examples.exemplars.classes)
        confused += twins(examples.exemplars)
    tensors = Model.tensors_of(
        head=head.result().tensors(),
        verifier=verifier.tensors(),
        calibrator=calibration.calibrators[recipe.head].tensors(),
        sizes={"table_m": torch.from_numpy(training_set.sizes_m)},
    )
    return Trained(Model(labels, version, recipe, networks.identity, tensors), confused)


def gather_examples(training_set: TrainingSet) -> tuple[Examples, Background]:
    """What the teacher vouches for, and all the lessons' background, on the networks' device."""
    networks = training_set.features.networks
    device = networks.device
    exemplars, refinements, supports = taught_examples(training_set)
    background = sample_background(training_set).to(device)
    examples = Examples(
        classes=len(training_set.labels),
        exemplars=exemplars.to(device),
        pseudo_labelled=exemplars[:0].to(device),
        negatives=background.negatives(background.vouched),
        refinements=refinements.to(device),
        supports=supports.to(device),
        layout=networks.layout,
        networks=networks.identity,
    )
    return examples, background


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
