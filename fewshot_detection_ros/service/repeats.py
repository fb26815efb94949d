"""Which frames say what a memory has been told already, and so need not be stored again.

A teacher's last word holds. So what has been contradicted since is no repeat when it is said again.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from fewshot_detection_ros.memory.history import CORRECTED, Usage
from fewshot_detection_ros.memory.lessons import StoredFrame, StoredLesson

REPEATED = "already taught"

Statement = tuple[object, ...]


def without_repeats(
    new: StoredLesson, stored: Iterable[StoredLesson], usage: Usage
) -> StoredLesson:
    """A new lesson or correction, with only the frames that tell the memory something."""
    corrected = {place[:2] for place, reason in usage.unused.items() if reason == CORRECTED}
    taught_since: set[str] = set()
    standing = set()
    for lesson in reversed(list(stored)):
        for frame in lesson.frames:
            may_be_overruled = lesson.correction and taught_since & _labels(lesson, frame)
            if not may_be_overruled and (lesson.id, frame.number) not in corrected:
                standing.add(_statement(lesson, frame))
        if not lesson.correction:
            taught_since.update(lesson.labels)
    frames = []
    for frame in new.frames:
        if (statement := _statement(new, frame)) not in standing:
            standing.add(statement)
            frames.append(frame)
    return _with_only(new, frames)


def missing_from(
    ours: Iterable[StoredLesson], theirs: Iterable[StoredLesson]
) -> Iterator[StoredLesson]:
    """Another memory's lessons, with only the frames that ours lack.

    What they said twice is kept twice. Once one of their lessons is added, all that they said
    against it afterwards is added too, so that the order of their words is kept.
    """
    unmatched = Counter(_statement(lesson, frame) for lesson in ours for frame in lesson.frames)
    added: dict[bool, set[str]] = {False: set(), True: set()}  # labels, by whether corrected
    for lesson in theirs:
        frames = []
        for frame in lesson.frames:
            statement = _statement(lesson, frame)
            unmatched[statement] -= 1
            if unmatched[statement] < 0 or added[not lesson.correction] & _labels(lesson, frame):
                added[lesson.correction] |= _labels(lesson, frame)
                frames.append(frame)
        yield _with_only(lesson, frames)


def _statement(lesson: StoredLesson, frame: StoredFrame) -> Statement:
    """What the teacher says by a frame. "None of mine" says more once there are more objects."""
    boxes = {(box.label, box.ignored, *(round(v, 2) for v in box.xyxy)) for box in frame.boxes}
    return frame.picture, lesson.correction, frozenset(boxes), _labels(lesson, frame)


def _labels(lesson: StoredLesson, frame: StoredFrame) -> frozenset[str]:
    """The objects that a frame says something about."""
    if lesson.correction and not frame.boxes:
        return frozenset(lesson.absent)
    return frozenset(box.label for box in frame.shown)


def _with_only(lesson: StoredLesson, frames: list[StoredFrame]) -> StoredLesson:
    not_stored = Counter(lesson.not_stored) + Counter({REPEATED: len(lesson.frames) - len(frames)})
    numbered = (replace(frame, number=number) for number, frame in enumerate(frames))
    return replace(lesson, frames=tuple(numbered), not_stored=dict(not_stored))
