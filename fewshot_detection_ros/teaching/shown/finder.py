"""`ShownObject`: takes a lesson's frames one at a time, and says where its object is in each."""

from collections import deque
from typing import NamedTuple

import numpy as np

from fewshot_detection_ros.core.boxes import Array, rescaled
from fewshot_detection_ros.core.settings import ReachSettings
from fewshot_detection_ros.perception.camera import Camera, DepthMap
from fewshot_detection_ros.perception.depth.closest import ClosestObject
from fewshot_detection_ros.perception.regions import Kinds, Regions
from fewshot_detection_ros.teaching.shown import motion, selection
from fewshot_detection_ros.teaching.shown.hypotheses import find_hypotheses, people
from fewshot_detection_ros.teaching.shown.motion import MotionFrame
from fewshot_detection_ros.teaching.shown.selection import MAX_LINK_FRAMES, Observation, affinity

COMPARISON_LAGS = (1, 3, 9)  # frames back: near ones for quick movements, far for slow


class Found(NamedTuple):
    """The object in one frame."""

    box_xyxy: Array
    feature: Array


class _RecentFrame(NamedTuple):
    observation: Observation
    thumbnail: MotionFrame
    boxes_xyxy: Array  # its hypotheses', in the thumbnail's pixels


class ShownObject:
    def __init__(self, settings: ReachSettings) -> None:
        self._settings = settings
        self._observations: list[Observation] = []
        self._recent: deque[_RecentFrame] = deque(maxlen=max(COMPARISON_LAGS))

    def add(
        self,
        image_rgb: Array,
        regions: Regions,
        kinds: Kinds,
        depth: DepthMap | None = None,
        closest_xyxy: Array | None = None,
    ) -> None:
        """Adds a frame. `closest_xyxy` is `stereo_box`'s box, for one that has no depth."""
        in_the_air = False
        if depth is not None:
            closest_xyxy, in_the_air = self._closest_by_depth(depth, image_rgb)
        size = image_rgb.shape[1], image_rgb.shape[0]
        found = find_hypotheses(regions, kinds, size, depth, closest_xyxy, self._settings)
        earlier = reversed(self._observations[-MAX_LINK_FRAMES:])
        affinities = [affinity(each.hypotheses, found) for each in earlier]
        observation = Observation(found, affinities, closest_is_in_the_air=in_the_air)
        self._observations.append(observation)

        thumbnail = MotionFrame.of(image_rgb, people(regions, kinds))
        small_xyxy = rescaled(found.boxes_xyxy, image_rgb.shape, thumbnail.grey.shape)
        newest = _RecentFrame(observation, thumbnail, small_xyxy)
        for lag in COMPARISON_LAGS:
            if lag <= len(self._recent):
                _compare(newest, self._recent[-lag])
        self._recent.append(newest)

    def track(self, first: int = 0) -> dict[int, Found]:
        """The object by frame, judged over all frames from `first`. Empty if none is shown."""
        track = {}
        for frame, row in selection.shown_track(self._observations[first:]).items():
            found = self._observations[first + frame].hypotheses
            track[first + frame] = Found(found.boxes_xyxy[row], found.features[row])
        return track

    def _closest_by_depth(self, depth: DepthMap, image_rgb: Array) -> tuple[Array | None, bool]:
        """Depth's own box in the picture, and whether that thing is held in the air.

        Each frame is taken alone: the lesson as a whole, and not its start, says what is shown.
        """
        height, width = image_rgb.shape[:2]
        camera = (depth.camera or Camera.typical(width, height)).resized(width, height)
        segment = ClosestObject(self._settings).segment(depth.depth_m, camera)
        return (None, False) if segment is None else (segment.box_xyxy, segment.held)


def _compare(first: _RecentFrame, second: _RecentFrame) -> None:
    """Records what moved between two frames, in both their observations."""
    homography = motion.camera_motion(first.thumbnail, second.thumbnail)
    for each in (first.observation, second.observation):
        each.camera_shifts.append(motion.camera_shift(homography))
    if homography is None:
        return
    inverse = np.linalg.pinv(homography)
    for own, other, matrix in ((first, second, homography), (second, first, inverse)):
        changes = motion.changes(own.thumbnail, other.thumbnail, matrix, own.boxes_xyxy)
        overlaps = motion.overlaps(own.boxes_xyxy, other.boxes_xyxy, matrix)
        own.observation.motions.append(motion.evidence_of_motion(changes, overlaps))
