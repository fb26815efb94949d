"""Kernel ridge regression on Nyström centres, by preconditioned conjugate gradient."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from fewshot_detection_ros.heads.falkon.kernel import KernelBlocks, gaussian, matmul

JITTER = 1e-8  # ε; it lets identical centres through, and lies above float32's noise in K_nM

# M centres cannot show the spectrum much below 1/M. A preconditioner that trusts them down to a
# smaller λ takes several times the steps to the same solution, so its λ is raised by this / M.
PRECONDITIONER_DAMPING = 0.1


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


@dataclass(frozen=True)
class KernelModel:
    """f(x) = Σ_j α_j k(x, c_j), with a column of α for each output."""

    centres: Tensor  # (M, channels)
    alpha: Tensor  # (M, outputs)
    sigma: float

    def __call__(self, points: Tensor) -> Tensor:
        values = points.new_empty(len(points), self.alpha.shape[1])
        for rows, block in KernelBlocks(points, self.centres, self.sigma):
            values[rows] = matmul(block, self.alpha)
        return values

    def tensors(self) -> dict[str, Tensor]:
        return {**vars(self), "sigma": torch.tensor(self.sigma, dtype=torch.float64)}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "KernelModel":
        return cls(tensors["centres"], tensors["alpha"], float(tensors["sigma"]))


def falkon(
    points: Tensor,
    targets: Tensor,
    centres: Tensor,
    sigma: float,
    penalty: float,
    *,
    weights: Tensor | None = None,
    shares: Tensor | None = None,
    steps: int = 20,
    tolerance: float = 0.0,
) -> KernelModel:
    """Solves (K_nMᵀ W K_nM + λ K_MM) α = K_nMᵀ W y for each column y of `targets`.

    The paper's W is I/n. Here each output has its own column of `weights`, so one solve serves all
    one-against-all problems, though each has its own negatives. See `Preconditioner` for `shares`.
    """
    w = torch.full_like(targets, 1 / len(points)) if weights is None else weights
    if shares is None:
        shares = centres.new_full((len(centres),), 1 / len(centres))
    k_nm = KernelBlocks(points, centres, sigma)
    k_mm = gaussian(centres.double(), centres.double(), sigma)
    unsampled = max(1 - len(centres) / len(points), 0)
    damping = PRECONDITIONER_DAMPING * unsampled / len(centres)
    b = Preconditioner(k_mm, shares, penalty + damping, points.dtype)

    def weighted_sum(values: Callable[[slice, Tensor], Tensor]) -> Tensor:
        """K_nMᵀ W v. Blocks have the data's precision; the sum over them is in float64."""
        total = centres.new_zeros(len(centres), targets.shape[1], dtype=torch.float64)
        for rows, block in k_nm:
            total += matmul(block.T, w[rows] * values(rows, block))
        return total.to(points.dtype)

    def data_term(alpha: Tensor) -> Tensor:
        return weighted_sum(lambda _, block: matmul(block, alpha))

    rhs = b.apply_transposed(weighted_sum(lambda rows, _: targets[rows]))
    beta = conjugate_gradient(partial(b.system, data_term, penalty), rhs, steps, tolerance)
    return KernelModel(centres, b.apply(beta).contiguous(), sigma)


def conjugate_gradient(
    system: Callable[[Tensor], Tensor], rhs: Tensor, steps: int, tolerance: float = 0.0
) -> Tensor:
    """Solves system(x) = rhs, until each column's residual falls to `tolerance` of its first."""
    tiny = torch.finfo(rhs.dtype).tiny
    solution = torch.zeros_like(rhs)
    residual = direction = rhs
    error = residual.square().sum(dim=0)
    small_enough = tolerance**2 * error
    for _ in range(steps):
        if (error <= small_enough).all():
            break
        mapped = system(direction)
        curvature = (direction * mapped).sum(dim=0)
        step_size = torch.where(curvature > tiny, error / curvature, 0)
        solution = solution + step_size * direction
        residual = residual - step_size * mapped
        previous_error = error
        error = residual.square().sum(dim=0)
        direction = residual + error / previous_error.clamp(min=tiny) * direction
    return solution
