"""One-against-all classification as one FALKON solve, with its choice of Nyström centres.

Targets are 1 and 0 rather than the paper's ±1, so that a region unlike anything taught, where the
kernel vanishes, is background and not undecided.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from fewshot_detection_ros.heads.falkon.metric import log_interpolate
from fewshot_detection_ros.heads.falkon.solver import KernelModel, falkon
from fewshot_detection_ros.heads.interface import Negatives, Positives

MAX_POSITIVE_SHARE = 2 / 3

SIGMAS = (0.9, 0.8)  # σ, at similarities of 0 (coarse) and 1 (fine-grained)
PENALTIES = (4e-3, 1e-5)  # λ, likewise
CLASS_POSITIVES_WEIGHT = 0.1  # of all of one class's positives together, however many there are
NEGATIVE_WEIGHT = 1 / 3000
MAX_SOLVER_STEPS = 12
SOLVER_TOLERANCE = 1e-3  # a coarse classifier stops early; at 3e-3 a fine-grained one would too


def rebalanced(positives: int, negatives: int, count: int) -> tuple[Tensor, Tensor]:
    """Chooses the centres: the ranks of the positives to take, and random rows of the negatives.

    The paper leaves P > M open. Here positives take at most two thirds of the centres, unless
    negatives run short, and it is their top ranks that do: the most varied views of each object.
    """
    taken = min(positives, max(round(count * MAX_POSITIVE_SHARE), count - negatives))
    return torch.arange(taken), _sample(negatives, count - taken)


def uniform(positives: int, negatives: int, count: int) -> tuple[Tensor, Tensor]:
    """Plain Nyström sampling, which can lose every positive of a class."""
    rows = _sample(positives + negatives, count)
    return rows[rows < positives], rows[rows >= positives] - positives


def _sample(total: int, count: int) -> Tensor:
    return torch.randperm(total, generator=torch.Generator().manual_seed(0))[:count]


@dataclass(frozen=True)
class Classifier:
    """The hyperparameters M, σ and λ, and how to fit a kernel model with them."""

    centres: int
    sigma: float
    penalty: float
    choose_centres: Callable[[int, int, int], tuple[Tensor, Tensor]] = rebalanced

    @classmethod
    def suited_to(cls, similarity: float, centres: int) -> "Classifier":
        sigma = log_interpolate(SIGMAS, similarity)
        return cls(centres, sigma, log_interpolate(PENALTIES, similarity))

    def fit(self, positives: Positives, negatives: Negatives) -> KernelModel:
        classes = negatives.against.shape[1]
        one_hot = torch.nn.functional.one_hot(positives.classes, classes).float()
        totals = positives.weights @ one_hot
        positive_weights = CLASS_POSITIVES_WEIGHT * positives.weights / totals[positives.classes]
        negative_weights = NEGATIVE_WEIGHT * negatives.against
        weights = torch.cat([positive_weights[:, None].expand(-1, classes), negative_weights])

        ranks, rows = self.choose_centres(len(positives), len(negatives), self.centres)
        centres = positives.features[positives.by_rank()[ranks]], negatives.features[rows]
        # The positive centres share the positives' weight equally, and the negative ones the rest.
        groups = zip(weights.split([len(positives), len(negatives)]), (ranks, rows), strict=True)
        shares = [w.mean(dim=1).sum().div(len(taken)).expand(len(taken)) for w, taken in groups]
        return falkon(
            points=torch.cat([positives.features, negatives.features]),
            targets=torch.cat([one_hot, torch.zeros_like(negative_weights)]),
            centres=torch.cat(centres),
            sigma=self.sigma,
            penalty=self.penalty,
            weights=weights,
            shares=torch.cat(shares),
            steps=MAX_SOLVER_STEPS,
            tolerance=SOLVER_TOLERANCE,
        )
