"""The Gaussian kernel, and products with the n × M matrix K_nM taken in blocks of rows."""

from collections.abc import Iterator

from torch import Tensor

from fewshot_detection_ros.core.tensors import dots

BLOCK_ROWS = 2048
FEW_COLUMNS = 32
KEPT_ENTRIES = 2**25  # 128 MB of blocks are kept between steps; the rest are computed again


def gaussian(first: Tensor, second: Tensor, sigma: float) -> Tensor:
    """k(x, c) = exp(−‖x − c‖² / 2σ²), for every row x of `first` and c of `second`."""
    halved = dots(first, second, -0.5 * second.norm(dim=1).square())  # −‖x − c‖² / 2
    halved -= 0.5 * first.norm(dim=1, keepdim=True).square()
    return halved.clamp_(max=0).div_(sigma**2).exp_()


def times(block: Tensor, columns: Tensor) -> Tensor:
    """block @ columns. For a few columns, a CPU is three times as fast at the transpose."""
    if columns.shape[1] > FEW_COLUMNS:
        return dots(block, columns.T) if block.is_contiguous() else block @ columns
    return (columns.T.contiguous() @ block.T).T


class KernelBlocks:
    """Iterates over K_nM as (rows, block), in bounded memory however large n is."""

    def __init__(self, points: Tensor, centres: Tensor, sigma: float) -> None:
        self._points = points
        self._centres = centres
        self._sigma = sigma
        self._kept: dict[int, Tensor] = {}

    def __iter__(self) -> Iterator[tuple[slice, Tensor]]:
        for start in range(0, len(self._points), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            block = self._kept.get(start)
            if block is None:
                block = gaussian(self._points[rows], self._centres, self._sigma)
                if rows.stop * len(self._centres) <= KEPT_ENTRIES:
                    self._kept[start] = block
            yield rows, block
