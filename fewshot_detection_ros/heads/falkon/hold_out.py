"""Choosing σ and λ on views that training has not seen."""

from dataclasses import replace
from itertools import product

import torch
from torch import Tensor

from fewshot_detection_ros.heads.falkon.classifier import Classifier
from fewshot_detection_ros.heads.falkon.metric import Metric
from fewshot_detection_ros.heads.falkon.solver import KernelModel
from fewshot_detection_ros.heads.interface import Examples, Negatives, Positives

HELD_OUT_SHARE = 0.2
SIGMA_FACTORS = (1, 0.7, 1.4)  # 1 comes first, so that it wins a tie
PENALTY_FACTORS = (1, 0.1, 10)
MAX_NEGATIVES = 3000


def latest_frames(taught: Positives) -> Tensor:
    """The last fifth of each class's frames. A random fifth would be near copies of the rest."""
    latest = []
    for label in taught.classes.unique():
        frames = taught.frames[taught.classes == label].unique()
        latest.append(frames[len(frames) - int(HELD_OUT_SHARE * len(frames)) :])
    return torch.cat(latest)


def tuned(classifier: Classifier, examples: Examples, similarity: float) -> Classifier:
    """The classifier that ranks the held-out pictures' regions best, or as given if too few."""
    positives = examples.positives
    negatives = examples.negatives
    held = latest_frames(examples.exemplars)
    held_positives, held_negatives = (torch.isin(r.frames, held) for r in (positives, negatives))
    if not held_positives.any() or held_positives.all():
        return classifier
    training = positives[~held_positives], negatives[~held_negatives].top(MAX_NEGATIVES)
    validation = positives[held_positives], negatives[held_negatives].top(MAX_NEGATIVES)
    metric = Metric.fit(*training, examples.layout, similarity)
    training = metric.on(*training)
    validation = metric.on(*validation)
    grid = (
        replace(classifier, sigma=classifier.sigma * wider, penalty=classifier.penalty * smoother)
        for wider, smoother in product(SIGMA_FACTORS, PENALTY_FACTORS)
    )
    return max(grid, key=lambda candidate: _mean_precision(candidate.fit(*training), *validation))


def _mean_precision(model: KernelModel, positives: Positives, negatives: Negatives) -> float:
    """The mean over classes of the average precision, taken at each positive's own score."""
    positive_scores = model(positives.features)
    negative_scores = model(negatives.features)
    precisions = []
    for label in positives.classes.unique():
        in_class = positives.classes == label
        hits = positive_scores[in_class, label].sort(descending=True).values
        background = negative_scores[negatives.against[:, label], label]
        rivals = torch.cat([positive_scores[~in_class, label], background])
        ranks = torch.arange(1, len(hits) + 1, device=hits.device)
        precisions.append((ranks / (ranks + (rivals >= hits[:, None]).sum(dim=1))).mean())
    return float(torch.stack(precisions).mean())
