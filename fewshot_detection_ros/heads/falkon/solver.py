"""Kernel ridge regression on Nyström centres, by preconditioned conjugate gradient."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from fewshot_detection_ros.heads.falkon.kernel import KernelBlocks, gaussian, matmul
from fewshot_detection_ros.heads.falkon.preconditioner import Preconditioner

# M centres cannot show the spectrum much below 1/M. A preconditioner that trusts them down to a
# smaller λ takes several times the steps to the same solution, so its λ is raised by this / M.
PRECONDITIONER_DAMPING = 0.1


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
