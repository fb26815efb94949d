"""Chooses, among each frame's hypotheses, the one thing that is shown throughout a lesson.

A hypothesis is scored on its own frame and on how it moves. The best chain of look-alike hypotheses
through the lesson is the object's track, provided that it was held, moved or circled.
"""

from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from scipy.sparse.csgraph import connected_components

from fewshot_detection_ros.core.boxes import Array, iou
from fewshot_detection_ros.teaching.shown.hypotheses import Hypotheses

# The terms of a hypothesis's score, in which its objectness logit has a weight of 1:
MOTION_WEIGHT = 2.0
GRIP_WEIGHT = 1.0
CLOSEST_WEIGHT = 1.5  # for its IoU with the box that depth alone gives
DISTANCE_PENALTY = 3.0  # for its log distance, relative to the frame's nearest hypothesis
NON_OBJECT_PENALTY = 12.0  # for being about as like a person or furniture as like an object
EDGE_PENALTY = 0.7  # for each edge of the picture that cuts it off
OFF_CENTRE_PENALTY = 1.0
FULL_SCORE_SIZE = 0.3  # up to this, larger is better: specks and parts of things lose by it
ABSENT_SCORE = -2.5  # a frame in which nothing scores more shows nothing

COMPARISON_QUANTILE = 0.75  # of a frame's comparisons with others: one alone may be a fluke
MIN_CAMERA_SHIFT = 0.04  # of the view: a larger shift is deliberate, and no mere shaking

# What a track must have:
MIN_OBJECTNESS = -1.8  # prints, lanyards and corners of the room stay under it
MIN_MOTION = 0.3  # what lies behind a moving thing stays under it
MIN_GRIP = 0.25  # on average: fingers are often hidden
MIN_GRIP_ON_PERSON = 0.55  # with less, a thing in front of a person is being worn
MAX_CARRIED_IOU = 0.8  # under this, a box has gone somewhere else
MAX_OFF_CENTRE = 0.6  # for a thing that the camera is circling
MIN_FRAMES = 3  # anything briefer only passed by
MIN_FRAME_SHARE = 0.15  # of the lesson, likewise
SAME_OBJECT_COSINE = 0.65  # each side of a thing has a view this close to one of another side
MAX_CHAINS_TRIED = 3

MAX_LINK_FRAMES = 12  # from one link to the next, so the object may be out of view for a while
FREE_LINK_COSINE = 0.8  # from this up, two views cost nothing to link
DISSIMILARITY_PENALTY = 8.0  # for what their cosine lacks of that
RESIZE_PENALTY = 2.0  # for the log ratio of their sizes

Chain = dict[int, int]  # a row among each frame's hypotheses, by frame and in order


@dataclass(eq=False)
class Observation:
    """A frame's hypotheses, and what comparing it with other frames has found."""

    hypotheses: Hypotheses
    affinities: list[Array]  # with the frames just before it, as `best_chain` takes them
    closest_is_in_the_air: bool
    motions: list[Array] = field(default_factory=list)  # (N,) from each comparison
    camera_shifts: list[float] = field(default_factory=list)

    @property
    def camera_moves(self) -> bool:
        shifts = self.camera_shifts
        return bool(shifts and np.quantile(shifts, COMPARISON_QUANTILE) > MIN_CAMERA_SHIFT)

    def moving(self) -> Array:
        """(N,) evidence of motion, from 0 for a still thing to 1."""
        if not self.motions:
            return np.zeros(len(self.hypotheses))
        return np.quantile(self.motions, COMPARISON_QUANTILE, axis=0)


def shown_track(observations: list[Observation]) -> Chain:
    """Finds the shown object's chain, which is empty if nothing is shown."""
    gains = [_scores(observation) - ABSENT_SCORE for observation in observations]
    affinities = [observation.affinities for observation in observations]
    for _ in range(MAX_CHAINS_TRIED):
        chain = best_chain(gains, affinities)
        if not chain:
            break
        track = _longest_shown(chain, observations)
        if _is_shown(track, observations):
            return track
        for frame, row in track.items():
            gains[frame][row] = -np.inf
    return {}


