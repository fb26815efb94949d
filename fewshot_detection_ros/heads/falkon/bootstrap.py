"""Three ways to train with far more negatives than one solve should hold."""

from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor

from fewshot_detection_ros.heads.falkon.classifier import Classifier
from fewshot_detection_ros.heads.falkon.solver import KernelModel
from fewshot_detection_ros.heads.interface import Negatives, Positives

MIN_HARD_SCORE = 0.15  # the authors' −0.7, with targets of 0 and 1 in place of ±1
MAX_EASY_SCORE = 0.05  # their −0.9


def random_background(
    classifier: Classifier, positives: Positives, negatives: Negatives, count: int = 6000
) -> KernelModel:
    """Trains once, on a random sample."""
    return classifier.fit(positives, negatives.top(count))


def mini_bootstrap(
    classifier: Classifier,
    positives: Positives,
    negatives: Negatives,
    iterations: int = 3,
    batch: int = 2500,
) -> KernelModel:
    """Mines hard negatives in a random sample of `iterations` × `batch`."""
    rows = negatives.by_rank()[: iterations * batch]
    return _bootstrap(classifier, positives, negatives, rows.split(batch))


def full_bootstrap(
    classifier: Classifier, positives: Positives, negatives: Negatives
) -> KernelModel:
    """Mines hard negatives in every picture, one at a time."""
    frames = negatives.frames
    batches = [torch.where(frames == picture)[0] for picture in frames.unique()]
    return _bootstrap(classifier, positives, negatives, batches or [torch.arange(0)])


def _bootstrap(
    classifier: Classifier, positives: Positives, negatives: Negatives, batches: Iterable[Tensor]
) -> KernelModel:
    """For each batch: drop the negatives that became easy, add those found hard, and retrain.

    The first batch stays whole. A squared loss needs some easy negatives to keep them easy.
    """
    first, *later = (negatives[rows] for rows in batches)
    model = classifier.fit(positives, first)
    mined = first[:0]
    for batch in later:
        hard = _scoring_above(MIN_HARD_SCORE, model, batch)
        if len(hard):
            mined = Negatives.join([_scoring_above(MAX_EASY_SCORE, model, mined), hard])
            model = classifier.fit(positives, Negatives.join([first, mined]))
    return model


def _scoring_above(score: float, model: KernelModel, negatives: Negatives) -> Negatives:
    """The negatives that the model scores above `score`, each against those classes alone."""
    against = negatives.against & (model(negatives.features) > score)
    return replace(negatives, against=against)[against.any(dim=1)]


STRATEGIES = {
    "mini_bootstrap": mini_bootstrap,
    "full_bootstrap": full_bootstrap,
    "random": random_background,
}
