"""The distance that the kernel uses: short along the ways in which one object's views differ.

Turning a card moves its features further than swapping it for another card does. Whitening by the
within-class covariance S, x ↦ (I + γS)^(−1/2) (x − μ), shrinks the first and leaves the second.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from fewshot_detection_ros.heads.interface import Negatives, Positives

STRENGTH = 2000.0  # γ
RANK = 128
SAMPLE = 600
PRIOR_VIEWS = 20  # so that a handful of views makes for little whitening


@dataclass(frozen=True, eq=False)
class Metric:
    mean: Tensor  # (channels,)
    directions: Tensor  # (rank, channels): S's leading eigenvectors, scaled by √(their shrinkage)

    @classmethod
    def fit(cls, positives: Positives, background: Tensor) -> "Metric":
        sample = positives[:SAMPLE]
        members = functional.one_hot(sample.classes).to(sample.features.dtype)
        means = members.T @ sample.features / members.sum(dim=0).clamp(min=1)[:, None]
        spread = sample.features - means[sample.classes]
        # There are fewer views than channels, so the views' Gram matrix is the smaller problem.
        energies, mixes = torch.linalg.eigh((spread @ spread.T).double())
        energies, mixes = energies[-RANK:].clamp(min=1e-6), mixes[:, -RANK:]
        shrinkage = 1 - (1 + STRENGTH * energies / (len(sample) + PRIOR_VIEWS)).rsqrt()
        directions = (mixes * (shrinkage / energies).sqrt()).T.to(spread.dtype) @ spread
        centre = background.sum(dim=0) / max(len(background), 1)
        return cls((sample.features.mean(dim=0) + centre) / 2, directions)

    def __call__(self, features: Tensor) -> Tensor:
        centred = features - self.mean
        return functional.normalize(centred - centred @ self.directions.T @ self.directions)

    def on(self, positives: Positives, negatives: Negatives) -> tuple[Positives, Negatives]:
        return (
            replace(positives, features=self(positives.features)),
            replace(negatives, features=self(negatives.features)),
        )
