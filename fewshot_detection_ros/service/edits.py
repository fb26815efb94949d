"""The changes that bring no pictures. Each can be written as JSON, as the console sends it."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from fewshot_detection_ros.core.boxes import in_picture, iou
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import clean_label, counted, named, normal_label
from fewshot_detection_ros.memory import jpeg
from fewshot_detection_ros.memory.erasing import erase_frames, erase_object
from fewshot_detection_ros.memory.history import History, State
from fewshot_detection_ros.memory.lessons import StoredBox, StoredFrame, StoredLesson
from fewshot_detection_ros.service.change import Edit, Edited, Intake, Outcome, Snapshot

Corners = tuple[float, float, float, float]


@dataclass(frozen=True)
class Rename(Edit):
    """Gives an object a label that no other has. The model stays as it is."""

    TRAINS = False
    old: str
    new: str

    def apply(self, history: History, snapshot: Snapshot) -> Edited:
        old = history.known(self.old)
        new = clean_label(self.new)
        if new in history.objects:
            raise FewshotError(
                f"there is already an object called {named([new])}; to make the two one, merge them"
            )
        # Corrections on the new label may have outlived the object that they were about.
        lessons = (each.without_labels([new]).relabelled({old: new}) for each in history.lessons)
        what = f"{named([old])} to {named([new])}"
        after = history.then(f"renaming {what}", lessons)
        if history.model:
            labels = tuple(new if label == old else label for label in history.model.labels)
            after = replace(after, model=replace(history.model, labels=labels))
        return Edited(after, f"Renamed {what}.")


@dataclass(frozen=True)
class Join(Edit):
    """Makes two objects one, under the `new` label. Corrections that told them apart go."""

    old: str
    new: str

    def apply(self, history: History, snapshot: Snapshot) -> Edited:
        old = history.known(self.old)
        new = history.known(self.new)
        if old == new:
            raise FewshotError(f"{named([old])} cannot be merged with itself")
        taught = snapshot.training_set(history)
        obsolete = taught.corrections_that_show(old, new) | taught.corrections_that_show(new, old)
        lessons = []
        for lesson in history.lessons:
            absent = set(lesson.absent)
            if not {old, new} <= absent:  # it may show the object, under its other name
                absent -= {old, new}
            kept = replace(lesson.without(obsolete), absent=tuple(absent))
            lessons.append(kept.relabelled({old: new}))
        what = f"{named([old])} into {named([new])}"
        message = f"Merged {what}."
        if obsolete:
            message += f" Removed {counted(len(obsolete), 'correction')} that told the two apart."
        return Edited(history.then(f"merging {what}", lessons), message)


@dataclass(frozen=True)
class Forget(Edit):
    """Takes out an object's boxes, and the frames that showed nothing else."""

    label: str
    erase: bool = False  # for good, even if it was forgotten before and only an undo has it

    def apply(self, history: History, snapshot: Snapshot) -> Edited:
        if self.erase:
            label = normal_label(self.label)
            after = erase_object(history, label)
            if _mentions(after, label) == _mentions(history, label):
                history.known(label)  # nothing was erased, so this refuses it
            return Edited(after, f"Forgot {named([label])}. Its pictures are erased.")
        label = history.known(self.label)
        lessons = (each.without_labels([label]) for each in history.lessons)
        after = history.then(f"forgetting {named([label])}", lessons)
        return Edited(after, f"Forgot {named([label])}.")


@dataclass(frozen=True)
class Remove(Edit):
    """Takes out a lesson, a correction or one frame."""

    lesson: int
    frame: int | None = None
    erase: bool = False  # for good, even if it was removed before and only an undo has it

    def apply(self, history: History, snapshot: Snapshot) -> Edited:
        if self.erase:
            lesson = history.last_seen(self.lesson, self.frame)
        else:
            lesson = history.lesson(self.lesson)
        what = f"{lesson.kind} {lesson.id}"
        if self.frame is not None:
            what = f"frame {lesson.frame(self.frame).number} of {what}"
        if self.erase:
            after = erase_frames(history, lesson, self.frame)
        else:
            frames = tuple(each for each in lesson.frames if self.frame not in (None, each.number))
            after = history.then(f"removing {what}", _with_frames(history, lesson, frames))
        message = f"{'Erased' if self.erase else 'Removed'} {what}."
        if lost := [label for label in history.objects if label not in after.objects]:
            message += f" Nothing is left of {named(lost)}."
        return Edited(after, message)


