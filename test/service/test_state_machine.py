"""After any sequence of changes, a memory does what its teacher would expect.

The expectations know nothing of how lessons are stored. They are the teacher's last word on each
view, that an undo brings back the very same detections, and that a copy detects the same.
"""

from functools import cache
from itertools import count
from typing import NamedTuple

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from painted import cell, picture

from fewshot_detection_ros import FewshotError, ObjectDetector
from fewshot_detection_ros.memory.database import Memory

PAINTS = ("mug", "ball", "book")
LABELS = st.sampled_from(["a", "b", "茶碗"])
VIEWS = st.lists(st.sampled_from(PAINTS), min_size=1, max_size=2)
PICKS = st.integers(0, 20)

is_taught = precondition(lambda self: self.detector.objects())


@cache
def shown(paint):
    return picture(0, **{paint: 7})


def answers(detector):
    """For each view and label, the best box on the view: its score, and if it was corrected."""
    if not detector.objects():
        return {}
    return {
        (paint, each["label"]): (each["score"], each["corrected"])
        for paint in PAINTS
        for each in reversed(detector.explain(shown(paint)))
        if each["box"] == pytest.approx(cell(7), abs=8)
    }


class Moment(NamedTuple):
    said: dict  # by view and label: whether the last word was "it is". Unclear ones are left out
    answers: dict
    objects: dict


class Changes(RuleBasedStateMachine):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.copies, self.version = folder, count(), 0
        self.now, self.past, self.undone, self.backups = Moment({}, {}, {}), [], [], []
        self.detector = ObjectDetector(folder / "memory")

    def change(self, outcome, said):
        assert outcome.model_version > self.version
        self.version = outcome.model_version
        self.past, self.undone = [*self.past, self.now], []
        self.now = Moment(said, answers(self.detector), self.detector.objects())

    def label(self, pick):
        return list(self.now.objects)[pick % len(self.now.objects)]

    def frames(self):
        lessons = Memory(self.folder / "memory").history().lessons
        return {(each.id, frame.number): frame for each in lessons for frame in each.frames}

    @initialize(views=VIEWS, label=LABELS)
    def first_lesson(self, views, label):
        self.teach(views, label)

    @rule(views=VIEWS, label=LABELS)
    def teach(self, views, label):
        outcome = self.detector.teach(list(map(shown, views)), label, [cell(7)] * len(views))
        self.change(outcome, self.now.said | {(view, label): True for view in views})

    @is_taught
    @rule(views=VIEWS, pick=PICKS)
    def correct(self, views, pick):
        label = self.label(pick)
        outcome = self.detector.correct(list(map(shown, views)), label, [cell(7)] * len(views))
        self.change(outcome, self.now.said | {(view, label): False for view in views})

    @rule(view=st.sampled_from(PAINTS), label=LABELS, between=st.none() | LABELS)
    def change_their_mind_twice(self, view, label, between):
        """Chance alone seldom comes back to one view so often."""
        self.teach([view], label)
        self.correct([view], list(self.now.objects).index(label))
        if between:
            self.teach([view], between)
        self.teach([view], label)

    @is_taught
    @rule(pick=PICKS, new=LABELS)
    def rename_or_join(self, pick, new):
        old, before = self.label(pick), self.now
        if new in before.objects:
            with pytest.raises(FewshotError, match="already an object"):
                self.detector.rename(old, new)
        if new == old:
            return
        said = {key: word for key, word in before.said.items() if key[1] not in (old, new)}
        for view in PAINTS:
            words = {before.said.get((view, x)) for x in (old, new) if x in before.objects}
            if True in words or words == {False}:
                said[view, new] = True in words
        self.change(self.detector.rename(old, new, merge=True), said)
        assert sum(self.now.objects.values()) == sum(before.objects.values())

    @is_taught
    @rule(pick=PICKS, whole=st.booleans())
    def remove(self, pick, whole):
        before = self.frames()
        lesson, number = list(before)[pick % len(before)]
        gone = {key for key in before if key == (lesson, number) or (whole and key[0] == lesson)}
        label = before[lesson, number].boxes[0].label
        outcome = self.detector.remove(lesson, None if whole else number)
        self.change(outcome, {key: word for key, word in self.now.said.items() if key[1] != label})
        assert self.frames() == {key: frame for key, frame in before.items() if key not in gone}

    @is_taught
    @rule(pick=PICKS)
    def erase(self, pick):
        label, before = self.label(pick), self.now
        said = {key: word for key, word in before.said.items() if key[1] != label}
        self.change(self.detector.forget(label), said)
        assert self.now.objects == {x: n for x, n in before.objects.items() if x != label}
        self.past = []  # what the others' history then is, the test of erasing says

    @precondition(lambda self: self.past)
    @rule()
    def undo(self):
        self.detector.undo()
        self.undone.append(self.now)
        self.now = self.past.pop()

    @rule()
    def redo(self):
        if not self.undone:
            with pytest.raises(FewshotError, match="nothing to redo"):
                self.detector.redo()
            return
        self.detector.redo()
        self.past.append(self.now)
        self.now = self.undone.pop()

    @is_taught
    @rule()
    def backup(self):
        self.backups.append((self.folder / f"{len(self.backups)}.backup", self.now))
        self.detector.backup(self.backups[-1][0])

    @precondition(lambda self: self.backups)
    @rule(pick=PICKS)
    def restore(self, pick):
        path, then = self.backups[pick % len(self.backups)]
        self.change(self.detector.restore(path), then.said)
        assert self.now == then

    @precondition(lambda self: self.backups)
    @rule(pick=PICKS)
    def merge(self, pick):
        """What both memories say still holds, and a second merge adds nothing."""
        path, then = self.backups[pick % len(self.backups)]
        agreed = dict(self.now.said.items() & then.said.items())
        self.change(self.detector.merge(path), agreed)
        self.change(self.detector.merge(path), agreed)
        assert self.now == self.past[-1]

    @is_taught
    @rule(way=st.sampled_from(["merge", "coco", "yolo"]))
    def a_copy_detects_the_same(self, way):
        place = self.folder / f"copy {next(self.copies)}"
        copy = ObjectDetector(place / "memory")
        if way == "merge":
            copy.merge(self.folder / "memory")
        else:
            self.detector.export(place / "export", way)
            copy.teach(place / "export")
        assert (answers(copy), copy.objects()) == (self.now.answers, self.now.objects)

    @invariant()
    def the_last_word_holds(self):
        reopened = ObjectDetector(self.folder / "memory")
        assert reopened.objects() == self.now.objects
        assert answers(reopened) == self.now.answers
        for key, is_it in self.now.said.items():
            score, corrected = self.now.answers.get(key, (0, True))
            assert not corrected if is_it else score < 0.5, key


def test_any_changes_do_what_a_teacher_expects(painted, tmp_path):
    numbers = count()
    run_state_machine_as_test(
        lambda: Changes(tmp_path / str(next(numbers))),
        settings=settings(derandomize=True, deadline=None, max_examples=25, stateful_step_count=20),
    )
