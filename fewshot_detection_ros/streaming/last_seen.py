"""`LastSeen`: remembers where each object was last seen. Also describes a place in words."""

import threading
from dataclasses import dataclass, replace

import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.limits import named
from fewshot_detection_ros.perception.depth.solids import Solid

BEARINGS = (  # the greatest angle from the camera's axis in degrees, and its words
    (10, "straight ahead"),
    (60, "ahead and to the {}"),
    (135, "to the {}"),
    (180, "behind"),
)


@dataclass(frozen=True, eq=False)
class Located:
    """One object, placed in a TF frame."""

    label: str
    score: float
    track_id: int
    solid: Solid
    frame_id: str
    stamp_ns: int  # of its picture

    def moved_to(self, frame_id: str, matrix: Array) -> "Located":
        return replace(self, solid=self.solid.transformed(matrix), frame_id=frame_id)


class LastSeen:
    """Keeps each label's objects from the latest picture that showed any."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[float, list[Located]]] = {}
        self._lock = threading.Lock()

    def remember(self, objects: list[Located], now_s: float) -> None:
        with self._lock:
            for label in {each.label for each in objects}:
                self._seen[label] = now_s, [each for each in objects if each.label == label]

    def last_seen(self, label: str, now_s: float) -> tuple[float, list[Located]]:
        """Returns the age in seconds and the objects; none from before the clock jumped back."""
        with self._lock:
            seen_s, objects = self._seen.get(label, (np.inf, []))
        return (now_s - seen_s, objects) if seen_s <= now_s else (np.inf, [])

    def keep_only(self, labels: tuple[str, ...]) -> None:
        with self._lock:
            self._seen = {label: each for label, each in self._seen.items() if label in labels}


def describe_place(label: str, centre_m: Array, age_s: float | None) -> str:
    """Says where `centre_m` lies in the camera's present optical frame. No age means in view."""
    right_m, _, ahead_m = centre_m
    degrees = abs(np.degrees(np.arctan2(right_m, ahead_m)))
    bearing = next(words for max_degrees, words in BEARINGS if degrees <= max_degrees)
    place = f"{np.linalg.norm(centre_m):.2f} m from the camera, {bearing}"
    when = "is" if age_s is None else f"was last seen {_duration(age_s)} ago,"
    return f"{named([label])} {when} {place.format('right' if right_m > 0 else 'left')}."


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.0f} h"
