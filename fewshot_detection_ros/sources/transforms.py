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
from fewshot_detection_ros.sources import messages

HISTORY_NS = 10_000_000_000
MAX_SAMPLES = 10_000
PRUNE_AT_LINKS = 200  # then silent links are dropped, since tracked objects keep adding more
# An answer cannot wait for TF, so a link's nearest sample stands for times this far outside it.
TOLERANCE_NS = 100_000_000
STALE_SAMPLES_TO_RESET = 3  # in a row, older than the history: a bag looped with no /clock

_BY_STAMP = attrgetter("stamp_ns")


class _Sample(NamedTuple):
    stamp_ns: int
    parent: str
    translation: tuple[float, ...]  # x, y, z in metres
    quaternion: tuple[float, ...]  # x, y, z, w


@dataclass
class _Link:
    """The history of a frame's pose in its parent. Samples may come in any order, as in tf2."""

    static: bool = False
    samples: list[_Sample] = field(default_factory=list)  # in order of time
    stale: list[_Sample] = field(default_factory=list)

    def add(self, sample: _Sample) -> None:
        if self.samples and sample.stamp_ns < self.samples[-1].stamp_ns - HISTORY_NS:
            self.stale.append(sample)
            if len(self.stale) == STALE_SAMPLES_TO_RESET:
                self.samples = sorted(self.stale)
                self.stale = []
            return
        samples = self.samples
        self.stale = []
        start = bisect_left(samples, sample.stamp_ns, key=_BY_STAMP)
        end = bisect_right(samples, sample.stamp_ns, key=_BY_STAMP)
        samples[start:end] = [sample]  # replaces any with the same stamp
        first = bisect_left(samples, samples[-1].stamp_ns - HISTORY_NS, key=_BY_STAMP)
        del samples[: max(first, len(samples) - MAX_SAMPLES)]

    def bracket(self, stamp_ns: int) -> tuple[_Sample, _Sample]:
        """Returns the samples on either side, or the nearest twice. Stamp 0 means the latest."""
        after = bisect_right(self.samples, stamp_ns or math.inf, key=_BY_STAMP)
        return self.samples[max(after - 1, 0)], self.samples[min(after, len(self.samples) - 1)]


class Transforms:
    """A buffer of TF links. One thread may add while another looks up."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}  # by child frame
        self._lock = threading.Lock()

    def add(self, message: Any, static: bool = False) -> None:
        """Takes in a `TFMessage`. An invalid transform is refused, and the rest are kept."""
        refused = []
        for link in message.transforms:
            child = link.child_frame_id.lstrip("/")
            parent = messages.frame_id(link.header)
            stamp_ns = messages.stamp_ns(link.header)
            translation = attrgetter(*"xyz")(link.transform.translation)
            quaternion = attrgetter(*"xyzw")(link.transform.rotation)
            is_finite = all(map(math.isfinite, translation + quaternion))
            if child == parent or not is_finite or not any(quaternion):
                refused.append(child)
                continue
            with self._lock:
                if child not in self._links and len(self._links) >= PRUNE_AT_LINKS:
                    self._drop_before(stamp_ns - HISTORY_NS)
                if static or child not in self._links or self._links[child].static:
                    self._links[child] = _Link(static)
                self._links[child].add(_Sample(stamp_ns, parent, translation, quaternion))
        if refused:
            raise FewshotError(f"the transform of {refused[0]!r} is not valid")

    def clear(self) -> None:
        """Drops all but the static links, for when time jumps back."""
        with self._lock:
            self._drop_before(math.inf)

    def _drop_before(self, stamp_ns: float) -> None:
        self._links = {
            child: link
            for child, link in self._links.items()
            if link.static or link.samples[-1].stamp_ns >= stamp_ns
        }

    def ancestors(self, frame: str) -> list[str]:
        """Lists the frame and those above it, up to a root such as `map`."""
        with self._lock:
            return self._ancestors(frame, 0)

    def lookup(self, target: str, source: str, stamp_ns: int) -> Array:
        """Returns the (4, 4) matrix that takes points in `source` to points in `target`.

        Stamp 0 means the latest time that every link on the way has reached.
        """
        with self._lock:
            above_target = self._ancestors(target, stamp_ns)
            above_source = self._ancestors(source, stamp_ns)
            common = next((frame for frame in above_source if frame in above_target), None)
            if common is None:
                raise FewshotError(f"TF does not connect {source!r} to {target!r}")
            down = above_target[: above_target.index(common)]
            up = above_source[: above_source.index(common)]
            moving = [link for link in map(self._links.get, down + up) if link and not link.static]
            stamp_ns = stamp_ns or min((link.samples[-1].stamp_ns for link in moving), default=0)
            return np.linalg.inv(self._compose(down, stamp_ns)) @ self._compose(up, stamp_ns)

    def _ancestors(self, frame: str, stamp_ns: int) -> list[str]:
        frames = [frame.lstrip("/")]
        while link := self._links.get(frames[-1]):
            if (parent := link.bracket(stamp_ns)[0].parent) in frames:
                break
            frames.append(parent)
        return frames

    def _compose(self, children: list[str], stamp_ns: int) -> Array:
        """Returns the product of the links from the first child up to the last one's parent."""
        matrix = np.eye(4)
        for child in children:
            link = self._links[child]
            before, after = link.bracket(stamp_ns)
            is_covered = before.stamp_ns - TOLERANCE_NS <= stamp_ns <= after.stamp_ns + TOLERANCE_NS
            if stamp_ns and not link.static and not is_covered:
                raise FewshotError(
                    f"TF has no transform from {before.parent!r} to {child!r} at the image's time"
                )
            span_ns = after.stamp_ns - before.stamp_ns
            can_interpolate = span_ns > 0 and after.parent == before.parent
            fraction = (stamp_ns - before.stamp_ns) / span_ns if can_interpolate else 0.0
            matrix = _interpolate(before, after, fraction) @ matrix
        return matrix


def _interpolate(first: _Sample, second: _Sample, fraction: float) -> Array:
    """Returns the (4, 4) matrix that lies `fraction` of the way from one sample to another."""
    matrix = np.eye(4)
    rotations = scipy.spatial.transform.Rotation.from_quat([first.quaternion, second.quaternion])
    matrix[:3, :3] = scipy.spatial.transform.Slerp([0, 1], rotations)(fraction).as_matrix()
    start_m, end_m = np.array([first.translation, second.translation])
    matrix[:3, 3] = (1 - fraction) * start_m + fraction * end_m
    return matrix
