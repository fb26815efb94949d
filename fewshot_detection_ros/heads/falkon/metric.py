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
from fewshot_detection_ros.perception.regions import Layout

UNRELATED_COSINE = 0.75  # between two objects' mean embeddings; up to here their similarity is 0
LOOK_ALIKE_COSINE = 0.92  # and from here it is 1
WHITENING_STRENGTHS = (100.0, 4000.0)  # γ, at similarities of 0 and 1
WHITENING_RANK = 128
MAX_WHITENING_VIEWS = 600
PRIOR_VIEWS = 20  # so that a handful of views makes for little whitening


def class_similarities(positives: Positives, layout: Layout) -> Tensor:
    """(classes,) each object's similarity to its nearest: 0 if unrelated, 1 for a look-alike."""
    kinds = positives.features[:, layout.span(layout.most_categorical)]
    means = functional.normalize(class_means(kinds, positives.classes))
    nearest = (means @ means.T).fill_diagonal_(0).amax(dim=1)
    return ((nearest - UNRELATED_COSINE) / (LOOK_ALIKE_COSINE - UNRELATED_COSINE)).clamp(0, 1)


def log_interpolate(ends: tuple[float, float], similarity: float) -> float:
    """Interpolates a hyperparameter geometrically between its values at similarities 0 and 1."""
    return float(ends[0] ** (1 - similarity) * ends[1] ** similarity)


@dataclass(frozen=True, eq=False)
class Metric:
    """Weights, centres and whitens features, and returns them at unit length."""

    emphasis: Tensor  # (channels,) the weight of each channel
    mean: Tensor  # (channels,) μ
    directions: Tensor  # (rank, channels): S's leading eigenvectors, scaled by √(their shrinkage)

    @classmethod
    def fit(
        cls, positives: Positives, negatives: Negatives, layout: Layout, similarity: float
    ) -> "Metric":
        emphasis = _channel_weights(layout, similarity).to(positives.features.device)
        sample = positives.top(MAX_WHITENING_VIEWS)
        features = sample.features * emphasis
        background = negatives.features.sum(dim=0) / max(len(negatives), 1) * emphasis
        strength = log_interpolate(WHITENING_STRENGTHS, similarity)
        directions = whitening(features, sample.classes, strength)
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


def _channel_weights(layout: Layout, similarity: float) -> Tensor:
    """(channels,) each block's weight, scaled so that a feature stays a unit vector."""
    across = torch.tensor([block.weight_across_kinds for block in layout.blocks])
    within = torch.tensor([block.weight_within_kind for block in layout.blocks])
    weights = torch.lerp(across, within, similarity)
    return layout.per_channel(weights / weights.square().mean().sqrt())


def class_means(features: Tensor, classes: Tensor) -> Tensor:
    members = functional.one_hot(classes).to(features.dtype)
    return members.T @ features / members.sum(dim=0).clamp(min=1)[:, None]


def whitening(features: Tensor, classes: Tensor, strength: float) -> Tensor:
    """Computes a `Metric`'s `directions` from the first `MAX_WHITENING_VIEWS` features."""
    residuals = (features - class_means(features, classes)[classes])[:MAX_WHITENING_VIEWS]
    # There are fewer views than channels, so the views' Gram matrix is the smaller problem.
    eigenvalues, eigenvectors = torch.linalg.eigh(dots(residuals, residuals).double())
    eigenvalues = eigenvalues[-WHITENING_RANK:].clamp(min=1e-6)
    eigenvectors = eigenvectors[:, -WHITENING_RANK:]
    shrinkage = 1 - (1 + strength * eigenvalues / (len(residuals) + PRIOR_VIEWS)).rsqrt()
    return (eigenvectors * (shrinkage / eigenvalues).sqrt()).T.to(residuals.dtype) @ residuals
