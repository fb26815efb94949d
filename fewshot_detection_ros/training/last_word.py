"""Where a teacher has said both "this is the mug" and "this is not", the later word holds."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fewshot_detection_ros.core.tensors import dots
from fewshot_detection_ros.perception.features import unpack

# The cosine between two regions. A sensor's noise leaves a still thing's above it as a rule, and
# in samples of five benchmark sets, no two objects came nearer than 0.93.
SAME_VIEW = 0.97


class Statement(NamedTuple):
    """That some regions of a frame are an object, or that they are not."""

    frame: int
    labels: Sequence[str]
    packed: Tensor  # (regions, channels)


def overruled(statements: Sequence[Statement], contrary: Sequence[Statement]) -> list[bool]:
    """For statements on one region and one label each, whether a later one said the contrary."""
    is_overruled = torch.zeros(len(statements), dtype=torch.bool)
    if statements and contrary:
        features = unpack(torch.cat([statement.packed for statement in statements]))
        for later in contrary:
            rows = [
                row
                for row, statement in enumerate(statements)
                if statement.frame < later.frame and statement.labels[0] in later.labels
            ]
            if rows:
                cosines = dots(features[rows], unpack(later.packed))
                is_overruled[rows] |= cosines.amax(dim=1) > SAME_VIEW
    return is_overruled.tolist()
