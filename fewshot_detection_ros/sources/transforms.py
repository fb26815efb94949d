"""`Transforms`: looks up the TF tree. It stands in for tf2_ros, which PyPI does not have."""

import math
import threading
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import scipy  # its parts load when they are first used

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.messages import stamp_ns

HISTORY_NS = 10_000_000_000
MAX_SAMPLES = 10_000
MANY_LINKS = 200  # with more, silent ones are dropped: tracked objects come and go for ever
# An answer cannot wait for TF, so a link's nearest sample stands for times this far outside it.
TOLERANCE_NS = 100_000_000
RESTART = 3  # samples in a row from before the history: a bag has looped, with no /clock to say so

_STAMP = attrgetter("stamp")


class _Sample(NamedTuple):
    stamp: int
    parent: str
    move: tuple[float, ...]
    turn: tuple[float, ...]


@dataclass
class _Link:
    """A frame's place in its parent. Samples may come in any order, as in tf2."""

    static: bool = False
    samples: list[_Sample] = field(default_factory=list)  # in order of time
    too_old: list[_Sample] = field(default_factory=list)

    def add(self, sample: _Sample) -> None:
        if self.samples and sample.stamp < self.samples[-1].stamp - HISTORY_NS:
            self.too_old.append(sample)
            if len(self.too_old) == RESTART:
                self.samples = sorted(self.too_old)
                self.too_old = []
            return
        samples = self.samples
        self.too_old = []
        same = (each(samples, sample.stamp, key=_STAMP) for each in (bisect_left, bisect_right))
        samples[slice(*same)] = [sample]
        first = bisect_left(samples, samples[-1].stamp - HISTORY_NS, key=_STAMP)
        del samples[: max(first, len(samples) - MAX_SAMPLES)]

    def around(self, stamp: int) -> tuple[_Sample, _Sample]:
        """The samples on either side, or the nearest one twice. Stamp 0 means the latest."""
        after = bisect_right(self.samples, stamp, key=_STAMP) if stamp else len(self.samples)
        return self.samples[max(after - 1, 0)], self.samples[min(after, len(self.samples) - 1)]


class Transforms:
    """One thread may add while another looks up."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}  # by child frame
        self._lock = threading.Lock()

    def add(self, message: Any, static: bool = False) -> None:
        """Takes in a `TFMessage`. An invalid transform is refused, and the rest are kept."""
        refused = []
        for link in message.transforms:
            child = link.child_frame_id.lstrip("/")
            parent = link.header.frame_id.lstrip("/")
            move = attrgetter(*"xyz")(link.transform.translation)
            turn = attrgetter(*"xyzw")(link.transform.rotation)
            if child == parent or not (all(map(math.isfinite, move + turn)) and any(turn)):
                refused.append(child)
                continue
            with self._lock:
                if child not in self._links and len(self._links) >= MANY_LINKS:
                    self._drop_before(stamp_ns(link.header) - HISTORY_NS)
                if static or child not in self._links or self._links[child].static:
                    self._links[child] = _Link(static)
                self._links[child].add(_Sample(stamp_ns(link.header), parent, move, turn))
        if refused:
            raise FewshotError(f"the transform of {refused[0]!r} is not valid")

    def clear(self) -> None:
        """For when time jumps back. Static links stay."""
        with self._lock:
            self._drop_before(math.inf)

    def _drop_before(self, stamp: float) -> None:
        self._links = {
            child: link
            for child, link in self._links.items()
            if link.static or link.samples[-1].stamp >= stamp
        }

    def ancestors(self, frame: str) -> list[str]:
        """The frame and those above it, up to such a one as `map`."""
        with self._lock:
            return self._ancestors(frame, 0)

    def lookup(self, target: str, source: str, stamp: int) -> Array:
        """(4, 4) matrix from points in `source` to points in `target`.

        Stamp 0 means the latest time that every link on the way has reached.
        """
        with self._lock:
            above_target, above_source = (self._ancestors(f, stamp) for f in (target, source))
            common = next((frame for frame in above_source if frame in above_target), None)
            if common is None:
                raise FewshotError(f"TF does not connect {source!r} to {target!r}")
            down, up = (frames[: frames.index(common)] for frames in (above_target, above_source))
            moving = [link for link in map(self._links.get, down + up) if link and not link.static]
            stamp = stamp or min((link.samples[-1].stamp for link in moving), default=0)
            return np.linalg.inv(self._along(down, stamp)) @ self._along(up, stamp)

    def _ancestors(self, frame: str, stamp: int) -> list[str]:
        frames = [frame.lstrip("/")]
        while link := self._links.get(frames[-1]):
            if (parent := link.around(stamp)[0].parent) in frames:
                break
            frames.append(parent)
        return frames

    def _along(self, children: list[str], stamp: int) -> Array:
        matrix = np.eye(4)
        for child in children:
            link = self._links[child]
            before, after = link.around(stamp)
            is_covered = before.stamp - TOLERANCE_NS <= stamp <= after.stamp + TOLERANCE_NS
            if stamp and not link.static and not is_covered:
                raise FewshotError(
                    f"TF has no transform from {before.parent!r} to {child!r} at the image's time"
                )
            is_span = after.stamp > before.stamp and after.parent == before.parent
            share = (stamp - before.stamp) / (after.stamp - before.stamp) if is_span else 0.0
            matrix = _between(before, after, share) @ matrix
        return matrix


def _between(first: _Sample, second: _Sample, share: float) -> Array:
    """The (4, 4) matrix that lies `share` of the way from one sample to another."""
    matrix = np.eye(4)
    turns = scipy.spatial.transform.Rotation.from_quat([first.turn, second.turn])
    matrix[:3, :3] = scipy.spatial.transform.Slerp([0, 1], turns)(share).as_matrix()
    matrix[:3, 3] = (1 - share) * np.array(first.move) + share * np.array(second.move)
    return matrix
