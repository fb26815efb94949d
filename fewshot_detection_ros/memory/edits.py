"""Every change to a memory, as a function from its history to the next. None touches the disk.

An edit that leaves the history without a model calls for training.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fewshot_detection_ros.core.boxes import iou
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import MAX_OBJECTS, clean_label, counted, named
from fewshot_detection_ros.core.settings import HeadSettings
from fewshot_detection_ros.memory.history import History
from fewshot_detection_ros.memory.lessons import StoredBox, StoredFrame, StoredLesson

REPEATED = "already taught"


class Edited(NamedTuple):
    history: History
    message: str


Edit = Callable[[History], Edited]


@dataclass(frozen=True)
class Outcome:
    """What a caller hears of a change, once it is stored."""

    message: str
    model_version: int
    frames_used: int = 0


def learn(history: History, lesson: StoredLesson) -> Edited:
    """Adds a lesson or a correction. What has since been contradicted may be said again."""
    if lesson.correction:
        if not history.objects:
            raise FewshotError("nothing is taught yet, so there is nothing to correct")
        for label in lesson.labels:
            history.known(label)
    elif not lesson.labels:
        raise FewshotError("the lesson has no boxes")
    if not all(frame.shown for frame in lesson.frames):
        lesson = replace(lesson, absent=tuple(sorted({*history.objects, *lesson.labels})))

    last_word = {f.picture: each.correction for each in history.lessons for f in each.frames}
    said = {
        _statement(each, frame)
        for each in history.lessons
        for frame in each.frames
        if each.correction == last_word[frame.picture]
    }
    new = _without_repeats(replace(lesson, id=history.last_lesson + 1), said)
    after = _within_limit(history.then(_title(lesson), [*history.lessons, new]))
    if not new.frames:
        message = f"Nothing new: {_title(lesson)} repeats frames that are already stored."
        return Edited(replace(after, model=history.model), message)
    if not lesson.correction:
        return Edited(after, f"Learnt {named(lesson.labels)}.")
    if lesson.labels:
        return Edited(after, f"Noted: that is not {named(lesson.labels)}.")
    return Edited(after, "Noted: none of these are taught objects.")


def merge(history: History, lessons: Sequence[StoredLesson]) -> Edited:
    """Adds another memory's lessons. Objects with the same label are the same object."""
    said = {_statement(each, frame) for each in history.lessons for frame in each.frames}
    added: list[StoredLesson] = []
    for lesson in lessons:
        new = _without_repeats(replace(lesson, id=history.last_lesson + 1 + len(added)), said)
        if new.frames:
            added.append(new)
    after = _within_limit(history.then("the merge", [*history.lessons, *added]))
    frames = sum(len(each.frames) for each in added)
    message = f"Added {counted(frames, 'frame')} in {counted(len(added), 'lesson')}."
    if repeated := sum(len(each.frames) for each in lessons) - frames:
        message += f" Left out {repeated} {REPEATED}."
    if new_objects := [label for label in after.objects if label not in history.objects]:
        message += f" New: {named(new_objects)}."
    if grown := [label for label, count in history.objects.items() if after.objects[label] > count]:
        message += f" More views of {named(grown)}."
    return Edited(after if added else replace(after, model=history.model), message)


def forget(history: History, label: str) -> Edited:
    """Erases the label's boxes, the frames that showed nothing else, and all that was undoable."""
    label = history.known(label)

    def without(lesson: StoredLesson) -> StoredLesson:
        frames = (
            replace(frame, boxes=tuple(box for box in frame.boxes if box.label != label))
            for frame in lesson.frames
            if {box.label for box in frame.shown} != {label}
        )
        absent = tuple(each for each in lesson.absent if each != label)
        return replace(lesson, frames=tuple(frames), absent=absent)

    after = history.then("forgetting an object", map(without, history.lessons))
    return Edited(after.without_past(), f"Forgot {named([label])}.")


def rename(history: History, old: str, new: str) -> Edited:
    """The model stays as it is, under the new name."""
    old = history.known(old)
    new = clean_label(new)
    if new in history.objects:
        raise FewshotError(
            f"there is already an object called {named([new])}; to make the two one, merge them"
        )
    what = f"{named([old])} to {named([new])}"
    after = history.then(f"renaming {what}", (_relabelled(e, old, new) for e in history.lessons))
    # A correction on the new name may have outlived its object, and would now count.
    if history.model and not any(new in (*e.labels, *e.absent) for e in history.lessons):
        labels = tuple(new if label == old else label for label in history.model.labels)
        after = replace(after, model=replace(history.model, labels=labels))
    return Edited(after, f"Renamed {what}.")


def join(history: History, old: str, new: str) -> Edited:
    """Two names for one object become one."""
    old = history.known(old)
    new = history.known(new)
    if old == new:
        raise FewshotError(f"{named([old])} cannot be merged with itself")

    def joined(lesson: StoredLesson) -> StoredLesson:
        if not {old, new} <= set(lesson.absent):  # it may show the object, under its other name
            lesson = replace(lesson, absent=tuple(a for a in lesson.absent if a not in (old, new)))
        return _relabelled(lesson, old, new)

    what = f"{named([old])} into {named([new])}"
    return Edited(history.then(f"merging {what}", map(joined, history.lessons)), f"Merged {what}.")


