"""`ObjectDetector`: teaching and detecting from Python. The command line is built on it."""

import logging
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from fewshot_detection_ros.core import settings
from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import clean_label, counted
from fewshot_detection_ros.detection.scored_boxes import ScoredBoxes
from fewshot_detection_ros.memory import backups, jpeg
from fewshot_detection_ros.memory.catalogue import LessonEntry
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.sightings import Sighting
from fewshot_detection_ros.perception.camera import ReadDepth
from fewshot_detection_ros.perception.shared import shared_segmenter
from fewshot_detection_ros.service import edits, files
from fewshot_detection_ros.service.change import Edit, Outcome
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.reader import MemoryReader
from fewshot_detection_ros.service.sharing import Merge, Restore
from fewshot_detection_ros.service.teach import Teach, answer_to
from fewshot_detection_ros.sources.arrays import Picture, as_boxes, as_rgb, frames_of
from fewshot_detection_ros.sources.bags import BagTopics
from fewshot_detection_ros.sources.datasets import exports
from fewshot_detection_ros.sources.datasets.annotated import DatasetSettings
from fewshot_detection_ros.sources.files import existing
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.sources.pictures import read_picture
from fewshot_detection_ros.streaming.sequence import FrameByFrame
from fewshot_detection_ros.teaching.feedback import Progress
from fewshot_detection_ros.teaching.lesson import Lesson
from fewshot_detection_ros.teaching.sampling import DEFAULT_FRAMES

if TYPE_CHECKING:  # they bring torch
    from fewshot_detection_ros.detection.detector import Detector
    from fewshot_detection_ros.perception.networks.sam import Segmenter

log = logging.getLogger(__name__)

FilePath = str | os.PathLike[str]
Source = FilePath | Picture | Iterable[Picture]


