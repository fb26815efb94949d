"""Box refinement: for each class, a ridge regression from a region's features to its offsets."""

import torch
from torch import Tensor

from fewshot_detection_ros.heads.interface import Positives

PENALTY = 10.0


def fit_refinement(positives: Positives, classes: int) -> Tensor:
    """(classes, channels, 4): W = Xᵀ (X Xᵀ + λI)⁻¹ Y, the form for fewer rows than channels."""
    weights = positives.features.new_zeros(classes, positives.features.shape[1], 4)
    boxed = positives[positives.offsets.isfinite().all(dim=1)]
    for label in range(classes):
        rows = boxed.classes == label
        x, y = boxed.features[rows], boxed.offsets[rows]
        ridge = PENALTY * torch.eye(len(x), device=x.device)
        weights[label] = x.T @ torch.linalg.solve(x @ x.T + ridge, y)
    return weights