def remove(history: History, lesson_id: int, number: int | None, erase: bool = False) -> Edited:
    """Takes out a lesson, or one frame of it. `erase` leaves nothing to undo."""
    lesson = history.lesson(lesson_id)
    what = f"{lesson.kind} {lesson.id}"
    left = tuple[StoredFrame, ...]()
    if number is not None:
        gone = lesson.frame(number)
        what = f"frame {number} of {what}"
        left = tuple(f for f in lesson.frames if f is not gone)
    after = _replacing(history, replace(lesson, frames=left), f"removing {what}")
    message = f"{'Erased' if erase else 'Removed'} {what}."
    if lost := [label for label in history.objects if label not in after.objects]:
        message += f" Nothing is left of {named(lost)}."
    return Edited(after.without_past() if erase else after, message)


def rebox(
    history: History,
    lesson_id: int,
    number: int,
    xyxy: tuple[float, ...],
    label: str | None,
    which: int | None = None,
) -> Edited:
    """Puts a box in the place of that one of the frame's, or else of the one it overlaps most."""
    lesson = history.lesson(lesson_id)
    frame = lesson.frame(number)
    what = f"frame {number} of {lesson.kind} {lesson.id}"
    if len(frame.shown) <= (which or 0):
        raise FewshotError(f"{what} has no {'such ' if which else ''}box to change")
    overlaps = iou(np.array([xyxy]), frame.objects.boxes_xyxy)[0]
    if which is None and len(overlaps) > 1 and not overlaps.any():
        raise FewshotError(f"{what} has {len(overlaps)} boxes, and the new one overlaps none")
    old = frame.shown[overlaps.argmax() if which is None else which]
    check = history.known if lesson.correction else clean_label
    new = StoredBox(old.label if label is None else check(label), xyxy)
    mended = replace(frame, boxes=tuple(new if box is old else box for box in frame.boxes))
    frames = tuple(mended if each is frame else each for each in lesson.frames)
    after = _replacing(history, replace(lesson, frames=frames), f"changing a box in {what}")
    return Edited(_within_limit(after), f"Changed the box of {named([new.label])} in {what}.")


def retrain(history: History, head: str = "auto") -> Edited:
    if not history.objects:
        raise FewshotError("nothing is taught yet")
    after = history.then("the retraining", history.lessons)
    head = history.recipe.overridden(head, HeadSettings()).head
    return Edited(after, f"Trained {head} on {named(history.objects)}.")


def restore(history: History, backup: History) -> Edited:
    """The backup's present state becomes the next one here, so this too can be undone."""
    after = history.then("restoring a backup", backup.lessons).with_recipe(backup.recipe)
    after = replace(
        after,
        version=max(history.version, backup.version) + 1,
        last_lesson=max(history.last_lesson, backup.last_lesson),
        model=backup.model,
    )
    return Edited(after, f"Restored {summary(backup)}.")


def undo(history: History) -> Edited:
    change = history.states[history.position].change
    if history.position == 0:
        raise FewshotError(
            f"{change} cannot be undone; `remove` takes out any lesson"
            if change
            else "there is nothing to undo"
        )
    return Edited(history.stepped(-1), f"Undid {change}.")


def redo(history: History) -> Edited:
    if history.position == len(history.states) - 1:
        raise FewshotError("there is nothing to redo: nothing was undone since the last change")
    return Edited(history.stepped(1), f"Redid {history.states[history.position + 1].change}.")


def summary(history: History) -> str:
    return f"{counted(len(history.objects), 'object')} in {counted(len(history.lessons), 'lesson')}"


def first_history(lessons: Iterable[StoredLesson], undoable: Iterable[StoredLesson]) -> History:
    """For a memory that kept no history: its `undoable` lessons came last, one change each."""
    history = History()
    if final := list(lessons):
        history = history.then("forgetting an object", final).without_past()
    for lesson in undoable:
        history = history.then(_title(lesson), [*history.lessons, lesson])
    return history


def _title(lesson: StoredLesson) -> str:
    return f"the {lesson.kind} on {named(lesson.labels)}" if lesson.labels else f"the {lesson.kind}"


def _statement(lesson: StoredLesson, frame: StoredFrame) -> tuple[object, ...]:
    """What the teacher says by a frame. "None of mine" says more once there are more objects."""
    absent = lesson.absent if lesson.correction and not frame.boxes else ()
    boxes = {(box.label, box.ignored, *(round(v, 2) for v in box.xyxy)) for box in frame.boxes}
    return frame.picture, lesson.correction, frozenset(boxes), frozenset(absent)


def _without_repeats(lesson: StoredLesson, said: set[tuple[object, ...]]) -> StoredLesson:
    """Its frames that say something new, which is then added to `said`."""
    frames: list[StoredFrame] = []
    for frame in lesson.frames:
        if (statement := _statement(lesson, frame)) not in said:
            said.add(statement)
            frames.append(replace(frame, number=len(frames)))
    not_stored = dict(lesson.not_stored)
    if repeated := len(lesson.frames) - len(frames):
        not_stored[REPEATED] = not_stored.get(REPEATED, 0) + repeated
    return replace(lesson, frames=tuple(frames), not_stored=not_stored)


def _within_limit(history: History) -> History:
    if len(history.objects) > MAX_OBJECTS:
        raise FewshotError(f"a memory holds at most {MAX_OBJECTS} objects")
    return history


def _relabelled(lesson: StoredLesson, old: str, new: str) -> StoredLesson:
    def box(each: StoredBox) -> StoredBox:
        return replace(each, label=new) if each.label == old else each

    frames = tuple(replace(frame, boxes=tuple(map(box, frame.boxes))) for frame in lesson.frames)
    absent = sorted({new if label == old else label for label in lesson.absent})
    return replace(lesson, frames=frames, absent=tuple(absent))


def _replacing(history: History, lesson: StoredLesson, change: str) -> History:
    return history.then(change, (lesson if e.id == lesson.id else e for e in history.lessons))
