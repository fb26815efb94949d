"""Any sequence of changes leaves the memory as a few lists would be left."""

from collections import Counter
from functools import cache
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from painted import cell, picture

from fewshot_detection_ros import FewshotError, ObjectDetector
from fewshot_detection_ros.memory import jpeg
from fewshot_detection_ros.memory.database import Memory

LABELS = st.sampled_from(["mug", "ball", "茶碗"])
SEEDS = st.lists(st.integers(0, 5), min_size=1, max_size=3)
PICKS = st.integers(0, 20)


@cache
def shown(seed):
    return picture(seed, mug=7)


class Plain:
    """A lesson is (id, kind, {frame number: (picture's seed, label)}). A state lists them."""

    def __init__(self):
        self.now, self.past, self.undone, self.last_id = [], [], [], 0

    def objects(self):
        frames = (f for _, kind, frames in self.now if kind == "lesson" for f in frames.values())
        return dict(Counter(label for _, label in frames))

    def detected(self):
        """The objects with a view on which the last word was a lesson."""
        last_word = {frame: kind for _, kind, frames in self.now for frame in frames.values()}
        return {label for (_, label), kind in last_word.items() if kind == "lesson"}

    def become(self, lessons):
        self.past, self.undone = [*self.past, self.now], []
        self.now = [lesson for lesson in lessons if lesson[2]]

    def add(self, lessons, last_word):
        kinds = {seed: kind for _, kind, frames in self.now for seed, _ in frames.values()}
        said = {(kind, *frame) for _, kind, frames in self.now for frame in frames.values()}
        said = {each for each in said if not last_word or kinds[each[1]] == each[0]}
        added = []
        for kind, frames in lessons:
            new = [frame for frame in dict.fromkeys(frames) if (kind, *frame) not in said]
            said |= {(kind, *frame) for frame in new}
            self.last_id += bool(new)
            added.append((self.last_id, kind, dict(enumerate(new))))
        self.become(self.now + added)

    def change(self, frame_of):
        """`frame_of` gives each frame's replacement, or None."""
        self.become(
            (id_, kind, {n: new for n, f in frames.items() if (new := frame_of(id_, n, *f))})
            for id_, kind, frames in self.now
        )


class Changes(RuleBasedStateMachine):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.plain, self.backups, self.version = folder, Plain(), [], 0
        self.reopen()

    def attempt(self, possible, change, *arguments):
        """Whether it was done. What the plain model cannot do must be refused."""
        if not possible:
            with pytest.raises(FewshotError):
                change(*arguments)
            return False
        version = change(*arguments).model_version
        assert version > self.version
        self.version = version
        return True

    @rule()
    def reopen(self):
        self.detector = ObjectDetector(self.folder / "memory")

    @rule(seeds=SEEDS, label=LABELS)
    def teach(self, seeds, label):
        self.learn("lesson", True, self.detector.teach, seeds, label)

    @rule(seeds=SEEDS, label=LABELS)
    def correct(self, seeds, label):
        self.learn("correction", label in self.plain.objects(), self.detector.correct, seeds, label)

    def learn(self, kind, possible, method, seeds, label):
        if self.attempt(possible, method, list(map(shown, seeds)), label, [cell(7)] * len(seeds)):
            self.plain.add([(kind, [(seed, label) for seed in seeds])], last_word=True)

    @rule(old=LABELS, new=LABELS, merge=st.booleans())
    def rename(self, old, new, merge):
        objects = self.plain.objects()
        possible = old in objects and old != new and (merge or new not in objects)
        if self.attempt(possible, self.detector.rename, old, new, merge):
            self.plain.change(lambda _, __, seed, label: (seed, new if label == old else label))

    @rule(pick=PICKS, frame=st.none() | st.integers(0, 2))
    def remove(self, pick, frame):
        lesson, _, frames = (
            self.plain.now[pick % len(self.plain.now)] if self.plain.now else (1, "", {})
        )
        if self.attempt(frames and frame in (None, *frames), self.detector.remove, lesson, frame):
            self.plain.change(
                lambda id_, n, *f: None if id_ == lesson and frame in (None, n) else f
            )

    @rule(label=LABELS)
    def forget(self, label):
        if self.attempt(label in self.plain.objects(), self.detector.forget, label):
            self.plain.change(lambda _, __, *frame: None if frame[1] == label else frame)
            self.plain.past = []

    @rule()
    def undo(self):
        if self.attempt(self.plain.past, self.detector.undo):
            self.plain.undone.append(self.plain.now)
            self.plain.now = self.plain.past.pop()

    @rule()
    def redo(self):
        if self.attempt(self.plain.undone, self.detector.redo):
            self.plain.past.append(self.plain.now)
            self.plain.now = self.plain.undone.pop()

    @rule()
    def backup(self):
        if self.plain.now:
            self.backups.append((self.folder / f"{len(self.backups)}.backup", self.plain.now))
            self.detector.backup(self.backups[-1][0])

    @rule(pick=PICKS)
    def restore(self, pick):
        path, lessons = self.picked(pick)
        if self.attempt(lessons, self.detector.restore, path):
            self.plain.become(lessons)

    @rule(pick=PICKS)
    def merge(self, pick):
        path, lessons = self.picked(pick)
        if self.attempt(lessons, self.detector.merge, path):
            self.plain.add([(kind, f.values()) for _, kind, f in lessons], last_word=False)

    def picked(self, pick):
        return self.backups[pick % len(self.backups)] if self.backups else (self.folder / "no", [])

    @invariant()
    def agrees(self):
        seeds = {jpeg.encode(shown(seed)): seed for seed in range(6)}
        with Memory(self.folder / "memory").reading() as contents:
            stored = [
                (
                    e.id,
                    e.kind,
                    {f.number: (seeds[contents.jpeg(f)], f.boxes[0].label) for f in e.frames},
                )
                for e in contents.history.lessons
            ]
        assert stored == self.plain.now
        assert self.detector.objects() == self.plain.objects()
        assert [(each["id"], each["frames"]) for each in self.detector.lessons()] == [
            (id_, len(frames)) for id_, _, frames in self.plain.now
        ]
        if self.plain.objects():
            assert set(self.detector.detect(shown(0), threshold=0).labels) == self.plain.detected()


def test_the_memory_agrees_with_a_plain_model(painted, tmp_path):
    numbers = count()
    run_state_machine_as_test(
        lambda: Changes(tmp_path / str(next(numbers))),
        settings=settings(derandomize=True, deadline=None, max_examples=30, stateful_step_count=40),
    )