class ObjectDetector:
    """Learns objects from a few pictures, keeps them in a memory, and finds them again.

        detector = ObjectDetector(memory="my_memory")
        detector.teach(images_rgb, label="mug", boxes=boxes_xyxy)
        found = detector.detect(image_rgb)

    `options` are those of the command line, such as `device`, `head` or `threshold`. `progress`
    may wrap each lesson's frames, as `tqdm` does, and `on_change` hears of each stored change. The
    networks load when they are first needed. Bad input raises `FewshotError`, and changes nothing.
    """

    def __init__(
        self,
        memory: FilePath = settings.LearningSettings.memory,
        *,
        progress: Progress = iter,
        on_change: Callable[[Outcome], None] = lambda _: None,
        **options: Any,
    ) -> None:
        unread = {"memory": os.fspath(memory), **options}
        self._learning = settings.LearningSettings.take_from(unread)
        self._networks = settings.NetworkSettings.take_from(unread)
        self._masks = settings.MaskSettings.take_from(unread)
        head = settings.HeadSettings.take_from(unread)
        self._detection = settings.DetectionSettings.take_from(unread)
        self._review = settings.ReviewSettings.take_from(unread)
        self._tracking = settings.TrackingSettings.take_from(unread)
        reach = settings.ReachSettings.take_from(unread)
        self._speech = settings.SpeechSettings.take_from(unread)
        self._topics = BagTopics.take_from(unread)
        self._datasets = DatasetSettings.take_from(unread)
        if unread:
            raise FewshotError(f"there is no setting called {', '.join(map(repr, unread))}")
        self._memory = Memory(self._learning.memory)
        self._learner = Learner(self._memory, self._networks, self._learning.head, head, reach)
        self._reader = MemoryReader(self._learner)
        self._queue = self._learner.queue
        self._progress = progress
        self._on_change = on_change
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
            path = os.fspath(source)
            wake_word = self._speech.wake_word
            lessons = files.lessons_in(path, self._topics, label, frames, wake_word, self._datasets)
            return self._apply(lessons)
        if label is None:
            raise FewshotError("give a label, to say what the pictures or the boxes show")
        return self._apply(Teach(self._frames(source, clean_label(label), boxes, frames)))

    def correct(
        self,
        source: Source,
        label: str | None = None,
        boxes: ArrayLike | None = None,
        frames: int = DEFAULT_FRAMES,
    ) -> Outcome:
        """Says "that is not the `label`" or, with no label, "none of these are mine"."""
        if label is None and boxes is not None:
            raise FewshotError("boxes need a label, to say what they are not")
        self._check_taught()
        known = "" if label is None else self._memory.history().known(label)
        return self._apply(Teach(self._frames(source, known, boxes, frames), correction=True))

    def detect(
        self,
        image_rgb: Picture | FilePath,
        threshold: float | None = None,
        masks: bool = False,
        depth: ReadDepth | None = None,
    ) -> Detections:
        """The taught objects in an RGB picture or a picture's file, best first.

        A `threshold` given here holds for every object. `depth` is a bag's `Frame.depth`.
        """
        detection = self._detection if threshold is None else settings.DetectionSettings(threshold)
        image_rgb = _read(image_rgb)
        found = self._examine(image_rgb, detection, depth).detections
        found = found.reaching(detection.threshold_of)
        return self._segmenter.masked(image_rgb, found) if masks else found

    def explain(
        self, image_rgb: Picture | FilePath, depth: ReadDepth | None = None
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
        return self._reader.lessons()

    def show(self, label: str | None = None, lesson: int | None = None) -> Array:
        """An RGB contact sheet of what was learnt of an object, or in a lesson."""
        return self._reader.show(label, lesson)

    def sightings(self) -> list[Sighting]:
        """What detectors with `keep_doubtful` were unsure of, the most doubtful first."""
        objects = self.objects()
        return [sighting for sighting in self._queue.sightings() if sighting.label in objects]

    def picture_of(self, sighting: Sighting) -> Array:
        return jpeg.decode(self._queue.jpeg(sighting.id))

    def answer(self, sighting: Sighting, right: bool | None) -> Outcome | None:
        """A right sighting becomes a lesson, and a wrong one a correction. None only drops it."""
        outcome = None if right is None else self._apply(answer_to(self._queue, sighting.id, right))
        self._queue.remove(sighting.id)
        return outcome

    def forget(self, label: str) -> Outcome:
        """Erases an object and its frames, for good."""
        return self._edit(edits.Forget(label, erase=True))

    def rename(self, old: str, new: str, merge: bool = False) -> Outcome:
        """With `merge`, the new label may be another object's, and the two become one."""
        kind = edits.Join if merge and clean_label(new) in self.objects() else edits.Rename
        return self._edit(kind(old, new))

    def remove(self, lesson: int, frame: int | None = None, erase: bool = False) -> Outcome:
        """Takes out a lesson or a correction, or one frame of it. `erase` leaves no undo."""
        return self._edit(edits.Remove(lesson, frame, erase))

    def rebox(self, lesson: int, frame: int, box: ArrayLike, label: str | None = None) -> Outcome:
        """Changes the frame's only box, or else the one that the new box overlaps most."""
        if len(boxes_xyxy := as_boxes(box)) != 1:
            raise FewshotError("give one box, as (x1, y1, x2, y2)")
        return self._edit(edits.Rebox(lesson, frame, tuple(boxes_xyxy[0]), label))

    def undo(self, change: Outcome | None = None) -> Outcome:
        """Takes back the last change. If a `change` is given, it is that one or none."""
        return self._edit(edits.Undo(None if change is None else change.model_version))

    def redo(self) -> Outcome:
        return self._edit(edits.Redo())

    def merge(self, other: FilePath) -> Outcome:
        """Adds the lessons of another memory, or of a backup."""
        return self._apply(Merge(Memory.at(os.fspath(other))))

    def export(self, folder: FilePath, format: str = "coco", masks: bool = False) -> Outcome:  # noqa: A002
        """Writes the pictures and boxes into an empty folder, as "coco" or "yolo".

        With `masks`, each box that was taught without one gets one.
        """
        self._check_taught()
        segment = self._segmenter.masked if masks else None
        with self._memory.reading() as contents:
            pictures = exports.export(contents, Path(folder).expanduser(), format, segment)
            message = f"Wrote {counted(pictures, 'picture')} to {os.fspath(folder)}."
            return Outcome(message, contents.history.version)

    def backup(self, file: FilePath) -> Outcome:
        path = Path(file).expanduser()
        history = backups.backup(self._memory, path)
        return Outcome(f"Backed up {history.summary} to {path}.", history.version)

    def restore(self, file: FilePath) -> Outcome:
        return self._apply(Restore(Memory.at(os.fspath(file))))

    def retrain(self) -> Outcome:
        """Trains again from the stored frames, with this detector's head and networks."""
        return self._edit(edits.Retrain())

    @cached_property
    def _segmenter(self) -> "Segmenter":
        return shared_segmenter(self._masks, self._networks)

    def _examine(
        self, image_rgb: Array, detection: settings.DetectionSettings, depth: ReadDepth | None
    ) -> ScoredBoxes:
        detector = self._current_detector()
        if untaught := detection.untaught(detector.model.labels):
            raise FewshotError(untaught)
        scored = detector.examine(image_rgb, depth)
        most = self._review.keep_doubtful
        try:
            self._queue.offer(image_rgb, scored.detections, scored.features, most)
        except FewshotError as error:  # a full disk must not stop detection
            log.warning("%s", error)
        return scored

    def _current_detector(self) -> "Detector":
        """The memory may be changed by this object, by the command line or by a node."""
        stamp = self._memory.stamp()
        if self._detector is None or self._detector[0] != stamp:
            self._check_taught()
            from fewshot_detection_ros.detection.detector import Detector

            self._detector = stamp, Detector(self._learner.networks, self._learner.model())
        return self._detector[1]

    def _frames(
        self, source: Source, label: str, boxes: ArrayLike | None, frames: int
    ) -> Iterable[Frame] | Lesson:
        """What a lesson or a correction is shown. With no label, nothing in it is boxed."""
        if not isinstance(source, str | os.PathLike):
            return frames_of(source, label, boxes)
        path = os.fspath(source)
        if not label:
            return files.scenery(path, self._topics, frames)
        first_box = None if boxes is None else as_boxes(boxes).ravel().tolist()
        if first_box is not None and len(first_box) != 4:
            raise FewshotError(f"{path}: give one box, for its first picture")
        return files.shown(path, self._topics, label, first_box, frames)

    def _edit(self, edit: Edit) -> Outcome:
        if not self._memory.history().version:
            self._check_taught()  # it names the folder, which may be the wrong one
        return self._apply(edit)

    def _apply(self, change: files.Lessons) -> Outcome:
        """A bag may make several changes. Then the outcome is the last, with all their messages."""
        messages = []
        frames_used = 0
        for outcome in files.apply_all(change, self._learner, self._progress):
            self._on_change(outcome)
            messages.append(outcome.message)
            frames_used += outcome.frames_used
        return replace(outcome, message="\n".join(messages), frames_used=frames_used)

    def _check_taught(self) -> None:
        if not self.objects():
            raise FewshotError(
                f"nothing has been taught yet in {self._learning.memory}; start with `teach`"
            )


def _read(picture: Picture | FilePath) -> Array:
    if isinstance(picture, str | os.PathLike):
        return read_picture(existing(os.fspath(picture)))
    return as_rgb(picture)
