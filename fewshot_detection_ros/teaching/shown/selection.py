"""Chooses, among each frame's hypotheses, the one thing that is shown throughout a lesson.

A candidate is scored on its own frame and on how it moves. The best chain of look-alike candidates
through the lesson is the object's track, provided that it was held, moved or circled.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse.csgraph import connected_components

from fewshot_detection_ros.core.boxes import Array, iou
from fewshot_detection_ros.teaching.shown.hypotheses import Hypotheses

# What counts for a candidate, against 1 for its objectness logit:
MOVING = 2.0
HELD = 1.0
CLOSEST = 1.5  # IoU with the box that depth alone gives
NEARNESS = 3.0  # log distance, against the frame's nearest candidate
BODILY = 12.0  # (against it) being about as like a person or furniture as like an object
EDGE = 0.7  # (against it) each edge of the picture that cuts it off
OFF_CENTRE = 1.0  # (against it)
AMPLE = 0.3  # the size up to which larger is better: specks and parts of things lose by it
ABSENT = -2.5  # a frame in which nothing scores more shows nothing

MOSTLY = 0.75  # the quantile of a frame's comparisons that counts: one alone may be a fluke
ROAMING = 0.04  # a shift of the view by this share is meant, and no mere shaking

# What a track must have:
OBJECT_LIKE = -1.8  # objectness; prints, lanyards and corners of the room stay under it
REALLY_MOVING = 0.3  # what lies behind a moving thing stays under it
GRIPPED = 0.25  # its mean grip: fingers are often hidden
FIRMLY_GRIPPED = 0.55
CARRIED = 0.8  # the IoU under which a box has gone somewhere else
AIMED_AT = 0.6  # how far off centre a thing may be that the camera is circling
LEAST_FRAMES = 3  # anything briefer only passed by
LEAST_SHARE = 0.15
SAME_OBJECT_COSINE = (
    0.65  # the cosine that some view of each side of a thing has with some other side
)
TRIES = 3

LONGEST_STEP = 12  # frames from one link to the next, so the object may be out of view for a while
LINKED = 0.8  # the cosine from which two views cost nothing to link
UNLIKENESS = 8.0  # the cost of a cosine under that
RESIZING = 2.0  # and of the log ratio of their sizes

Chain = dict[int, int]  # a row among each frame's candidates, by frame and in order


@dataclass(eq=False)
class Observation:
    """A frame's candidates, and what comparing it with other frames has found."""

    candidates: Hypotheses
    affinities: list[Array]  # with the frames just before it, as `best_chain` takes them
    closest_is_in_the_air: bool
    motions: list[Array] = field(default_factory=list)  # (N,) from each comparison
    camera_shifts: list[float] = field(default_factory=list)

    @property
    def roaming(self) -> bool:
        return bool(self.camera_shifts and np.quantile(self.camera_shifts, MOSTLY) > ROAMING)

    def moving(self) -> Array:
        """(N,) from 0 for a still thing to 1."""
        if not self.motions:
            return np.zeros(len(self.candidates))
        return np.quantile(self.motions, MOSTLY, axis=0)


def shown_track(observations: list[Observation]) -> Chain:
    """Empty if nothing is shown."""
    gains = [_scores(observation) - ABSENT for observation in observations]
    for _ in range(TRIES):
        chain = best_chain(gains, [observation.affinities for observation in observations])
        if not chain:
            break
        track = _one_thing(chain, observations)
        if _is_shown(track, observations):
            return track
        for frame, row in track.items():
            gains[frame][row] = -np.inf
    return {}


def _scores(observation: Observation) -> Array:
    """(N,) minus infinity for what merely stands before a still camera."""
    found = observation.candidates
    moving = observation.moving()
    scores = (
        _object_likeness(found)
        + MOVING * moving
        + HELD * found.grip
        + CLOSEST * found.closest
        - NEARNESS * _remoteness(found.distance_m)
        - EDGE * found.edges
        - OFF_CENTRE * found.off_centre
        + np.log(np.minimum(found.size / AMPLE, 1))
    )
    # A hand may also rest on a mouse, so a still thing counts only if nothing else holds it up.
    held_out = (found.grip > 0.5) & (found.closest > 0.5) & observation.closest_is_in_the_air
    return np.where((moving > 0) | held_out | observation.roaming, scores, -np.inf)


