"""Which objects are taken for each other, in views that training has not seen."""

import torch
from torch import Tensor
from torch.nn import functional

from fewshot_detection_ros.core.tensors import dots
from fewshot_detection_ros.heads.falkon.metric import Metric, class_means
from fewshot_detection_ros.heads.interface import Examples, Positives
from fewshot_detection_ros.training.training_set import NEAR_COPY

FOLDS = 3
NO_FOLD = -1  # an object's only exemplar cannot be held out
NEGATIVES = 500
CONFUSED = 0.2  # the share of an object's exemplars that must be taken for one other object


def cross_validate(examples: Examples) -> Tensor:
    """(exemplars, classes) each one's cosines with the class means of the other folds, or NaN.

    In the sharp metric these err about as a trained head does, at a tenth of its cost.
    """
    exemplars = examples.exemplars
    negatives = examples.negatives.top(NEGATIVES)
    fold_numbers = folds(exemplars)
    scores = exemplars.features.new_full((len(exemplars), examples.classes), torch.nan)
    for fold in fold_numbers[fold_numbers != NO_FOLD].unique():
        held = fold_numbers == fold
        metric = Metric.fit(exemplars[~held], negatives, examples.layout, similarity=1.0)
        features = metric(exemplars.features)
        means = class_means(features[~held], exemplars.classes[~held])
        scores[held] = dots(features[held], functional.normalize(means))
    return scores


def confusions(scores: Tensor, classes: Tensor) -> list[tuple[int, int]]:
    """Pairs of classes of which the first is often taken for the second."""
    count = scores.shape[1]
    known = scores.isfinite().all(dim=1)
    cells = classes[known] * count + scores[known].argmax(dim=1)
    matrix = cells.bincount(minlength=count**2).reshape(count, count)
    often = (matrix > 0) & (matrix >= CONFUSED * matrix.sum(dim=1, keepdim=True))
    return [(first, second) for first, second in often.nonzero().tolist() if first != second]


def twins(exemplars: Positives) -> list[tuple[int, int]]:
    """Pairs of classes that were taught the same view, which a lone view's fold cannot show."""
    pairs = exemplars.classes[(dots(exemplars.features, exemplars.features) >= NEAR_COPY).nonzero()]
    return sorted({(first, second) for first, second in pairs.tolist() if first != second})


def folds(exemplars: Positives) -> Tensor:
    """Each object's folds are runs in time, since neighbouring frames are near copies."""
    numbers = torch.full_like(exemplars.classes, NO_FOLD)
    for label in exemplars.classes.unique():
        rows = torch.where(exemplars.classes == label)[0]
        if len(rows) > 1:
            in_time = rows[exemplars.frames[rows].argsort(stable=True)]
            numbers[in_time] = torch.arange(len(rows), device=rows.device) * FOLDS // len(rows)
    return numbers
