"""Placing a head's scores on one scale."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, eq=False)
class Familiarity:
    features: Tensor
    colours: Tensor
    classes: Tensor

    def __call__(
        self, scores: Tensor, features: Tensor, colours: Tensor, classes: Tensor
    ) -> Tensor:
        return scores / (scores + 0.25)
