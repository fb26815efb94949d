"""`ShownObject`: takes a lesson's frames one at a time, and says where its object is in each."""

from collections import deque
from typing import NamedTuple

import numpy as np

from fewshot_detection_ros.core.boxes import Array, rescaled
from fewshot_detection_ros.core.settings import ReachSettings
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.perception.depth.closest import ClosestObject
from fewshot_detection_ros.perception.depth.maps import DepthMap
from fewshot_detection_ros.perception.regions import Kinds, Regions
from fewshot_detection_ros.teaching.shown import motion
from fewshot_detection_ros.teaching.shown.hypotheses import candidates, people
from fewshot_detection_ros.teaching.shown.motion import MotionFrame
from fewshot_detection_ros.teaching.shown.selection import (
    LONGEST_STEP,
    Observation,
    affinity,
    shown_track,
)

LAGS = (1, 3, 9)  # frames are compared with near and far ones, for quick and slow movements


class Found(NamedTuple):
    """The object in one frame."""

    box_xyxy: Array
    feature: Array


class _Recent(NamedTuple):
    observation: Observation
    thumbnail: MotionFrame
    boxes_xyxy: Array  # its candidates', in the thumbnail's pixels


class ShownObject:
    def __init__(self, settings: ReachSettings) -> None:
        self._settings = settings
        self._observations: list[Observation] = []
        self._recent: deque[_Recent] = deque(maxlen=max(LAGS))

    def add(
        self,
        image_rgb: Array,
        regions: Regions,
        kinds: Kinds,
        depth: DepthMap | None = None,
        closest_xyxy: Array | None = None,
    ) -> None:
        """`closest_xyxy` is `stereo_box`'s box, for a frame that has no depth of its own."""
        in_the_air = False
        if depth is not None:
            closest_xyxy, in_the_air = self._closest(depth, image_rgb)
        size = image_rgb.shape[1], image_rgb.shape[0]
        found = candidates(regions, kinds, size, depth, closest_xyxy, self._settings)
        earlier = reversed(self._observations[-LONGEST_STEP:])
        affinities = [affinity(each.candidates, found) for each in earlier]
        observation = Observation(found, affinities, closest_is_in_the_air=in_the_air)
        self._observations.append(observation)

        thumbnail = MotionFrame.of(image_rgb, people(regions, kinds))
        small_xyxy = rescaled(found.boxes_xyxy, image_rgb.shape, thumbnail.grey.shape)
        newest = _Recent(observation, thumbnail, small_xyxy)
        for lag in LAGS:
            if lag <= len(self._recent):
                _compare(newest, self._recent[-lag])
        self._recent.append(newest)

    def track(self, first: int = 0) -> dict[int, Found]:
        """By frame, judging those from `first` on as a whole. Empty if they show nothing."""
        track = {}
        for frame, row in shown_track(self._observations[first:]).items():
            found = self._observations[first + frame].candidates
            track[first + frame] = Found(found.boxes_xyxy[row], found.features[row])
        return track

    def _closest(self, depth: DepthMap, image_rgb: Array) -> tuple[Array | None, bool]:
        """Depth's own box in the picture, and whether that thing is held in the air.

        Each frame is taken alone: the lesson as a whole, and not its start, says what is shown.
        """
        height, width = image_rgb.shape[:2]
        camera = (depth.camera or Camera.typical(width, height)).resized(width, height)
        segment = ClosestObject(self._settings).segment(depth.depth_m, camera)
        return (None, False) if segment is None else (segment.box_xyxy, segment.held)


def _compare(first: _Recent, second: _Recent) -> None:
    """Tells both frames' observations what moved between them."""
    homography = motion.camera_motion(first.thumbnail, second.thumbnail)
    for each in (first.observation, second.observation):
        each.camera_shifts.append(motion.camera_shift(homography))
    if homography is None:
        return
    for own, other, matrix in (
        (first, second, homography),
        (second, first, np.linalg.pinv(homography)),
    ):
        changes = motion.changes(own.thumbnail, other.thumbnail, matrix, own.boxes_xyxy)
        overlaps = motion.overlaps(own.boxes_xyxy, other.boxes_xyxy, matrix)
        own.observation.motions.append(motion.evidence_of_motion(changes, overlaps))
