"""R-CNN's box offsets: the centre's shift in box sizes, and the logarithm of the change in size."""

import torch
from torch import Tensor


def offsets_between(boxes_xyxy: Tensor, targets_xyxy: Tensor) -> Tensor:
    centres, sizes = _centres_and_sizes(boxes_xyxy)
    target_centres, target_sizes = _centres_and_sizes(targets_xyxy)
    return torch.cat([(target_centres - centres) / sizes, (target_sizes / sizes).log()], dim=-1)


def apply_offsets(boxes_xyxy: Tensor, offsets: Tensor) -> Tensor:
    centres, sizes = _centres_and_sizes(boxes_xyxy)
    centres = centres + offsets[..., :2] * sizes
    sizes = sizes * offsets[..., 2:].clamp(-3, 1).exp()
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)


def _centres_and_sizes(boxes_xyxy: Tensor) -> tuple[Tensor, Tensor]:
    starts = boxes_xyxy[..., :2]
    ends = boxes_xyxy[..., 2:]
    return (starts + ends) / 2, (ends - starts).clamp(min=1e-3)