def _object_likeness(found: Hypotheses) -> Array:
    """Depth vouches for a thing that stands free, however odd the networks find it."""
    objectness = np.where(found.closest > 0.5, np.maximum(found.objectness, -1), found.objectness)
    return objectness - BODILY * np.maximum(found.bodily + 0.05, 0)


def _remoteness(distance_m: Array) -> Array:
    """Log distances over the nearest. Glass and black things have no depth, and count as usual."""
    known = np.isfinite(distance_m)
    if not known.any():
        return np.zeros(len(distance_m))
    return np.log(
        np.where(known, distance_m, np.median(distance_m[known])) / distance_m[known].min()
    )


def _along(track: Chain, observations: list[Observation]) -> Hypotheses:
    return Hypotheses.join([observations[frame].candidates[[row]] for frame, row in track.items()])


def _one_thing(chain: Chain, observations: list[Observation]) -> Chain:
    """A teacher may still hold the last lesson's object at first. The one shown longest stays."""
    features = _along(chain, observations).features
    _, things = connected_components(features @ features.T > SAME_OBJECT_COSINE)
    longest = np.bincount(things).argmax()
    return {
        frame: chain[frame] for frame, thing in zip(chain, things, strict=True) if thing == longest
    }


def _is_shown(track: Chain, observations: list[Observation]) -> bool:
    count = len(observations)
    if len(track) < max(min(LEAST_FRAMES, count), LEAST_SHARE * count):
        return False
    views = _along(track, observations)
    if np.median(_object_likeness(views)) < OBJECT_LIKE:
        return False
    if np.median(views.closest) > 0.5:  # it is held out, or turns, or the camera goes round it
        return True
    roaming = np.mean([observations[frame].roaming for frame in track]) > 0.5
    moving = np.median([observations[frame].moving()[row] for frame, row in track.items()])
    if not roaming and moving < REALLY_MOVING:
        return False
    if views.on_person.mean() > 0.5:  # it is worn, unless a hand stays on it
        return bool(views.grip.mean() > FIRMLY_GRIPPED)
    if views.grip.mean() > GRIPPED:
        return True
    if roaming:
        return bool(np.median(views.off_centre) < AIMED_AT)
    # A screen's picture changes too, but the screen stays where it is.
    return bool(np.quantile(iou(views.boxes_xyxy, views.boxes_xyxy), 0.25) < CARRIED)


def affinity(earlier: Hypotheses, later: Hypotheses) -> Array:
    """(earlier, later) what it costs to take them for one thing, as a score of 0 or less."""
    unlikeness = np.maximum(LINKED - earlier.features @ later.features.T, 0)
    resizing = np.abs(np.log(earlier.size[:, None] / later.size))
    return -UNLIKENESS * unlikeness - RESIZING * resizing


def best_chain(gains: list[Array], affinities: list[list[Array]]) -> Chain:
    """The chain with the greatest sum of its candidates' gains and its links' affinities.

    `affinities[frame][step - 1]` is between `frame - step` and `frame`. A chain may begin, end and
    skip frames anywhere, and is empty if nothing gains.
    """
    totals: list[Array] = []  # for each candidate, the sum of the best chain that ends in it
    links: list[Array] = []  # and that chain's previous (frame, row), or -1 where it begins
    for frame, gain in enumerate(gains):
        before = np.zeros(len(gain))
        link = np.full((len(gain), 2), -1)
        for step, between in enumerate(affinities[frame][:frame], start=1):
            if not between.size:
                continue
            through = totals[frame - step][:, None] + between
            better = through.max(axis=0) > before
            before[better] = through.max(axis=0)[better]
            link[better, 0], link[better, 1] = frame - step, through.argmax(axis=0)[better]
        totals.append(before + gain)
        links.append(link)

    peaks = [total.max(initial=0) for total in totals]
    if max(peaks, default=0) <= 0:
        return {}
    frame = int(np.argmax(peaks))
    row = int(totals[frame].argmax())
    backwards = []
    while frame >= 0:
        backwards.append((frame, row))
        frame, row = links[frame][row].tolist()
    return dict(reversed(backwards))
