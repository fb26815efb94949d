"""`LiveDetector`: a camera's frames in and their answers out, while models come and go.

The detector node and `fewshot console` both run this one.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import TYPE_CHECKING

import numpy as np

from fewshot_detection_ros.core.boxes import Array, Detections, same_tracks
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import DetectionSettings, MaskSettings, NetworkSettings
from fewshot_detection_ros.memory.sightings import SightingQueue
from fewshot_detection_ros.perception.camera import ReadDepth
from fewshot_detection_ros.perception.shared import shared_segmenter
from fewshot_detection_ros.streaming.scheduler import CameraFrame, Scheduler, Trigger

if TYPE_CHECKING:  # it brings torch
    from fewshot_detection_ros.perception.networks.sam import Segmenter

RETRY_S = 60.0  # without a connection, each attempt at a download holds the networks up

if TYPE_CHECKING:  # they bring torch
    from fewshot_detection_ros.detection.detector import Detector
    from fewshot_detection_ros.memory.model import Model
    from fewshot_detection_ros.perception.networks import Networks
    from fewshot_detection_ros.streaming.frame_cache import FrameCache

NOTHING_TAUGHT = "nothing has been taught yet"


class LazyMasks:
    def __init__(self, settings: MaskSettings, networks: NetworkSettings) -> None:
        self._settings = settings
        self._networks = networks
        self._segmenter: Segmenter | None = None
        self._fault = ""
        self._failed_at = -RETRY_S

    def problems(self) -> list[str]:
        is_recent = time.monotonic() < self._failed_at + 2 * RETRY_S
        return [f"no masks: {self._fault}"] if self._fault and is_recent else []

    def masked(self, image_rgb: Array, found: Detections) -> Detections:
        """If the network cannot be had, the boxes go on without."""
        if self._fault and time.monotonic() < self._failed_at + RETRY_S:
            return found
        try:
            self._segmenter = self._segmenter or shared_segmenter(self._settings, self._networks)
            found = self._segmenter.masked(image_rgb, found)
            self._fault = ""
        except FewshotError as error:
            self._fault = str(error)
            self._failed_at = time.monotonic()
        return found


@dataclass(frozen=True)
class DetectOptions:
    """What is asked of the detector, which may change from one frame to the next."""

    detection: DetectionSettings
    keep_doubtful: int
    masks: bool


class LiveDetector:
    def __init__(
        self,
        networks: "Networks",
        masks: LazyMasks,
        queue: SightingQueue,
        options: Callable[[], DetectOptions],
        on_answer: Callable[[CameraFrame, Detections], None],
        on_error: Callable[[Exception], None],
        tracking: bool = True,
    ) -> None:
        self.networks = networks
        self.detector: Detector | None = None
        self.latest = Detections.empty()
        self._masks = masks
        self._queue = queue
        self._queue_lock = threading.Lock()
        self._options = options
        self._on_answer = on_answer
        self._on_error = on_error
        self._asked: tuple[Detector | None, DetectOptions] | None = None
        self._frame_cache: FrameCache | None = None
        self._answered = 0
        self._delays_s: deque[float] = deque(maxlen=30)
        self._scheduler = Scheduler(self._next_pass, self._answer, on_error, tracking)

    def use(self, model: "Model") -> "Detector":
        from fewshot_detection_ros.detection.detector import Detector

        detector = Detector(self.networks, model)
        lost = self.detector and set(self.detector.model.labels) - set(model.labels)
        self.detector = detector
        if lost:  # the learner may be on another computer, or a pass behind
            self._in_queue(detector, lambda: self._queue.keep_only(model.labels))
        return detector

    def add(self, frame: CameraFrame) -> None:
        if (asked := (self.detector, self._options())) != self._asked:
            self._asked = asked
            self._scheduler.look_again()
        self._scheduler.add(frame)

    def close(self) -> None:
        self._scheduler.networks.close()

    def look(self, frame: CameraFrame, masks: bool) -> Detections:
        """Runs the networks on one frame, apart from the scheduler. Track ids are the stream's."""
        return same_tracks(self._detect(frame, masks, None), self.latest)

    def found_by(
        self,
        detector: "Detector",
        image_rgb: Array,
        detection: DetectionSettings,
        depth: ReadDepth | None = None,
        frame_cache: "FrameCache | None" = None,
    ) -> Detections:
        scored = detector.examine(image_rgb, depth, frame_cache)
        most = self._options().keep_doubtful
        offer = partial(self._queue.offer, image_rgb, scored.detections, scored.features, most)
        self._in_queue(detector, offer)
        return scored.detections.reaching(detection.threshold_of)

    def problems(self) -> list[str]:
        problems = self.networks.warnings + self._masks.problems()
        if (detector := self.detector) is None:
            return problems
        if not detector.model.labels:
            return [*problems, NOTHING_TAUGHT]
        untaught = self._options().detection.untaught(detector.model.labels)
        return [*problems, untaught] if untaught else problems

    def counts(self) -> dict[str, int]:
        return {"detections": self._answered, "network passes": self._scheduler.networks.finished}

    def values(self) -> dict[str, object]:
        delays_s = self._delays_s.copy()
        return {
            "delay (ms)": f"{1000 * median(delays_s):.0f}" if delays_s else "",
            "dropped frames": self._scheduler.unanswered,
            "model version": self.detector.model.version if self.detector else 0,
            "device": self.networks.description,
        }

    def _in_queue(self, detector: "Detector", write: Callable[[], None]) -> None:
        """Writes sightings, unless the detector has been replaced: its object may be forgotten."""
        try:
            with self._queue_lock:
                if detector is self.detector:
                    write()
        except FewshotError as error:  # a full disk must not stop detection
            self._on_error(error)

    def _next_pass(self, frame: CameraFrame, trigger: Trigger) -> Detections:
        from fewshot_detection_ros.streaming.frame_cache import FrameCache

        self._frame_cache = FrameCache(
            self.networks, None if trigger == "new scene" else self._frame_cache
        )
        if trigger == "periodic":
            self._frame_cache.invalidate()
        return self._detect(frame, False, self._frame_cache)

    def _detect(
        self, frame: CameraFrame, masks: bool, frame_cache: "FrameCache | None"
    ) -> Detections:
        if (detector := self.detector) is None:
            return Detections.empty()
        options = self._options()
        found = self.found_by(
            detector, frame.image_rgb, options.detection, frame.depth, frame_cache
        )
        if not (masks or options.masks):
            return found
        if frame_cache is None:
            return self._masks.masked(frame.image_rgb, found)
        return frame_cache.masked(frame.image_rgb, found, self._masks.masked)

    def _answer(self, frame: CameraFrame, found: Detections) -> None:
        # Tracks may date from before an object was forgotten, or the threshold raised.
        known = set(self.detector.model.labels if self.detector else ())
        still_known = np.array([label in known for label in found.labels], bool)
        self.latest = found[still_known].reaching(self._options().detection.threshold_of)
        self._answered += 1
        self._delays_s.append(time.monotonic() - frame.received_at)
        self._on_answer(frame, self.latest)
