"""One-against-all classification as one FALKON solve.

Targets are 1 and 0 rather than the paper's ±1, so that a region unlike anything taught, where the
kernel vanishes, is background and not undecided.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from fewshot_detection_ros.heads.falkon.centres import rebalanced
from fewshot_detection_ros.heads.falkon.metric import between
from fewshot_detection_ros.heads.falkon.solver import KernelModel, falkon
from fewshot_detection_ros.heads.interface import Negatives, Positives

SIGMAS = (0.9, 0.8)
PENALTIES = (4e-3, 1e-5)
POSITIVES_WEIGH = 0.1  # all of one class's together, however many there are
NEGATIVE_WEIGHS = 1 / 3000
STEPS = 12  # a smooth classifier stops early; at 3e-3 a sharp one would too
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Classifier:
    centres: int
    sigma: float
    penalty: float
    choose_centres: Callable[[int, int, int], tuple[Tensor, Tensor]] = rebalanced

    @classmethod
    def suited_to(cls, similarity: float, centres: int) -> "Classifier":
        return cls(centres, between(SIGMAS, similarity), between(PENALTIES, similarity))

    def fit(self, positives: Positives, negatives: Negatives) -> KernelModel:
        classes = negatives.against.shape[1]
        members = torch.nn.functional.one_hot(positives.classes, classes).float()
        totals = positives.weights @ members
        own = POSITIVES_WEIGH * positives.weights / totals[positives.classes]
        against = NEGATIVE_WEIGHS * negatives.against
        weights = torch.cat([own[:, None].expand(-1, classes), against])

        first, second = self.choose_centres(len(positives), len(negatives), self.centres)
        groups = (first, weights[: len(positives)]), (second, weights[len(positives) :])
        shares = [w.mean(dim=1).sum().div(len(rows)).expand(len(rows)) for rows, w in groups]
        return falkon(
            torch.cat([positives.features, negatives.features]),
            torch.cat([members, torch.zeros_like(against)]),
            torch.cat([positives.features[positives.by_rank()[first]], negatives.features[second]]),
            self.sigma,
            self.penalty,
            weights=weights,
            shares=torch.cat(shares),
            steps=STEPS,
            tolerance=TOLERANCE,
        )
