"""Choosing the M Nyström centres among P positives and N negatives."""

import torch
from torch import Tensor

MAX_POSITIVE_SHARE = 2 / 3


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
