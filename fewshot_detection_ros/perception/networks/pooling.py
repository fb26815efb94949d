"""One feature for a box, from a map of features for the whole picture."""

import torch
from torch import Tensor

SPREAD = 0.14  # of a box's side: its rim holds background and fingers, so it counts for little
LEAST_SPREAD = 0.35  # of a patch: a box smaller than a patch takes the patches around it


def pool(maps: Tensor, boxes_xyxy: Tensor) -> Tensor:
    """(maps, rows, columns, C) and N boxes as shares of the picture, to N rows of unit means."""
    rows = _bell(boxes_xyxy[:, 1], boxes_xyxy[:, 3], maps.shape[1])
    columns = _bell(boxes_xyxy[:, 0], boxes_xyxy[:, 2], maps.shape[2])
    weights = (rows[:, :, None] * columns[:, None, :]).flatten(1)
    return (
        torch.nn.functional.normalize(weights @ maps.flatten(1, 2), dim=2)
        .transpose(0, 1)
        .flatten(1)
    )


def _bell(starts: Tensor, ends: Tensor, patches: int) -> Tensor:
    centres = (starts + ends)[:, None] / 2 * patches
    spreads = ((ends - starts)[:, None] * patches * SPREAD).clamp(min=LEAST_SPREAD)
    distances = (torch.arange(patches, device=starts.device) + 0.5 - centres) / spreads
    return (-0.5 * distances.square().clamp(max=40)).softmax(dim=1)  # no slow subnormal tails
