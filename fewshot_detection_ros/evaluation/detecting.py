"""A detector run over frames in order, with or without tracking, the same way every time."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fewshot_detection_ros.boxes import Array, Detections
from fewshot_detection_ros.settings import Settings, setting

if TYPE_CHECKING:  # it brings torch
    from fewshot_detection_ros.learning.detector import Detector


@dataclass(frozen=True)
class TrackingSettings(Settings):
    track: bool = setting(False, "Treat the frames as consecutive, and track boxes through them.")
    detect_every: int = setting(
        5, "With --track, the networks see one frame in this many.", between=(1, 1000)
    )


class FrameByFrame:
    """One sequence. A robot runs the networks as often as it can; here frames are counted."""

    def __init__(self, detector: "Detector", threshold: float, tracking: TrackingSettings) -> None:
        from fewshot_detection_ros.perception.tracking import Tracker

        self._detector, self._threshold = detector, threshold
        self._tracker = Tracker() if tracking.track else None
        self._detect_every = tracking.detect_every
        self._frames = 0

    def detect(self, image_rgb: Array) -> Detections:
        """The next frame's detections, best first."""
        if self._tracker is None:
            return self._detector.detect(image_rgb, self._threshold)
        index = self._tracker.advance(image_rgb)
        if self._frames % self._detect_every == 0:
            self._tracker.update(index, self._detector.detect(image_rgb, self._threshold))
        self._frames += 1
        tracked = self._tracker.detections()
        return tracked[(-tracked.scores).argsort(kind="stable")]
