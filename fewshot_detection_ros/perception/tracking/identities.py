"""Which of a network pass's boxes are objects that were already known."""

import itertools
from dataclasses import dataclass

import numpy as np

from fewshot_detection_ros.core.boxes import Array, Detections, areas, iou
from fewshot_detection_ros.core.masks import Mask
from fewshot_detection_ros.perception.tracking.track import Track

REACH = 2.0  # in box sides: how far from where it was last seen an object may turn up
SAME_TRACK_IOU = 0.5  # IoU
# The networks may miss an object for so long, or for so many passes if those take longer:
EXCUSED_S = 0.5  # while its box is carried on, if it is moving
EXCUSED_PASSES = 1
REMEMBERED_S = 1.5  # and it still comes back under its old id
REMEMBERED_PASSES = 3


@dataclass(eq=False)
class Identity:
    track_id: int
    seen: Detections  # its row of the networks' result
    track: Track
    found_s: float  # when the networks last found it
    passes_seen: int = 1
    passes_missed: int = 0
    believed: bool = True  # otherwise it is only remembered, in case the networks find it again

    @property
    def label(self) -> str:
        return str(self.seen.labels[0])

    @property
    def score(self) -> float:
        return float(self.seen.scores[0])

    def mask_at(self, box_xyxy: Array) -> Mask | None:
        mask = self.seen.mask(0)
        return mask and mask.moved(self.seen.boxes_xyxy[0], box_xyxy)


class Identities:
    """No id is ever given to a second object."""

    def __init__(self) -> None:
        self._known: list[Identity] = []
        self._new_ids = itertools.count(1)

    def believed(self) -> list[Identity]:
        return [one for one in self._known if one.believed]

    def update(self, found: Detections, tracks: list[Track], now_s: float) -> Array:
        """(N,) ids for a pass's boxes, whose `tracks` have been brought to the present frame."""
        earlier = _pair(found.labels, boxes_of(tracks), self._known)
        seen = []
        for row, track in enumerate(tracks):
            own = found[row : row + 1]
            if (one := earlier.get(row)) is None:
                seen.append(Identity(next(self._new_ids), own, track, now_s))
                continue
            # A track begun on a half-hidden object may have been lost where the older one held.
            if track.frames_hidden and one.believed and not one.track.frames_hidden:
                track = one.track
            seen.append(Identity(one.track_id, own, track, now_s, one.passes_seen + 1))

        missed = [one for one in self._known if one not in earlier.values()]
        for one in missed:
            # Motion blurs an object and takes it behind others, which excuses a miss. In a
            # still picture, the networks' word is final.
            one.passes_missed += 1
            is_brief = one.passes_missed <= EXCUSED_PASSES or now_s <= one.found_s + EXCUSED_S
            excused = one.believed and is_brief and one.passes_seen > 1 and one.track.is_moving
            renamed = (iou(one.track.box_xyxy[None], boxes_of(tracks)) > SAME_TRACK_IOU).any()
            one.believed = excused and not renamed
        self._known = seen + [
            one
            for one in missed
            if one.passes_missed <= REMEMBERED_PASSES or now_s <= one.found_s + REMEMBERED_S
        ]
        return np.array([one.track_id for one in seen], np.int64)


def boxes_of(tracks: list[Track]) -> Array:
    return np.array([track.box_xyxy for track in tracks]).reshape(-1, 4)


def _pair(labels: Array, boxes_xyxy: Array, known: list[Identity]) -> dict[int, Identity]:
    """The known object for each row that has one. Pairs of one label are joined nearest first."""
    known_xyxy = boxes_of([one.track for one in known])
    sides = np.sqrt(np.maximum(areas(boxes_xyxy)[:, None], areas(known_xyxy)).clip(1))
    gaps = np.linalg.norm(boxes_xyxy[:, None] - known_xyxy, axis=2) / np.sqrt(2) / sides
    gaps[labels[:, None] != np.array([one.label for one in known], object)] = np.inf
    pairs = {}
    while gaps.size and gaps.min() < REACH:
        row, column = divmod(int(gaps.argmin()), len(known))
        pairs[row] = known[column]
        gaps[row] = gaps[:, column] = np.inf
    return pairs
