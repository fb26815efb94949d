"""`Rows`: a table whose columns are tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TypeVar

import torch
from torch import Tensor

R = TypeVar("R", bound="Rows")
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Rows:
    """Parallel tensors that are selected and joined together."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self: R, rows: Tensor | slice) -> R:
        return replace(self, **{name: _taken(column, rows) for name, column in vars(self).items()})

    def to(self: R, device: torch.device) -> R:
        return replace(self, **{name: column.to(device) for name, column in vars(self).items()})

    @classmethod
    def join(cls: type[R], parts: Sequence[R]) -> R:
        if len(parts) == 1:
            return parts[0]
        names = vars(parts[0])
        return cls(**{name: torch.cat([vars(part)[name] for part in parts]) for name in names})


def _taken(column: Tensor, rows: Tensor | slice) -> Tensor:
    """Plain indexing copies number by number, and wakes other threads for even a few rows."""
    if isinstance(rows, Tensor) and rows.dtype == torch.long and rows.dim() == 1:
        return column.index_select(0, rows.to(column.device))
    return column[rows]


def named_under(prefix: str, named: Mapping[str, T]) -> dict[str, T]:
    """Those called "prefix.name", by their own names."""
    start = f"{prefix}."
    return {name.removeprefix(start): one for name, one in named.items() if name.startswith(start)}