def _scores(observation: Observation) -> Array:
    """(N,) scores, which are minus infinity for what merely stands before a still camera."""
    found = observation.hypotheses
    moving = observation.moving()
    scores = (
        _object_likeness(found)
        + MOTION_WEIGHT * moving
        + GRIP_WEIGHT * found.grip
        + CLOSEST_WEIGHT * found.closest_iou
        - DISTANCE_PENALTY * _log_relative_distance(found.distance_m)
        - EDGE_PENALTY * found.edges_cut
        - OFF_CENTRE_PENALTY * found.off_centre
        + np.log(np.minimum(found.relative_size / FULL_SCORE_SIZE, 1))
    )
    # A hand may also rest on a mouse, so a still thing counts only if nothing else holds it up.
    held_out = (found.grip > 0.5) & (found.closest_iou > 0.5) & observation.closest_is_in_the_air
    return np.where((moving > 0) | held_out | observation.camera_moves, scores, -np.inf)


def _object_likeness(found: Hypotheses) -> Array:
    """Objectness, less a penalty for non-objects. Depth vouches for a thing that stands free."""
    stands_free = found.closest_iou > 0.5
    objectness = np.where(stands_free, np.maximum(found.objectness, -1), found.objectness)
    return objectness - NON_OBJECT_PENALTY * np.maximum(found.non_object_margin + 0.05, 0)


def _log_relative_distance(distance_m: Array) -> Array:
    """Log distances over the nearest. Glass and black things have no depth, and get the median."""
    known = np.isfinite(distance_m)
    if not known.any():
        return np.zeros(len(distance_m))
    filled_m = np.where(known, distance_m, np.median(distance_m[known]))
    return np.log(filled_m / distance_m[known].min())


def _hypotheses_on(track: Chain, observations: list[Observation]) -> Hypotheses:
    return Hypotheses.join([observations[frame].hypotheses[[row]] for frame, row in track.items()])


def _longest_shown(chain: Chain, observations: list[Observation]) -> Chain:
    """Keeps the thing shown longest: a teacher may still hold the last lesson's object at first."""
    features = _hypotheses_on(chain, observations).features
    _, things = connected_components(features @ features.T > SAME_OBJECT_COSINE)
    longest = np.bincount(things).argmax()
    return dict(compress(chain.items(), things == longest))


def _is_shown(track: Chain, observations: list[Observation]) -> bool:
    count = len(observations)
    if len(track) < max(min(MIN_FRAMES, count), MIN_FRAME_SHARE * count):
        return False
    views = _hypotheses_on(track, observations)
    if np.median(_object_likeness(views)) < MIN_OBJECTNESS:
        return False
    if np.median(views.closest_iou) > 0.5:  # it is held out, or turns, or the camera goes round it
        return True
    camera_moves = np.mean([observations[frame].camera_moves for frame in track]) > 0.5
    moving = np.median([observations[frame].moving()[row] for frame, row in track.items()])
    if not camera_moves and moving < MIN_MOTION:
        return False
    if views.on_person.mean() > 0.5:  # it is worn, unless a hand stays on it
        return bool(views.grip.mean() > MIN_GRIP_ON_PERSON)
    if views.grip.mean() > MIN_GRIP:
        return True
    if camera_moves:
        return bool(np.median(views.off_centre) < MAX_OFF_CENTRE)
    # A screen's picture changes too, but the screen stays where it is.
    return bool(np.quantile(iou(views.boxes_xyxy, views.boxes_xyxy), 0.25) < MAX_CARRIED_IOU)


def affinity(earlier: Hypotheses, later: Hypotheses) -> Array:
    """(earlier, later) scores of 0 or less, for taking each pair as views of one thing."""
    dissimilarity = np.maximum(FREE_LINK_COSINE - earlier.features @ later.features.T, 0)
    resizing = np.abs(np.log(earlier.relative_size[:, None] / later.relative_size))
    return -DISSIMILARITY_PENALTY * dissimilarity - RESIZE_PENALTY * resizing


def best_chain(gains: list[Array], affinities: list[list[Array]]) -> Chain:
    """The chain with the greatest sum of its hypotheses' gains and its links' affinities.

    `affinities[frame][step - 1]` is between `frame - step` and `frame`. A chain may begin, end and
    skip frames anywhere, and is empty if nothing gains.
    """
    totals: list[Array] = []  # for each hypothesis, the sum of the best chain that ends in it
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
            link[better, 0] = frame - step
            link[better, 1] = through.argmax(axis=0)[better]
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
