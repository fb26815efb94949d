"""`History`: the states that a memory has been in. To undo or redo is to step between them."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from fewshot_detection_ros.core.errors import FewshotError, LessonError
from fewshot_detection_ros.core.limits import counted, named, normal_label
from fewshot_detection_ros.core.settings import HeadSettings
from fewshot_detection_ros.memory.lessons import StoredLesson, digest_of, objects_in

UNDOABLE = 50  # changes; what an older one took out is erased
CORRECTED = "corrected since"  # why a view is not used

Place = tuple[int, int, int]  # a lesson's id, a frame's number, and which of its shown boxes


@dataclass(frozen=True)
class Recipe:
    """How a model is trained. Later lessons train the same way unless they are told otherwise."""

    head: str = "falkon"
    settings: HeadSettings = field(default_factory=HeadSettings)

    @classmethod
    def from_json(cls, head: str, settings: dict[str, Any]) -> "Recipe":
        if head not in ("falkon", "reweighting"):
            raise ValueError(f"there is no head called {head!r}")
        return cls(head, HeadSettings.take_from(dict(settings)))

    def overridden(self, head: str, settings: HeadSettings) -> "Recipe":
        """With the head unless it is "auto", and with only those settings that were given."""
        return Recipe(
            self.head if head == "auto" else head, replace(self.settings, **settings.given)
        )


@dataclass(frozen=True)
class State:
    change: str = ""  # what led to it, such as 'the lesson on "mug"'
    lessons: tuple[StoredLesson, ...] = ()  # oldest first
    recipe: Recipe = field(default_factory=Recipe)
    version: int = 0  # the one that the change gave, by which an undo names it


@dataclass(frozen=True)
class Usage:
    """What training made of each box. A frame without one counts as its box 0."""

    regions: dict[Place, tuple[int, ...]] = field(default_factory=dict)  # learnt, as corners
    unused: dict[Place, str] = field(default_factory=dict)  # and why

    def as_json(self) -> dict[str, Any]:
        return {name: list(by_place.items()) for name, by_place in vars(self).items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Usage":
        return cls(
            {tuple(place): tuple(map(int, xyxy)) for place, xyxy in stored["regions"]},
            {tuple(place): str(reason) for place, reason in stored["unused"]},
        )


@dataclass(frozen=True)
class StoredModel:
    """What is known of the present state's model without loading it."""

    digest: str
    labels: tuple[str, ...]  # of its classes, in order; to rename an object is to change one
    usage: Usage
    confused: tuple[tuple[int, int], ...] = ()  # pairs of classes that are taken for each other

    def as_json(self) -> dict[str, Any]:
        stored = {"digest": self.digest, "labels": self.labels, "usage": self.usage.as_json()}
        return {**stored, "confused": self.confused} if self.confused else stored

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "StoredModel":
        labels = tuple(map(str, stored["labels"]))
        classes = range(len(labels))
        confused = tuple((classes[a], classes[b]) for a, b in stored.get("confused", ()))
        return cls(str(stored["digest"]), labels, Usage.from_json(stored["usage"]), confused)

    def confused_with(self, label: str) -> list[str]:
        pairs = [{self.labels[first], self.labels[second]} for first, second in self.confused]
        return sorted({other for pair in pairs if label in pair for other in pair} - {label})


@dataclass(frozen=True)
class History:
    states: tuple[State, ...] = (State(),)
    position: int = 0  # the present state; those after it have been undone
    version: int = 0  # rises with every change, an undo too
    last_lesson: int = 0  # an id is never given twice
    model: StoredModel | None = None

    @property
    def lessons(self) -> tuple[StoredLesson, ...]:
        return self.states[self.position].lessons

    @property
    def recipe(self) -> Recipe:
        return self.states[self.position].recipe

    @cached_property
    def objects(self) -> dict[str, int]:
        return objects_in(self.lessons)

    @cached_property
    def stamp(self) -> str:
        """It differs between any two histories, where versions may coincide."""
        return digest_of(self.to_bytes())

    @property
    def summary(self) -> str:
        return f"{counted(len(self.objects), 'object')} in {counted(len(self.lessons), 'lesson')}"

    @property
    def undoable(self) -> tuple[State, ...]:
        """The changes that can be undone, the next first."""
        return self.states[self.position : 0 : -1]

    @property
    def redoable(self) -> tuple[State, ...]:
        return self.states[self.position + 1 :]

    def known(self, text: str) -> str:
        """The label of an object that has been taught."""
        label = normal_label(text)
        if label not in self.objects:
            others = f"the memory has {named(self.objects)}" if self.objects else "nor has any"
            raise LessonError(f"no object called {named([label])} has been taught; {others}")
        return label

    def lesson(self, lesson_id: int) -> StoredLesson:
        for lesson in self.lessons:
            if lesson.id == lesson_id:
                return lesson
        raise FewshotError(f"there is no lesson {lesson_id}; `lessons` lists them")

    def last_seen(self, lesson_id: int, number: int | None) -> StoredLesson:
        """The same, or else as it last was with that frame, in a state that an undo could reach."""
        for state in (*self.states[self.position :: -1], *self.redoable):
            for lesson in state.lessons:
                if lesson.id == lesson_id and number in (None, *(f.number for f in lesson.frames)):
                    return lesson
        return self.lesson(lesson_id)

    def every_lesson(self) -> dict[str, StoredLesson]:
        """By digest, with those that only an undo or a redo could bring back."""
        return {lesson.digest: lesson for state in self.states for lesson in state.lessons}

    def every_picture(self) -> set[str]:
        return {frame.picture for each in self.every_lesson().values() for frame in each.frames}

    def then(self, change: str, lessons: Iterable[StoredLesson]) -> "History":
        """After one more change, which ends the chance to redo."""
        kept = tuple(each for each in lessons if each.frames)
        state = State(change, kept, self.recipe, self.version + 1)
        states = (*self.states[: self.position + 1], state)[-UNDOABLE - 1 :]
        last_lesson = max([self.last_lesson, *(each.id for each in state.lessons)])
        return History(states, len(states) - 1, self.version + 1, last_lesson)

    def stepped(self, steps: int) -> "History":
        return replace(self, position=self.position + steps, version=self.version + 1, model=None)

    def with_present(self, **fields: Any) -> "History":
        """With those fields of the present state replaced."""
        states = list(self.states)
        states[self.position] = replace(states[self.position], **fields)
        return replace(self, states=tuple(states))

    def to_bytes(self) -> bytes:
        """JSON, in which each lesson stands as its digest."""
        states = [
            {
                "change": state.change,
                "lessons": [lesson.digest for lesson in state.lessons],
                "recipe": asdict(state.recipe),
                "version": state.version,
            }
            for state in self.states
        ]
        model = self.model and self.model.as_json()
        numbers = {name: vars(self)[name] for name in ("position", "version", "last_lesson")}
        return json.dumps({"states": states, "model": model, **numbers}).encode()

    @classmethod
    def from_bytes(cls, data: bytes, lesson_of: Callable[[str], StoredLesson]) -> "History":
        stored = json.loads(data)
        version = int(stored["version"])
        first_version = max(version + 1 - len(stored["states"]), 0)  # for states that have none
        states = tuple(
            State(
                str(state["change"]),
                tuple(map(lesson_of, state["lessons"])),
                Recipe.from_json(**state["recipe"]),
                int(state.get("version", first_version + index)),
            )
            for index, state in enumerate(stored["states"])
        )
        position = range(len(states)).index(stored["position"])
        model = stored["model"] and StoredModel.from_json(stored["model"])
        return cls(states, position, version, int(stored["last_lesson"]), model)
