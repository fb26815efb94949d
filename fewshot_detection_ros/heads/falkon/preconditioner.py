"""FALKON's preconditioner: B = T⁻¹ A⁻¹, from two Cholesky factors of M × M matrices."""

import torch
from torch import Tensor

JITTER = 1e-8  # ε; it lets identical centres through, and lies above float32's noise in K_nM


class Preconditioner:
    """T = chol(K_MM + εM·I) and A = chol(T D Tᵀ + λI), both upper and in float64.

    D is diagonal, and holds the share of the data that each centre stands for. That is 1/M for the
    paper's uniform centres, and less for the positives among rebalanced ones.
    """

    def __init__(self, k_mm: Tensor, shares: Tensor, penalty: float) -> None:
        identity = torch.eye(len(k_mm), dtype=k_mm.dtype, device=k_mm.device)
        self._t = torch.linalg.cholesky(k_mm + JITTER * len(k_mm) * identity, upper=True)
        inner = (self._t * shares) @ self._t.T + penalty * identity
        self._a = torch.linalg.cholesky(inner, upper=True)

    def apply(self, beta: Tensor) -> Tensor:
        """B β, which is α."""
        return _solve(self._t, _solve(self._a, beta))

    def apply_transposed(self, vectors: Tensor) -> Tensor:
        return _solve(self._a.T, _solve(self._t.T, vectors, upper=False), upper=False)

    def regulariser(self, beta: Tensor) -> Tensor:
        """Bᵀ K_MM B β, which is A⁻ᵀ A⁻¹ β."""
        return _solve(self._a.T, _solve(self._a, beta), upper=False)


def _solve(factor: Tensor, vectors: Tensor, upper: bool = True) -> Tensor:
    solution: Tensor = torch.linalg.solve_triangular(factor, vectors, upper=upper)
    return solution
