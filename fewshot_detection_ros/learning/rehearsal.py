"""How an object scores in a view that training has not seen, from the lessons alone."""

from dataclasses import replace

import torch
from torch import Tensor

from fewshot_detection_ros.heads.interface import Examples, Head, Positives
from fewshot_detection_ros.settings import HeadSettings

FOLDS = 3
NEGATIVES = 1500
CENTRES = 350
CONFUSED = 0.2  # the share of an object's views that must be taken for one other object


def rehearse(examples: Examples, head: type[Head], settings: HeadSettings) -> Tensor:
    """(views, classes) held-out scores of the taught views; NaN for an object's only view.

    Folds are runs in time, since neighbouring frames are near copies.
    """
    views = examples.views
    folds = _folds(views)
    quick = replace(settings, negatives="random", centres=CENTRES, hold_out=False)
    # Bystanders were found with every view's help, so all of them together would flatter.
    sighted = examples.positives[len(views) :][: len(views)]
    scores = views.features.new_full((len(views), examples.classes), torch.nan)
    for fold in folds[folds >= 0].unique():
        held = folds == fold
        rest = replace(
            examples,
            positives=Positives.join([views[~held], sighted]),
            negatives=examples.negatives[:NEGATIVES],
            refinements=examples.refinements[:0],
            supports=examples.supports[~held],
        )
        scores[held] = head.train(rest, quick).scores(views.features[held], views.objectness[held])
    return scores


def confusions(scores: Tensor, classes: Tensor) -> list[tuple[int, int]]:
    """Pairs of classes of which the first is often taken for the second."""
    count = scores.shape[1]
    known = scores.isfinite().all(dim=1)
    cells = classes[known] * count + scores[known].argmax(dim=1)
    taken = cells.bincount(minlength=count**2).reshape(count, count)
    often = (taken > 0) & (taken >= CONFUSED * taken.sum(dim=1, keepdim=True))
    return [(first, second) for first, second in often.nonzero().tolist() if first != second]


def _folds(views: Positives) -> Tensor:
    folds = torch.full_like(views.classes, -1)
    for label in views.classes.unique():
        rows = torch.where(views.classes == label)[0]
        if len(rows) > 1:
            in_time = rows[views.pictures[rows].argsort(stable=True)]
            folds[in_time] = torch.arange(len(rows), device=rows.device) * FOLDS // len(rows)
    return folds
