"""Track ids that stay with their objects from one network pass to the next."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from fewshot_detection_ros.boxes import Array, areas

REACH = 2.0  # in box sides: how far from where it was last seen an object may turn up
REMEMBERED_PASSES = 3  # an object that the networks miss for longer comes back as a new one


@dataclass(frozen=True, eq=False)
class _Known:
    track_id: int
    label: str
    box_xyxy: Array
    passes_missed: int = 0


class Identities:
    def __init__(self) -> None:
        self._latest: list[_Known] = []
        self._missed: list[_Known] = []
        self._new_ids = itertools.count(1)

    def assign(self, labels: Array, boxes_xyxy: Array, earlier_xyxy: Array) -> Array:
        """(N,) ids for a pass's boxes. `earlier_xyxy` is where the pass before's have got to.

        Pairs of one label are joined nearest first, and no id is ever given to another object.
        """
        moved = zip(self._latest, earlier_xyxy, strict=True)
        known = [replace(one, box_xyxy=box) for one, box in moved] + self._missed
        known_xyxy = np.array([one.box_xyxy for one in known]).reshape(-1, 4)
        gaps = np.linalg.norm(boxes_xyxy[:, None] - known_xyxy, axis=2) / np.sqrt(
            2 * np.maximum(areas(boxes_xyxy)[:, None], areas(known_xyxy)).clip(1)
        )
        gaps[labels[:, None] != np.array([one.label for one in known], object)] = np.inf

        ids: dict[int, int] = {}
        while gaps.size and gaps.min() < REACH:
            row, column = divmod(int(gaps.argmin()), len(known))
            ids[row] = known[column].track_id
            gaps[row] = gaps[:, column] = np.inf
        self._latest = [
            _Known(ids[row] if row in ids else next(self._new_ids), label, boxes_xyxy[row])
            for row, label in enumerate(labels)
        ]
        self._missed = [
            replace(one, passes_missed=one.passes_missed + 1)
            for one in known
            if one.track_id not in ids.values() and one.passes_missed < REMEMBERED_PASSES
        ]
        return np.array([one.track_id for one in self._latest], np.int64)