@dataclass(frozen=True)
class Rebox(Edit):
    """Replaces one of a frame's boxes. By default, that is the one that `box` overlaps most."""

    lesson: int
    frame: int
    box: Corners
    label: str | None = None
    which: int | None = None  # the place of the box to replace, among the frame's
    old_box: Corners | None = None  # its corners, as the caller saw them

    def apply(self, history: History, snapshot: Snapshot) -> Edited:
        lesson = history.lesson(self.lesson)
        frame = lesson.frame(self.frame)
        what = f"frame {frame.number} of {lesson.kind} {lesson.id}"
        height, width = jpeg.decode(snapshot.contents.jpeg(frame)).shape[:2]
        box_xyxy = in_picture(np.array([self.box], np.float32), width, height)
        overlaps = iou(box_xyxy, frame.objects.boxes_xyxy)[0]
        if not 0 <= (self.which or 0) < len(overlaps):
            raise FewshotError(f"{what} has no {'such ' if self.which else ''}box to change")
        if self.which is None and len(overlaps) > 1 and not overlaps.any():
            raise FewshotError(f"{what} has {len(overlaps)} boxes, and the new one overlaps none")
        old = frame.shown[overlaps.argmax() if self.which is None else self.which]
        if self.old_box not in (None, old.xyxy):
            raise FewshotError(f"{what} has changed since it was shown; look at it again")

        check = history.known if lesson.correction else clean_label
        label = old.label if self.label is None else check(self.label)
        new = StoredBox(label, tuple(box_xyxy[0].tolist()))
        mended = replace(frame, boxes=tuple(new if box is old else box for box in frame.boxes))
        frames = tuple(mended if each is frame else each for each in lesson.frames)
        after = history.then(f"changing a box in {what}", _with_frames(history, lesson, frames))
        return Edited(after, f"Changed the box of {named([label])} in {what}.")


@dataclass(frozen=True)
class Retrain(Edit):
    """Trains again from the stored frames, with the learner's head, settings and networks."""

    def apply(self, history: History, snapshot: Snapshot) -> Edited:
        if not history.objects:
            raise FewshotError("nothing is taught yet")
        return Edited(history.then("the retraining", history.lessons), "")

    def outcome(self, before: History, after: Edited) -> Outcome:
        message = f"Trained {after.history.recipe.head} on {named(before.objects)}."
        return Outcome(message, after.history.version)


@dataclass(frozen=True)
class Undo(Edit):
    """Takes back the last change. With a `model_version`, it must be the one that gave that."""

    model_version: int | None = None

    def prepare(self, intake: Intake) -> Edit:
        """Names the last change now, as another writer may get in while the model is trained."""
        if self.model_version is not None:
            return self
        history = intake.memory.history()
        if history.undoable:
            return Undo(history.undoable[0].version, saw=self.saw)
        if change := history.states[0].change:
            raise FewshotError(f"{change} cannot be undone; `remove` takes out any lesson")
        raise FewshotError("there is nothing to undo")

    def apply(self, history: History, snapshot: Snapshot) -> Edited:
        state = _next_of(history.undoable, self.model_version, "undo")
        return Edited(history.stepped(-1), f"Undid {state.change}.")


@dataclass(frozen=True)
class Redo(Edit):
    """Brings back what was last undone. With a `model_version`, it must be that change."""

    model_version: int | None = None

    def apply(self, history: History, snapshot: Snapshot) -> Edited:
        state = _next_of(history.redoable, self.model_version, "redo")
        after = history.stepped(1)
        after = after.with_present(version=after.version)  # so that this answer names it
        return Edited(after, f"Redid {state.change}.")


KINDS = {kind.__name__.lower(): kind for kind in (Rename, Join, Forget, Remove, Rebox, Undo, Redo)}


def to_json(edit: Edit) -> str:
    return json.dumps({"kind": type(edit).__name__.lower(), **asdict(edit)})


def from_json(text: str | bytes) -> Edit:
    """Takes such text as {"kind": "rename", "old": "cup", "new": "mug"}."""
    from pydantic import TypeAdapter, ValidationError  # commands would wait for the import

    try:
        fields = TypeAdapter(dict[str, Any]).validate_json(text)
        kind = KINDS.get(str(fields.pop("kind", "")))
        if kind is None:
            raise FewshotError(f"an edit's kind is one of {', '.join(KINDS)}")
        return TypeAdapter[Edit](kind).validate_python(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise FewshotError(" ".join(map(str, (*first["loc"], first["msg"])))) from error


def _next_of(waiting: tuple[State, ...], version: int | None, verb: str) -> State:
    """The first change that is `waiting` to be undone or redone, unless another is named."""
    state = next((each for each in waiting if version in (None, each.version)), None)
    if state is None and version is None:
        raise FewshotError(f"there is nothing to {verb}: nothing was undone since the last change")
    if state is None:
        raise FewshotError(f"that change is no longer there to {verb}")
    if state is not waiting[0]:
        raise FewshotError(f"to {verb} {state.change}, first {verb} {waiting[0].change}")
    return state


def _mentions(history: History, label: str) -> int:
    return sum(label in lesson.labels for state in history.states for lesson in state.lessons)


def _with_frames(
    history: History, lesson: StoredLesson, frames: tuple[StoredFrame, ...]
) -> list[StoredLesson]:
    return [replace(each, frames=frames) if each is lesson else each for each in history.lessons]
