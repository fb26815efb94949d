"""`ObjectDetector`: teaching and detecting from Python. The command line is built on it."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import clean_label, counted
from fewshot_detection_ros.core.settings import (
    DetectionSettings,
    HeadSettings,
    LearningSettings,
    MaskSettings,
    NetworkSettings,
    ReachSettings,
    ReviewSettings,
    SpeechSettings,
    TrackingSettings,
)
from fewshot_detection_ros.detection.scored_boxes import ScoredBoxes
from fewshot_detection_ros.memory import backups, jpeg
from fewshot_detection_ros.memory.catalogue import LessonEntry
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.edits import Outcome
from fewshot_detection_ros.memory.sightings import Sighting, SightingQueue
from fewshot_detection_ros.perception.depth.maps import ReadDepth
from fewshot_detection_ros.perception.shared import shared_networks, shared_segmenter
from fewshot_detection_ros.sources.arrays import Picture, as_boxes, as_rgb, frames_of
from fewshot_detection_ros.sources.bags import BagTopics
from fewshot_detection_ros.sources.datasets import exports
from fewshot_detection_ros.sources.datasets.annotated import DatasetSettings
from fewshot_detection_ros.sources.files import existing
from fewshot_detection_ros.sources.pictures import read_picture
from fewshot_detection_ros.streaming.sequence import FrameByFrame
from fewshot_detection_ros.teaching import files
from fewshot_detection_ros.teaching.commands import Command
from fewshot_detection_ros.teaching.editor import Editor
from fewshot_detection_ros.teaching.sampling import DEFAULT_FRAMES
from fewshot_detection_ros.teaching.session import Request

if TYPE_CHECKING:  # they bring torch
    from fewshot_detection_ros.detection.detector import Detector
    from fewshot_detection_ros.perception.networks.sam import Segmenter
    from fewshot_detection_ros.training.learner import Learner

Place = str | os.PathLike[str]
Source = Place | Picture | Iterable[Picture]


class ObjectDetector:
    """Learns objects from a few pictures, keeps them in a memory, and finds them again.

        detector = ObjectDetector(memory="my_memory")
        detector.teach(images_rgb, label="mug", boxes=boxes_xyxy)
        found = detector.detect(image_rgb)

    `settings` are the command line's options, such as `device`, `head` or `threshold`. `progress`
    may wrap each lesson's frames, as `tqdm` does, and `on_change` hears of each stored change. The
    networks load when they are first needed. Bad input raises `FewshotError`, and changes nothing.
    """

    def __init__(
        self,
        memory: Place = LearningSettings.memory,
        *,
        progress: Callable[[Iterable[Any]], Iterable[Any]] = iter,
        on_change: Callable[[Outcome], None] = lambda _: None,
        **settings: Any,
    ) -> None:
        unread = {"memory": os.fspath(memory), **settings}
        self._learning = LearningSettings.take_from(unread)
        self._networks = NetworkSettings.take_from(unread)
        self._masks = MaskSettings.take_from(unread)
        self._head = HeadSettings.take_from(unread)
        self._detection = DetectionSettings.take_from(unread)
        self._review = ReviewSettings.take_from(unread)
        self._tracking = TrackingSettings.take_from(unread)
        self._reach = ReachSettings.take_from(unread)
        self._speech = SpeechSettings.take_from(unread)
        self._topics = BagTopics.take_from(unread)
        self._datasets = DatasetSettings.take_from(unread)
        if unread:
            raise FewshotError(f"there is no setting called {', '.join(map(repr, unread))}")
        self._memory = Memory(self._learning.memory)
        self._queue = SightingQueue(self._learning.memory)
        self._progress = progress
        self._on_change = on_change
        self._editor = Editor(self._memory, lambda: self._learner)
        self._detector: tuple[str, Detector] | None = None  # with its memory's stamp

    def teach(
        self,
        source: Source,
        label: str | None = None,
        boxes: ArrayLike | None = None,
        frames: int = DEFAULT_FRAMES,
    ) -> Outcome:
        """Learns from a file or folder that `fewshot teach` takes, or from RGB pictures.

        Pictures need a `label`, and a box (x1, y1, x2, y2) each unless they are close-ups. With a
        file, `boxes` is one box on its first picture, and `frames` how many to take from a video.
        """
        self.objects()  # a damaged memory is refused before any work
        if isinstance(source, str | os.PathLike) and boxes is None:
            wake_word = self._speech.wake_word
            return self._give(
                files.lessons_in(
                    os.fspath(source),
                    self._topics,
                    self.objects,
                    label,
                    frames,
                    wake_word,
                    self._datasets,
                )
            )
        if label is None:
            raise FewshotError("give a label, to say what the pictures or the boxes show")
        return self._show(source, Command("teach", clean_label(label)), boxes, frames)

    def correct(
        self,
        source: Source,
        label: str | None = None,
        boxes: ArrayLike | None = None,
        frames: int = DEFAULT_FRAMES,
    ) -> Outcome:
        """Says "that is not the `label`" or, with no label, "none of these are mine"."""
        if label is not None:
            return self._show(source, Command("not", self._taught(label)), boxes, frames)
        if boxes is not None:
            raise FewshotError("boxes need a label, to say what they are not")
        self._check_taught()
        return self._show(source, Command("none"), None, frames)

    def detect(
        self,
        image_rgb: Picture | Place,
        threshold: float | None = None,
        masks: bool = False,
        depth: ReadDepth | None = None,
    ) -> Detections:
        """The taught objects in an RGB picture or a picture's file, best first.

        A `threshold` given here holds for every object. `depth` is a bag's `Frame.depth`.
        """
        detection = self._detection if threshold is None else DetectionSettings(threshold)
        image_rgb = _read(image_rgb)
        found = self._examine(image_rgb, detection, depth).detections
        found = found.reaching(detection.threshold_of)
        return self._segmenter.masked(image_rgb, found) if masks else found

    def explain(
        self, image_rgb: Picture | Place, depth: ReadDepth | None = None
    ) -> list[dict[str, Any]]:
        """Why each box passed or failed, as `fewshot detect --explain --json` gives it."""
        scored = self._examine(_read(image_rgb), self._detection, depth)
        return scored.explained(self._detection.threshold_of)

    def sequence(self, masks: bool = False) -> FrameByFrame:
        """A detector for consecutive frames, which tracks the objects if `track` is set."""
        self._current_detector()
        return FrameByFrame(lambda rgb, depth: self.detect(rgb, None, masks, depth), self._tracking)

    def objects(self) -> dict[str, int]:
        """How many frames show each taught object."""
        return self._memory.objects()

    def lessons(self) -> list[LessonEntry]:
        """Every lesson and correction, oldest first, as `fewshot lessons --json` gives them."""
        return self._editor.lessons()

    def show(self, label: str | None = None, lesson: int | None = None) -> Array:
        """An RGB contact sheet of what was learnt of an object, or in a lesson."""
        return self._editor.show(label, lesson)

    def sightings(self) -> list[Sighting]:
        """What detectors with `keep_doubtful` were unsure of, the most doubtful first."""
        objects = self.objects()
        return [sighting for sighting in self._queue.sightings() if sighting.label in objects]

    def picture_of(self, sighting: Sighting) -> Array:
        return jpeg.decode(self._queue.jpeg(sighting.id))

    def answer(self, sighting: Sighting, right: bool | None) -> Outcome | None:
        """A right sighting becomes a lesson, and a wrong one a correction. None only drops it."""
        outcome = None
        if right is not None:
            command = Command("teach" if right else "not", self._taught(sighting.label))
            outcome = self._show(self.picture_of(sighting), command, sighting.box_xyxy, 1)
        self._queue.remove(sighting.id)
        return outcome

    def forget(self, label: str) -> Outcome:
        """Erases an object and its frames, for good."""
        return self._changed(self._editor.forget(self._taught(label)))

    def rename(self, old: str, new: str, merge: bool = False) -> Outcome:
        """With `merge`, the new label may be another object's, and the two become one."""
        return self._changed(self._editor.rename(self._taught(old), new, merge))

    def remove(self, lesson: int, frame: int | None = None, erase: bool = False) -> Outcome:
        """Takes out a lesson or a correction, or one frame of it. `erase` leaves no undo."""
        return self._changed(self._editor.remove(lesson, frame, erase))

    def rebox(self, lesson: int, frame: int, box: ArrayLike, label: str | None = None) -> Outcome:
        """Changes the frame's only box, or else the one that the new box overlaps most."""
        if len(boxes_xyxy := as_boxes(box)) != 1:
            raise FewshotError("give one box, as (x1, y1, x2, y2)")
        return self._changed(self._editor.rebox(lesson, frame, boxes_xyxy[0], label))

    def undo(self) -> Outcome:
        """Takes back the last change."""
        if not self._memory.history().version:
            self._check_taught()  # it names the folder, which may be the wrong one
        return self._changed(self._editor.undo())

    def redo(self) -> Outcome:
        return self._changed(self._editor.redo())

    def merge(self, other: Place) -> Outcome:
        """Adds the lessons of another memory, or of a backup."""
        return self._changed(self._editor.merge(Memory.at(os.fspath(other))))

    def export(self, folder: Place, format: str = "coco", masks: bool = False) -> Outcome:  # noqa: A002
        """Writes the pictures and boxes into an empty folder, as "coco" or "yolo".

        With `masks`, each box that was taught without one gets one.
        """
        self._check_taught()
        segment = self._segmenter.masked if masks else None
        with self._memory.reading() as contents:
            pictures = exports.export(contents, Path(folder).expanduser(), format, segment)
            message = f"Wrote {counted(pictures, 'picture')} to {os.fspath(folder)}."
            return Outcome(message, contents.history.version)

    def backup(self, file: Place) -> Outcome:
        return backups.backup(self._memory, Path(file).expanduser())

    def restore(self, file: Place) -> Outcome:
        return self._changed(backups.restore(self._memory, Memory.at(os.fspath(file))))

    def retrain(self) -> Outcome:
        """Trains again from the stored frames, with this detector's head and networks."""
        self._check_taught()
        return self._changed(self._learner.retrain())

    @cached_property
    def _learner(self) -> "Learner":
        """It takes seconds to make, so each method checks its input first."""
        from fewshot_detection_ros.training.learner import Learner

        networks = shared_networks(self._networks)
        return Learner(self._memory, networks, self._learning.head, self._head)

    @cached_property
    def _segmenter(self) -> "Segmenter":
        return shared_segmenter(self._masks, self._networks)

    def _examine(
        self, image_rgb: Array, detection: DetectionSettings, depth: ReadDepth | None
    ) -> ScoredBoxes:
        detector = self._current_detector()
        if untaught := detection.untaught(detector.model.labels):
            raise FewshotError(untaught)
        scored = detector.examine(image_rgb, depth)
        self._queue.offer(image_rgb, scored.detections, scored.features, self._review.keep_doubtful)
        return scored

    def _current_detector(self) -> "Detector":
        """The memory may be changed by this object, by the command line or by a node."""
        stamp = self._memory.stamp()
        if self._detector is None or self._detector[0] != stamp:
            self._check_taught()
            from fewshot_detection_ros.detection.detector import Detector

            self._detector = stamp, Detector(self._learner.networks, self._learner.model())
        return self._detector[1]

    def _show(
        self, source: Source, command: Command, boxes: ArrayLike | None, frames: int
    ) -> Outcome:
        if not isinstance(source, str | os.PathLike):
            return self._give(Request(command, frames_of(source, command.label, boxes)))
        path = os.fspath(source)
        if command.kind == "none":
            return self._give(Request(command, files.scenery(path, self._topics, frames)))
        first_box = None if boxes is None else as_boxes(boxes).ravel().tolist()
        if first_box is not None and len(first_box) != 4:
            raise FewshotError(f"{path}: give one box, for its first picture")
        return self._give(files.shown(path, self._topics, command, first_box, frames))

    def _give(self, lessons: files.Lessons) -> Outcome:
        """A bag may make several changes. Then the outcome is the last, with all their messages."""
        from fewshot_detection_ros.teaching.handler import RequestHandler

        handler = RequestHandler(self._learner, self._reach, self._progress)
        messages = []
        frames_used = 0
        for outcome in map(self._changed, files.give(lessons, handler)):
            messages.append(outcome.message)
            frames_used += outcome.frames_used
        return replace(outcome, message="\n".join(messages), frames_used=frames_used)

    def _changed(self, outcome: Outcome) -> Outcome:
        self._on_change(outcome)
        return outcome

    def _check_taught(self) -> None:
        if not self.objects():
            raise FewshotError(
                f"nothing has been taught yet in {self._learning.memory}; start with `teach`"
            )

    def _taught(self, text: str) -> str:
        self._check_taught()
        return self._memory.history().known(text)


def _read(picture: Picture | Place) -> Array:
    if isinstance(picture, str | os.PathLike):
        return read_picture(existing(os.fspath(picture)))
    return as_rgb(picture)
