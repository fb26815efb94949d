"""The changes that a teacher makes by showing something: lessons and corrections."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Protocol

from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.errors import FewshotError, LessonError
from fewshot_detection_ros.core.limits import clean_label, named
from fewshot_detection_ros.memory import catalogue, jpeg
from fewshot_detection_ros.memory.history import History, Usage
from fewshot_detection_ros.memory.lessons import StoredLesson, renames
from fewshot_detection_ros.memory.sightings import Sighting
from fewshot_detection_ros.memory.spool import View
from fewshot_detection_ros.service.change import Edit, Edited, Intake, Outcome, Snapshot
from fewshot_detection_ros.service.repeats import without_repeats
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.teaching.commands import taught_label
from fewshot_detection_ros.teaching.lesson import Lesson


@dataclass(frozen=True, eq=False)
class Teach:
    """A lesson, from frames that have their boxes or from a camera.

    In a `correction`, each box is not its label, and a frame with no box shows no taught object.
    """

    frames: Iterable[Frame | View] | Lesson
    label: str = ""  # of every box; empty if they have their own labels, or if there are none
    correction: bool = False
    known: bool = False  # the label must be a taught object's, as in a correction
    mistake: Frame | None = None  # a correction that is stored with it: what it was taken for

    def prepare(self, intake: Intake) -> Edit:
        history = intake.memory.history()
        if self.correction and not history.objects:
            raise LessonError("nothing is taught yet, so there is nothing to correct")
        label = self.label
        if label and (self.correction or self.known):
            label = taught_label(label, history.objects)
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        lessons = []
        if self.mistake:
            history.known(self.mistake.objects.labels[0])
            lessons.append(intake.given(StoredLesson(correction=True, time=now), [self.mistake]))
        lesson = StoredLesson(correction=self.correction, time=now)
        shortfall = ""
        if isinstance(self.frames, Lesson):
            lesson = intake.watched(lesson, self.frames)
            shortfall = self.frames.shortfall
        else:
            lesson = intake.given(lesson, intake.progress(self.frames))
        if label:
            lesson = lesson.relabelled(dict.fromkeys(lesson.labels, label))
        return _AddLessons((*lessons, lesson), history, shortfall)


@dataclass(frozen=True, eq=False)
class NameBox:
    """In one picture, the boxed thing is `label`, or is not `taken_for`, or both."""

    image_rgb: Array
    box_xyxy: Iterable[float]
    label: str = ""
    taken_for: str = ""
    known: bool = False  # the label must be a taught object's
    follow_from: Array | None = None  # the thing's box now, for a whole lesson from the camera

    def prepare(self, intake: Intake) -> Edit:
        return self.as_lesson().prepare(intake)

    def as_lesson(self, camera: Lesson | None = None) -> Teach:
        if self.taken_for and not self.label:
            return Teach([self._frame(self.taken_for)], self.taken_for, correction=True)
        label = clean_label(self.label)
        mistake = self._frame(self.taken_for) if self.taken_for not in ("", label) else None
        return Teach(camera or [self._frame(label)], label, known=self.known, mistake=mistake)

    def _frame(self, label: str) -> Frame:
        return Frame(self.image_rgb, Detections.of(list(self.box_xyxy), [label]))


@dataclass(frozen=True)
class _AddLessons(Edit):
    lessons: tuple[StoredLesson, ...]  # the last is the main one
    began_at: History  # its objects may have been renamed since, and the lessons follow them
    shortfall: str  # why the camera gave too few frames, if it did

    def apply(self, history: History, snapshot: Snapshot) -> Edited:
        new_labels = renames(self.began_at.lessons, history.lessons)
        usage = snapshot.usage()
        added: list[StoredLesson] = []
        for given in self.lessons:
            lesson = _checked(given.relabelled(new_labels), history)
            lesson = replace(lesson, id=history.last_lesson + 1 + len(added))
            new = without_repeats(lesson, history.lessons, usage)
            if not new.correction and new.labels and snapshot.features.assignments(new).all_blank:
                raise LessonError("the pictures are black or blank; nothing was stored")
            if new.frames:
                added.append(new)
        after = history.then((added or [lesson])[-1].title, [*history.lessons, *added])
        if not added:
            message = f"Nothing new: {lesson.title} repeats frames that are already stored."
            return Edited(replace(after, model=history.model), message)
        return Edited(after, "")

    def outcome(self, before: History, after: Edited) -> Outcome:
        """Says what became of the frames, and warns of look-alikes and of objects that are lost."""
        model = after.history.model
        sentences = [after.message] if after.message else []
        used = 0
        for lesson in after.history.lessons[len(before.lessons) :]:
            entry = catalogue.entry(lesson, model.usage if model else Usage())
            sentences += _describe(entry)
            used = entry["used"]
            if model and not lesson.correction:
                pairs = {
                    tuple(sorted((a, b))) for a in lesson.labels for b in model.confused_with(a)
                }
                sentences += [f'"{a}" and "{b}" are easily confused.' for a, b in sorted(pairs)]
        if lost := sorted(_detected(before) - _detected(after.history)):
            sentences.append(f"That takes back every view of {named(lost)}; undo it if need be.")
        if self.shortfall:
            sentences.append(f"The lesson ended early: {self.shortfall}.")
        return Outcome(" ".join(sentences), after.history.version, used)


def _checked(lesson: StoredLesson, history: History) -> StoredLesson:
    """With the objects that its frames without boxes do not show. A senseless one is refused."""
    if lesson.correction:
        for label in lesson.labels:
            history.known(label)
    elif not lesson.labels:
        raise FewshotError("the lesson has no boxes")
    if all(frame.shown for frame in lesson.frames):
        return lesson
    return replace(lesson, absent=tuple(sorted({*history.objects, *lesson.labels})))


def _describe(lesson: catalogue.LessonEntry) -> list[str]:
    dropped = catalogue.lost_frames(lesson)
    count = sum(dropped.values())
    if lesson["kind"] == "lesson":
        used = lesson["used"]
        first = f"Learnt {named(lesson['labels'])} from {used} of {used + count} frames."
    elif lesson["labels"]:
        first = f"Noted: that is not {named(lesson['labels'])}."
    else:
        first = "Noted: none of these are taught objects."
    return [first, f"Dropped {count}: {catalogue.in_words(dropped)}."] if count else [first]


def _detected(history: History) -> set[str]:
    return set(history.model.labels if history.model else history.objects)


class Queue(Protocol):
    """A `SightingQueue`, in this process or in a detector node."""

    def sightings(self) -> list[Sighting]: ...
    def jpeg(self, sighting_id: int) -> bytes: ...
    def remove(self, sighting_id: int) -> None: ...


def answer_to(queue: Queue, sighting_id: int, right: bool) -> NameBox:
    """The change that a yes or a no to a doubtful sighting asks for."""
    sighting = next((each for each in queue.sightings() if each.id == sighting_id), None)
    if sighting is None:
        raise FewshotError(f"sighting {sighting_id} is no longer in the queue")
    image_rgb = jpeg.decode(queue.jpeg(sighting_id))
    if right:
        return NameBox(image_rgb, sighting.box_xyxy, label=sighting.label, known=True)
    return NameBox(image_rgb, sighting.box_xyxy, taken_for=sighting.label)
