"""`evaluate`: teach, then test, by the same calls that the nodes make."""

# ruff: noqa: B008 (settings are frozen, so they are safe as defaults)

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from fewshot_detection_ros.core import settings
from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.evaluation.masks import MaskScores
from fewshot_detection_ros.evaluation.matching import Boxes
from fewshot_detection_ros.evaluation.metrics import average_precisions
from fewshot_detection_ros.evaluation.mistakes import WorstMistakes
from fewshot_detection_ros.evaluation.results import Evaluation
from fewshot_detection_ros.evaluation.tally import Reliability, Tally
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.model import Model
from fewshot_detection_ros.perception.camera import ReadDepth
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.perception.networks.offline import ReadAhead
from fewshot_detection_ros.perception.shared import shared_segmenter
from fewshot_detection_ros.service.files import Lessons, apply_all, lessons_in, truth_in
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.sources.bags import BagTopics
from fewshot_detection_ros.sources.datasets.annotated import DatasetSettings
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.streaming.sequence import FrameByFrame

Progress = Callable[[Iterable[Frame], str], Iterable[Frame]]

log = logging.getLogger(__name__)


def evaluate(
    test: str,
    teach: str | None = None,
    *,
    label: str | None = None,
    networks: Networks | settings.NetworkSettings = settings.NetworkSettings(),
    learning: settings.LearningSettings = settings.LearningSettings(),
    head_settings: settings.HeadSettings = settings.HeadSettings(),
    detection: settings.DetectionSettings = settings.DetectionSettings(),
    tracking: settings.TrackingSettings = settings.TrackingSettings(),
    topics: BagTopics = BagTopics(),
    datasets: DatasetSettings = DatasetSettings(),
    masks: settings.MaskSettings | None = None,
    progress: Progress = lambda frames, _: frames,
) -> Evaluation:
    """Teaches a scratch memory from `teach`, or else takes `learning.memory`, and tests on `test`.

    Both are data sets or bags. `label` names the object of a lesson that does not name its own.
    With `masks`, those are scored too.
    """
    frames = truth_in(test, topics, datasets)
    taught: list[bytes] = []
    teaching_s = None
    if teach is None:
        memory = Memory(learning.memory)
        if not memory.objects():
            raise FewshotError(f"nothing has been taught in {learning.memory}; give --teach SOURCE")
        networks = _loaded(networks)
        model = Learner(memory, networks, learning.head, head_settings).model()
    else:
        with TemporaryDirectory(prefix="fewshot_") as scratch:
            memory = Memory(scratch)
            lessons = lessons_in(teach, topics, label, datasets=datasets)
            networks = _loaded(networks)
            learner = Learner(memory, networks, learning.head, head_settings)
            started_s = perf_counter()
            taught = _teach(learner, lessons, progress)
            teaching_s = perf_counter() - started_s
            model = learner.model()
    if not model.labels:
        raise FewshotError(f"{teach}: its lessons leave nothing taught")
    if untaught := detection.untaught(model.labels):
        raise FewshotError(untaught)

    segmenter = masks and shared_segmenter(
        masks, settings.NetworkSettings(device=str(networks.device))
    )
    mask_scores = MaskScores(segmenter, model.labels) if segmenter else None
    scores = _Scores(model, detection, set(taught), mask_scores)
    # A tracker carries what a robot would report; otherwise every box counts towards precision.
    lowest = detection if tracking.track else settings.DetectionSettings(threshold=0)
    detector = Detector(networks, model)
    ahead = ReadAhead(networks)

    def detect(image_rgb: Array, depth: ReadDepth | None) -> Detections:
        return detector.examine(image_rgb, depth, ahead).detections.reaching(lowest.threshold_of)

    sequence = FrameByFrame(detect, tracking)
    tested = progress(frames, "Testing")
    for frame in tested if tracking.track else ahead.over(tested, lambda frame: frame.image_rgb):
        scores.add(frame, sequence)
    if scores.also_taught:
        log.warning(
            "%d test pictures were taught too, which flatters the figures", scores.also_taught
        )

    return Evaluation(
        labels=model.labels,
        head=model.head_name,
        networks=networks.description,
        class_vectors=model.class_vectors(),
        threshold=detection.threshold,
        object_thresholds=detection.by_label(),
        detect_every=tracking.detect_every if tracking.track else None,
        taught_frames=None if teach is None else len(taught),
        teaching_s=teaching_s,
        test_frames=len(scores.found),
        also_taught=scores.also_taught,
        detecting_s=scores.detecting_s + ahead.seconds,
        precisions=average_precisions(scores.truths, scores.found),
        tally=scores.tally,
        reliability=scores.reliability,
        mistakes=scores.mistakes,
        masks=mask_scores.figures() if mask_scores else None,
    )


def _loaded(networks: Networks | settings.NetworkSettings) -> Networks:
    return networks if isinstance(networks, Networks) else Networks.load(networks)


def _teach(learner: Learner, lessons: Lessons, progress: Progress) -> list[bytes]:
    """The fingerprint of each frame that was shown."""
    shown = []

    def noted(frames: Iterable[Frame]) -> Iterator[Frame]:
        for frame in progress(frames, "Teaching"):
            shown.append(_fingerprint(frame))
            yield frame

    for outcome in apply_all(lessons, learner, noted):
        log.info("%s", outcome.message)
    return shown


class _Scores:
    """What is kept of the test frames: their boxes, never their pixels."""

    def __init__(
        self,
        model: Model,
        detection: settings.DetectionSettings,
        taught: set[bytes],
        masks: MaskScores | None,
    ) -> None:
        self._detection = detection
        self._taught = taught
        self._masks = masks
        self.truths: list[Boxes] = []
        self.found: list[Detections] = []
        self.tally = Tally()
        self.reliability = Reliability()
        self.mistakes = WorstMistakes(model.labels)
        self.also_taught = 0
        self.detecting_s = 0.0

    def add(self, frame: Frame, sequence: FrameByFrame) -> None:
        started_s = perf_counter()
        ranked = sequence.detect(frame.image_rgb, frame.depth)
        self.detecting_s += perf_counter() - started_s
        self.truths.append(Boxes(replace(frame.objects, cutouts=None), frame.ignored))
        self.found.append(ranked)
        self.reliability.add(frame, ranked)
        reported = ranked.reaching(self._detection.threshold_of)
        self.mistakes.add(frame, ranked, reported, self.tally.add(frame, reported))
        if self._masks:
            self._masks.add(frame, ranked, reported)
        self.also_taught += _fingerprint(frame) in self._taught


def _fingerprint(frame: Frame) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(frame.image_rgb).data).digest()
