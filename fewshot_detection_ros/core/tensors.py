"""Tensor tools: tables whose columns are tensors, and a fast product of large matrices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn import functional

R = TypeVar("R", bound="Rows")
T = TypeVar("T")

MIN_ONEDNN_MULTIPLICATIONS = 20_000_000  # with fewer, its set-up costs more than it saves

_ON_X86 = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()


@dataclass(frozen=True, eq=False)
class Rows:
    """Parallel tensors that are selected and joined together."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self: R, rows: Tensor | slice) -> R:
        return replace(self, **{name: _select(column, rows) for name, column in vars(self).items()})

    def to(self: R, device: torch.device) -> R:
        return replace(self, **{name: column.to(device) for name, column in vars(self).items()})

    @classmethod
    def join(cls: type[R], parts: Sequence[R]) -> R:
        if len(parts) == 1:
            return parts[0]
        names = vars(parts[0])
        return cls(**{name: torch.cat([vars(part)[name] for part in parts]) for name in names})


def _select(column: Tensor, rows: Tensor | slice) -> Tensor:
    """`column[rows]`, but faster: indexing copies by element, and wakes threads for a few rows."""
    if isinstance(rows, Tensor) and rows.dtype == torch.long and rows.dim() == 1:
        return column.index_select(0, rows.to(column.device))
    return column[rows]


def named_under(prefix: str, named: Mapping[str, T]) -> dict[str, T]:
    """The entries called "prefix.name", with the prefix removed from their names."""
    start = f"{prefix}."
    return {name.removeprefix(start): one for name, one in named.items() if name.startswith(start)}


def dots(first: Tensor, second: Tensor, bias: Tensor | None = None) -> Tensor:
    """Computes `first @ second.T + bias`, by the fastest route for the processor.

    torch gives a product to MKL, which leaves AMD's AVX-512 unused. It gives the same as a 1×1
    convolution to oneDNN, which is then twice as fast.
    """
    is_large = first.numel() * len(second) > MIN_ONEDNN_MULTIPLICATIONS
    if not (_ON_X86 and is_large and first.is_cpu and first.dtype == torch.float32):
        return functional.linear(first, second, bias)
    pixels = first.reshape(1, -1, 1, first.shape[-1]).contiguous().permute(0, 3, 1, 2)
    outputs = functional.conv2d(pixels, second[:, :, None, None], bias)
    return outputs.permute(0, 2, 3, 1).reshape(*first.shape[:-1], len(second))
