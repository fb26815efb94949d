"""Arithmetic on boxes that are tensors, on any device."""

import torch
from torch import Tensor

NMS_ROUNDS = 16  # the longest chain of boxes, each suppressing the next, that is resolved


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
