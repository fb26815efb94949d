"""Assigns track ids, by matching each network pass's boxes to the objects already known."""

import itertools
from dataclasses import dataclass

import numpy as np

from fewshot_detection_ros.core.boxes import SAME_TRACK_IOU, Array, Detections, areas, iou
from fewshot_detection_ros.core.masks import Mask
from fewshot_detection_ros.perception.tracking.track import Track

MAX_JUMP_SIDES = 2.0  # in box sides: how far from where it was last seen an object may turn up
# A moving object that the networks miss keeps its box for the longer of these:
GRACE_S = 0.5
GRACE_PASSES = 1
# Any missed object comes back under its old id for the longer of these:
KEEP_ID_S = 1.5
KEEP_ID_PASSES = 3


@dataclass(eq=False)
class Identity:
    track_id: int
    detection: Detections  # its one row of the networks' result
    track: Track
    found_s: float  # when the networks last found it
    passes_seen: int = 1
    passes_missed: int = 0
    active: bool = True  # otherwise it is only remembered, in case the networks find it again

    def mask(self, scale: Array) -> Mask | None:
        """The track's box goes on past the picture's edge, so its mask slides out unsqueezed."""
        mask = self.detection.mask(0)
        return mask and mask.moved(self.detection.boxes_xyxy[0], self.track.box_xyxy / scale)


class Identities:
    """The known objects. No id is ever given to a second object."""

    def __init__(self) -> None:
        self._known: list[Identity] = []
        self._new_ids = itertools.count(1)

    def active(self) -> list[Identity]:
        return [identity for identity in self._known if identity.active]

    def update(self, found: Detections, tracks: list[Track], now_s: float) -> Array:
        """(N,) ids for a pass's boxes, whose `tracks` have been brought to the present frame."""
        boxes_xyxy = boxes_of(tracks)
        matched = _match(found.labels, boxes_xyxy, self._known)
        seen = []
        for row, track in enumerate(tracks):
            detection = found[row : row + 1]
            if (known := matched.get(row)) is None:
                seen.append(Identity(next(self._new_ids), detection, track, now_s))
                continue
            # A track begun on a half-hidden object may have been lost where the older one held.
            if track.frames_hidden and known.active and not known.track.frames_hidden:
                track = known.track
            seen.append(Identity(known.track_id, detection, track, now_s, known.passes_seen + 1))

        missed = [known for known in self._known if known not in matched.values()]
        self._known = seen.copy()
        for known in missed:
            # Motion blurs an object and takes it behind others, which excuses a miss. In a
            # still picture, the networks' word is final.
            known.passes_missed += 1
            is_brief = known.passes_missed <= GRACE_PASSES or now_s <= known.found_s + GRACE_S
            is_excused = is_brief and known.passes_seen > 1 and known.track.is_moving
            is_relabelled = (iou(known.track.box_xyxy[None], boxes_xyxy) > SAME_TRACK_IOU).any()
            known.active = known.active and is_excused and not is_relabelled
            if known.passes_missed <= KEEP_ID_PASSES or now_s <= known.found_s + KEEP_ID_S:
                self._known.append(known)
        return np.array([identity.track_id for identity in seen], np.int64)


def boxes_of(tracks: list[Track]) -> Array:
    return np.array([track.box_xyxy for track in tracks]).reshape(-1, 4)


def _match(labels: Array, boxes_xyxy: Array, known: list[Identity]) -> dict[int, Identity]:
    """The known object for each row that has one. Those of one label are matched nearest first."""
    known_xyxy = boxes_of([identity.track for identity in known])
    sides = np.sqrt(np.maximum(areas(boxes_xyxy)[:, None], areas(known_xyxy)).clip(1))
    distances = np.linalg.norm(boxes_xyxy[:, None] - known_xyxy, axis=2) / np.sqrt(2) / sides
    known_labels = np.array([identity.detection.labels[0] for identity in known], object)
    distances[labels[:, None] != known_labels] = np.inf
    pairs = {}
    while distances.size and distances.min() < MAX_JUMP_SIDES:
        row, column = divmod(int(distances.argmin()), len(known))
        pairs[row] = known[column]
        distances[row] = distances[:, column] = np.inf
    return pairs
