"""The distance that the kernel uses, fitted to the objects that it must tell apart.

Detail separates two playing cards, but it also separates two dogs. So it counts for more the more
alike the taught objects are in kind. And turning a card moves its features further than swapping it
for another card does. Whitening by the within-class covariance S, x ↦ (I + γS)^(−1/2) (x − μ),
shrinks the first and leaves the second.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from fewshot_detection_ros.core.tensors import dots
from fewshot_detection_ros.heads.interface import Negatives, Positives
from fewshot_detection_ros.perception.features import Layout

UNLIKE = 0.75  # cosines between two objects' mean embeddings
ALIKE = 0.92
STRENGTHS = (100.0, 4000.0)  # γ
RANK = 128
SAMPLE = 600
PRIOR_VIEWS = 20  # so that a handful of views makes for little whitening


def class_similarities(positives: Positives, layout: Layout) -> Tensor:
    """(classes,) from 0, for an object that is the only one of its kind, to 1 if it has a twin."""
    kinds = positives.features[:, layout.span(layout.most_categorical)]
    means = functional.normalize(class_means(kinds, positives.classes))
    nearest = (means @ means.T).fill_diagonal_(0).amax(dim=1)
    return ((nearest - UNLIKE) / (ALIKE - UNLIKE)).clamp(0, 1)


def between(ends: tuple[float, float], similarity: float) -> float:
    """From a smooth setting, for objects that differ in kind, to a sharp one for near twins."""
    return float(ends[0] ** (1 - similarity) * ends[1] ** similarity)


@dataclass(frozen=True, eq=False)
class Metric:
    emphasis: Tensor  # (channels,)
    mean: Tensor  # (channels,)
    directions: Tensor  # (rank, channels): S's leading eigenvectors, scaled by √(their shrinkage)

    @classmethod
    def fit(
        cls, positives: Positives, negatives: Negatives, layout: Layout, similarity: float
    ) -> "Metric":
        emphasis = _emphasis(layout, similarity).to(positives.features.device)
        sample = positives.top(SAMPLE)
        features = sample.features * emphasis
        background = negatives.features.sum(dim=0) / max(len(negatives), 1) * emphasis
        directions = whitening(features, sample.classes, between(STRENGTHS, similarity))
        return cls(emphasis, (features.mean(dim=0) + background) / 2, directions)

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "Metric":
        return cls(tensors["emphasis"], tensors["mean"], tensors["directions"])

    def __call__(self, features: Tensor) -> Tensor:
        centred = torch.addcmul(-self.mean, features, self.emphasis)
        whitened = centred.sub_(dots(dots(centred, self.directions), self.directions.T))
        return functional.normalize(whitened, out=whitened)

    def on(self, positives: Positives, negatives: Negatives) -> tuple[Positives, Negatives]:
        return (
            replace(positives, features=self(positives.features)),
            replace(negatives, features=self(negatives.features)),
        )


def _emphasis(layout: Layout, similarity: float) -> Tensor:
    """(channels,) each block's weight, scaled so that a feature stays a unit vector."""
    across = torch.tensor([block.weight_across_kinds for block in layout.blocks])
    within = torch.tensor([block.weight_within_kind for block in layout.blocks])
    weights = torch.lerp(across, within, similarity)
    return layout.per_channel(weights / weights.square().mean().sqrt())


def class_means(features: Tensor, classes: Tensor) -> Tensor:
    members = functional.one_hot(classes).to(features.dtype)
    return members.T @ features / members.sum(dim=0).clamp(min=1)[:, None]


def whitening(features: Tensor, classes: Tensor, strength: float) -> Tensor:
    """A metric's `directions`, from the first `SAMPLE` of the features."""
    spread = (features - class_means(features, classes)[classes])[:SAMPLE]
    # There are fewer views than channels, so the views' Gram matrix is the smaller problem.
    energies, mixes = torch.linalg.eigh(dots(spread, spread).double())
    energies = energies[-RANK:].clamp(min=1e-6)
    mixes = mixes[:, -RANK:]
    shrinkage = 1 - (1 + strength * energies / (len(spread) + PRIOR_VIEWS)).rsqrt()
    return (mixes * (shrinkage / energies).sqrt()).T.to(spread.dtype) @ spread
