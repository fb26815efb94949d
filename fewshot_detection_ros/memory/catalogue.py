"""What became of each lesson's frames, for a teacher to read."""

from collections import defaultdict
from typing import TypedDict

from fewshot_detection_ros.memory.history import History, Usage
from fewshot_detection_ros.memory.lessons import StoredFrame, StoredLesson


class LessonEntry(TypedDict):
    id: int
    kind: str
    labels: list[str]
    frames: int  # stored
    used: int
    time: str | None
    dropped: dict[str, list[int]]  # the numbers of stored frames that are not used, by reason
    not_stored: dict[str, int]  # how many more were seen, by reason


class BoxEntry(TypedDict):
    label: str
    xyxy: list[float]


class FrameEntry(TypedDict):
    lesson: int
    number: int
    picture: str
    boxes: list[BoxEntry]
    dropped: str  # why it is not used; empty if it is


class ObjectEntry(TypedDict):
    label: str
    frames: int
    cover: FrameEntry
    confused_with: list[str]


class ChangeEntry(TypedDict):
    model_version: int
    description: str


class Overview(TypedDict):
    objects: list[ObjectEntry]
    undo: str  # the change that it would take back, if any
    redo: str


def overview(history: History, usage: Usage) -> Overview:
    views = defaultdict(list)
    for lesson in history.lessons:
        for frame in () if lesson.correction else lesson.frames:
            for label in {box.label for box in frame.shown}:
                views[label].append((lesson, frame))

    def summary(label: str) -> ObjectEntry:
        used = [view for view in views[label] if not why_dropped(*view, usage, label)]
        good = used or views[label]
        return ObjectEntry(
            label=label,
            frames=len(views[label]),
            cover=frame_entry(*good[len(good) // 2], usage, label),
            confused_with=history.model.confused_with(label) if history.model else [],
        )

    return Overview(
        objects=list(map(summary, sorted(views))),
        undo=history.undoable[0].change if history.undoable else "",
        redo=history.redoable[0].change if history.redoable else "",
    )


def frame_entry(
    lesson: StoredLesson, frame: StoredFrame, usage: Usage, label: str | None = None
) -> FrameEntry:
    """With a `label`, only that object's boxes."""
    boxes = [box for box in frame.shown if label in (None, box.label)]
    return FrameEntry(
        lesson=lesson.id,
        number=frame.number,
        picture=frame.picture,
        boxes=[BoxEntry(label=box.label, xyxy=list(box.xyxy)) for box in boxes],
        dropped=why_dropped(lesson, frame, usage, label),
    )


def entry(lesson: StoredLesson, usage: Usage) -> LessonEntry:
    dropped = defaultdict(list)
    for frame in lesson.frames:
        if reason := why_dropped(lesson, frame, usage):
            dropped[reason].append(frame.number)
    return LessonEntry(
        id=lesson.id,
        kind=lesson.kind,
        labels=lesson.labels,
        frames=len(lesson.frames),
        used=len(lesson.frames) - sum(map(len, dropped.values())),
        time=lesson.time,
        dropped=dict(dropped),
        not_stored=dict(lesson.not_stored),
    )


def why_dropped(
    lesson: StoredLesson, frame: StoredFrame, usage: Usage, label: str | None = None
) -> str:
    """Empty if any of the frame's boxes, or any of the label's, is used."""
    boxes = [row for row, box in enumerate(frame.shown) if label in (None, box.label)] or [0]
    reasons = [usage.unused.get((lesson.id, frame.number, row), "") for row in boxes]
    return reasons[0] if all(reasons) else ""


def lost_frames(lesson: LessonEntry) -> dict[str, int]:
    """All that were seen and are not used, counted by reason."""
    return lesson["not_stored"] | {why: len(frames) for why, frames in lesson["dropped"].items()}


def in_words(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {reason}" for reason, count in counts.items())
