"""Which objects are taken for each other, in views that training has not seen."""

from dataclasses import replace

import torch
from torch import Tensor

from fewshot_detection_ros.heads.interface import Examples, Head, Positives
from fewshot_detection_ros.settings import HeadSettings
from fewshot_detection_ros.training.training_set import NEAR_COPY

FOLDS = 3
NO_FOLD = -1  # an object's only exemplar cannot be held out
NEGATIVES = 1500
CENTRES = 350
CONFUSED = 0.2  # the share of an object's exemplars that must be taken for one other object


def cross_validate(examples: Examples, head: type[Head], settings: HeadSettings) -> Tensor:
    """(exemplars, classes) the scores of each by a head that was trained without it, or NaN."""
    exemplars = examples.exemplars
    quick = replace(settings, negatives="random", centres=CENTRES, hold_out=False)
    fewer = replace(
        examples,
        # They were found with every exemplar's help, so all of them together would flatter.
        pseudo_labelled=examples.pseudo_labelled.top(len(exemplars)),
        negatives=examples.negatives.top(NEGATIVES),
        refinements=examples.refinements[:0],
    )
    fold_numbers = folds(exemplars)
    scores = exemplars.features.new_full((len(exemplars), examples.classes), torch.nan)
    for fold in fold_numbers[fold_numbers != NO_FOLD].unique():
        held = fold_numbers == fold
        rest = replace(fewer, exemplars=exemplars[~held], supports=examples.supports[~held])
        trained = head.train(rest, quick)
        scores[held] = trained.scores(exemplars.features[held], exemplars.objectness[held])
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
    pairs = exemplars.classes[(exemplars.features @ exemplars.features.T >= NEAR_COPY).nonzero()]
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
