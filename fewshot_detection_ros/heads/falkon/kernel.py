"""The Gaussian kernel, and products with the n × M matrix K_nM taken in blocks of rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from torch import Tensor

from fewshot_detection_ros.core.tensors import dots

BLOCK_ROWS = 2048
MAX_TRANSPOSED_COLUMNS = 32
MAX_CACHED_ENTRIES = 2**25  # 128 MB of blocks are kept between steps; the rest are recomputed


def gaussian(first: Tensor, second: Tensor, sigma: float) -> Tensor:
    """k(x, c) = exp(−‖x − c‖² / 2σ²), for every row x of `first` and c of `second`."""
    exponents = dots(first, second, -0.5 * second.norm(dim=1).square())  # −‖x − c‖² / 2
    exponents -= 0.5 * first.norm(dim=1, keepdim=True).square()
    return exponents.clamp_(max=0).div_(sigma**2).exp_()


def matmul(block: Tensor, columns: Tensor) -> Tensor:
    """`block @ columns`. With few columns, a CPU computes the transpose three times as fast."""
    if columns.shape[1] > MAX_TRANSPOSED_COLUMNS:
        return dots(block, columns.T) if block.is_contiguous() else block @ columns
    return (columns.T.contiguous() @ block.T).T


@dataclass(eq=False)
class KernelBlocks:
    """Iterates over K_nM as (rows, block), in bounded memory however large n is."""

    points: Tensor
    centres: Tensor
    sigma: float
    _cached: dict[int, Tensor] = field(default_factory=dict)  # by first row

    def __iter__(self) -> Iterator[tuple[slice, Tensor]]:
        for start in range(0, len(self.points), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            block = self._cached.get(start)
            if block is None:
                block = gaussian(self.points[rows], self.centres, self.sigma)
                if rows.stop * len(self.centres) <= MAX_CACHED_ENTRIES:
                    self._cached[start] = block
            yield rows, block
