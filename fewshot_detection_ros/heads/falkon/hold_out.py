"""Choosing σ and λ on views that training has not seen."""

from dataclasses import replace
from itertools import product

import torch
from torch import Tensor

from fewshot_detection_ros.heads.falkon.classifier import Classifier
from fewshot_detection_ros.heads.falkon.metric import Metric
from fewshot_detection_ros.heads.interface import Examples, Negatives, Positives

HELD_OUT = 0.2
SIGMA_FACTORS = (1, 0.7, 1.4)  # 1 comes first, so that it wins a tie
PENALTY_FACTORS = (1, 0.1, 10)
SAMPLE = 3000


def latest_frames(taught: Positives) -> Tensor:
    """The last fifth of each class's frames. A random fifth would be near copies of the rest."""
    latest = []
    for label in taught.classes.unique():
        frames = taught.frames[taught.classes == label].unique()
        latest.append(frames[len(frames) - int(HELD_OUT * len(frames)) :])
    return torch.cat(latest)


def tuned(classifier: Classifier, examples: Examples, similarity: float) -> Classifier:
    """The classifier that ranks the held-out pictures' regions best, or as given if too few."""
    positives = examples.positives
    negatives = examples.negatives
    held = latest_frames(examples.exemplars)
    held_positives, held_negatives = (torch.isin(r.frames, held) for r in (positives, negatives))
    if not held_positives.any() or held_positives.all():
        return classifier
    seen = positives[~held_positives], negatives[~held_negatives].top(SAMPLE)
    unseen = positives[held_positives], negatives[held_negatives].top(SAMPLE)
    metric = Metric.fit(*seen, examples.layout, similarity)
    seen = metric.on(*seen)
    unseen = metric.on(*unseen)

    def quality(candidate: Classifier) -> float:
        model = candidate.fit(*seen)
        return _mean_precision(model(unseen[0].features), model(unseen[1].features), *unseen)

    grid = (
        replace(classifier, sigma=classifier.sigma * wider, penalty=classifier.penalty * smoother)
        for wider, smoother in product(SIGMA_FACTORS, PENALTY_FACTORS)
    )
    return max(grid, key=quality)


def _mean_precision(on: Tensor, off: Tensor, positives: Positives, negatives: Negatives) -> float:
    """The precision at each positive's own score, averaged."""
    precisions = []
    for label in positives.classes.unique():
        mine = positives.classes == label
        hits = on[mine, label].sort(descending=True).values
        rivals = torch.cat([on[~mine, label], off[negatives.against[:, label], label]])
        ranks = torch.arange(1, len(hits) + 1, device=hits.device)
        precisions.append((ranks / (ranks + (rivals >= hits[:, None]).sum(dim=1))).mean())
    return float(torch.stack(precisions).mean())
