"""Erasing: taking something out of every state of a history, so that no undo brings it back.

The changes to everything else can still be undone.
"""

from dataclasses import replace

from fewshot_detection_ros.core.limits import named
from fewshot_detection_ros.memory.history import History, State
from fewshot_detection_ros.memory.lessons import StoredLesson, label_changes, labels_by_box


def erase_object(history: History, label: str) -> History:
    """Follows the object back through its renames, merges and relabelled boxes."""
    labels = {label}  # what the object is called in the state at hand
    boxes = set()
    later = history.lessons
    states = []
    for state in history.states[history.position :: -1]:
        changes = label_changes(state.lessons, later)
        renamed_to_it = {old for old, new in changes.items() if new <= labels}
        another_object = {old for old, new in changes.items() if new.isdisjoint(labels)}
        labels = (labels - another_object) | renamed_to_it
        names = labels_by_box(state.lessons)
        boxes |= {key for key, name in names.items() if name in labels}
        change = state.change
        for name in labels.intersection(names.values()):
            change = change.replace(named([name]), "an erased object")
        remaining = tuple(each.without(boxes).without_labels(labels) for each in state.lessons)
        states.append(replace(state, change=change, lessons=remaining))
        later = state.lessons
    return _with_states(history, states[::-1])


def erase_frames(history: History, lesson: StoredLesson, number: int | None) -> History:
    """One frame of a lesson, or all. Its pictures stay only where a present lesson uses them."""

    def is_named(owner: StoredLesson, frame: int) -> bool:
        return (owner.id, owner.time) == (lesson.id, lesson.time) and number in (None, frame)

    def without(owner: StoredLesson) -> StoredLesson:
        unnamed = (frame for frame in owner.frames if not is_named(owner, frame.number))
        return replace(owner, frames=tuple(f for f in unnamed if f.picture not in erased))

    stored = history.every_lesson().values()
    erased = {f.picture for e in stored for f in e.frames if is_named(e, f.number)}
    erased -= {f.picture for e in history.lessons for f in e.frames if not is_named(e, f.number)}
    past = history.states[: history.position + 1]
    return _with_states(history, [replace(s, lessons=tuple(map(without, s.lessons))) for s in past])


def _with_states(history: History, states: list[State]) -> History:
    """Leaves out the empty lessons, and the changes that no longer change anything."""
    kept: list[State] = []
    for state in states:
        lessons = tuple(each for each in state.lessons if each.frames)
        if not kept:
            kept.append(replace(state, change="erasing", lessons=lessons))
        elif (lessons, state.recipe) != (kept[-1].lessons, kept[-1].recipe):
            kept.append(replace(state, lessons=lessons))
    return History(tuple(kept), len(kept) - 1, history.version + 1, history.last_lesson)
