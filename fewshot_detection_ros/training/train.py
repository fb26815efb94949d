"""Lessons → examples → head → model."""

from typing import NamedTuple

import torch

from fewshot_detection_ros.heads import HEADS
from fewshot_detection_ros.heads.interface import Examples
from fewshot_detection_ros.memory.history import Recipe
from fewshot_detection_ros.memory.model import Model
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.training.calibration import Calibration
from fewshot_detection_ros.training.cross_validation import confusions, cross_validate, twins
from fewshot_detection_ros.training.negatives import sample_background
from fewshot_detection_ros.training.positives import taught_examples
from fewshot_detection_ros.training.pseudo_labels import pseudo_label
from fewshot_detection_ros.training.training_set import TrainingSet
from fewshot_detection_ros.training.verifier import fit_verifier


class Trained(NamedTuple):
    model: Model
    confused: list[tuple[int, int]]  # pairs of classes that are easily taken for each other


def train(training_set: TrainingSet, recipe: Recipe, version: int) -> Trained:
    labels, networks = training_set.labels, training_set.features.networks
    if not labels:
        return Trained(Model(labels, version, recipe, networks.identity, {}), [])

    calibration = Calibration.named(recipe.settings.calibration, networks.identity)
    examples = gather_examples(training_set, networks)
    head = HEADS[recipe.head].train(examples, recipe.settings)
    tensors = Model.tensors_of(
        head=head.tensors(),
        verifier=fit_verifier(examples, training_set, calibration.bank).tensors(),
        calibrator=calibration.calibrators[recipe.head].tensors(),
        sizes={"table_m": torch.from_numpy(training_set.sizes_m)},
    )
    confused = confusions(cross_validate(examples), examples.exemplars.classes)
    confused += twins(examples.exemplars)
    return Trained(Model(labels, version, recipe, networks.identity, tensors), confused)


def gather_examples(training_set: TrainingSet, networks: Networks) -> Examples:
    """What either head learns from, on the networks' device."""
    device = networks.device
    exemplars, refinements, supports = taught_examples(training_set)
    exemplars, background = exemplars.to(device), sample_background(training_set).to(device)
    pseudo_labelled, negatives = pseudo_label(exemplars, background)
    return Examples(
        classes=len(training_set.labels),
        exemplars=exemplars,
        pseudo_labelled=pseudo_labelled,
        negatives=negatives,
        refinements=refinements.to(device),
        supports=supports.to(device),
        layout=networks.layout,
        networks=networks.identity,
    )
