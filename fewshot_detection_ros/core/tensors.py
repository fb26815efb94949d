"""Tensor tools: tables whose columns are tensors, fast products, and arithmetic on boxes."""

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

NMS_ROUNDS = 16  # the longest chain of boxes, each suppressing the next, that is resolved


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


def box_area(boxes_xyxy: Tensor) -> Tensor:
    return (boxes_xyxy[..., 2] - boxes_xyxy[..., 0]) * (boxes_xyxy[..., 3] - boxes_xyxy[..., 1])


def box_iou(first_xyxy: Tensor, second_xyxy: Tensor) -> Tensor:
    """(..., N, M) intersection over union."""
    x1, y1, x2, y2 = first_xyxy.mT.contiguous()[..., None].unbind(-3)
    u1, v1, u2, v2 = second_xyxy.mT.contiguous()[..., None, :].unbind(-3)
    widths = (x2.minimum(u2) - x1.maximum(u1)).clamp(min=0)
    shared = widths * (y2.minimum(v2) - y1.maximum(v1)).clamp(min=0)
    both = box_area(first_xyxy)[..., None] + box_area(second_xyxy)[..., None, :]
    return shared / (both - shared).clamp(min=1e-9)


def clipped(boxes_xyxy: Tensor, height: int, width: int) -> Tensor:
    xs = boxes_xyxy[:, 0::2].clamp(0, width)
    ys = boxes_xyxy[:, 1::2].clamp(0, height)
    return torch.stack([xs, ys], dim=2).flatten(1)


def nms(
    boxes_xyxy: Tensor, scores: Tensor, most_iou: float, classes: Tensor | None = None
) -> Tensor:
    """Non-maximum suppression, in each class if they are given: the surviving rows, best first.

    A box survives if no better survivor overlaps it, which is found by iterating from all of them.
    """
    order = scores.argsort(descending=True, stable=True)
    rivals = box_iou(boxes_xyxy[order], boxes_xyxy[order]) > most_iou
    if classes is not None:
        rivals &= classes[order] == classes[order, None]
    better_rivals = rivals.float().tril(-1)
    alive = everyone = better_rivals.new_ones(len(order))
    for _ in range(NMS_ROUNDS):
        alive = everyone.addmv(better_rivals, alive, alpha=-1).relu_()
    return order[alive > 0]
