"""`FrameByFrame`: detects in recorded frames in order, with the same result on every run."""

from collections.abc import Callable

from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.settings import TrackingSettings
from fewshot_detection_ros.perception.camera import ReadDepth
from fewshot_detection_ros.perception.tracking import Tracker

Detect = Callable[[Array, ReadDepth | None], Detections]


class FrameByFrame:
    """For one sequence. With tracking, the networks see every Nth frame, whatever they cost."""

    def __init__(self, detect: Detect, tracking: TrackingSettings) -> None:
        self._detect = detect
        self._tracker = Tracker() if tracking.track else None
        self._detect_every = tracking.detect_every
        self._frames = 0

    def detect(self, image_rgb: Array, depth: ReadDepth | None = None) -> Detections:
        """The next frame's detections, best first."""
        if self._tracker is None:
            return self._detect(image_rgb, depth)
        index = self._tracker.advance(image_rgb)
        if self._frames % self._detect_every == 0:
            self._tracker.update(index, self._detect(image_rgb, depth))
        self._frames += 1
        tracked = self._tracker.detections()
        return tracked[(-tracked.scores).argsort(kind="stable")]
