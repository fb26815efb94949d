"""Box refinement: for each class, a weighted ridge regression from features to offsets."""

import torch
from torch import Tensor

from fewshot_detection_ros.heads.falkon.metric import log_interpolate
from fewshot_detection_ros.heads.interface import Examples

PENALTIES = (30.0, 0.7)  # λ, at similarities of 0 and 1


def fit_refinement(examples: Examples, similarities: Tensor) -> Tensor:
    """(classes, channels, 4): W = Xᵀ (X Xᵀ + λI)⁻¹ Y, the form for fewer rows than channels."""
    refinements = examples.refinements
    weights = refinements.features.new_zeros(examples.classes, refinements.features.shape[1], 4)
    for label in refinements.classes.unique().tolist():
        rows = refinements.classes == label
        scales = refinements.weights[rows, None].sqrt()
        x = scales * refinements.features[rows]
        y = scales * refinements.offsets[rows]
        penalty = log_interpolate(PENALTIES, float(similarities[label]))
        ridge = penalty * torch.eye(len(x), device=x.device)
        weights[label] = x.T @ torch.linalg.solve(x @ x.T + ridge, y)
    return weights
