"""FALKON's preconditioner: B = T⁻¹ A⁻¹, from two Cholesky factors of M × M matrices."""

from collections.abc import Callable

import torch
from torch import Tensor

JITTER = 1e-8  # ε; it lets identical centres through, and lies above float32's noise in K_nM


class Preconditioner:
    """T = chol(K_MM + εM·I) and A = chol(T D Tᵀ + λI), both upper.

    D is diagonal, and holds the share of the data that each centre stands for. That is 1/M for the
    paper's uniform centres, and less for the positives among rebalanced ones. The factors are found
    in float64 and used in `dtype`: they have only the root of K_MM's condition number.
    """

    def __init__(self, k_mm: Tensor, shares: Tensor, penalty: float, dtype: torch.dtype) -> None:
        identity = torch.eye(len(k_mm), dtype=k_mm.dtype, device=k_mm.device)
        t = torch.linalg.cholesky(k_mm + JITTER * len(k_mm) * identity, upper=True)
        a = torch.linalg.cholesky((t * shares) @ t.T + penalty * identity, upper=True)
        self._t = t.to(dtype)
        self._a = a.to(dtype)

    def apply(self, beta: Tensor) -> Tensor:
        """B β, which is α."""
        return _solve(self._t, _solve(self._a, beta))

    def apply_transposed(self, vectors: Tensor) -> Tensor:
        return _solve(self._a.T, _solve(self._t.T, vectors, upper=False), upper=False)

    def system(self, data_term: Callable[[Tensor], Tensor], penalty: float, beta: Tensor) -> Tensor:
        """Bᵀ (data_term + λ K_MM) B β. Since K_MM = Tᵀ T, its part is λ A⁻ᵀ A⁻¹ β."""
        a_inverse_beta = _solve(self._a, beta)
        pulled_back = _solve(self._t.T, data_term(_solve(self._t, a_inverse_beta)), upper=False)
        return _solve(self._a.T, pulled_back + penalty * a_inverse_beta, upper=False)


def _solve(factor: Tensor, vectors: Tensor, upper: bool = True) -> Tensor:
    solution: Tensor = torch.linalg.solve_triangular(factor, vectors, upper=upper)
    return solution
