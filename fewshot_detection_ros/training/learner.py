"""`Learner`: makes changes to a memory, each stored whole with its new model or not at all."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from types import MappingProxyType

from safetensors import SafetensorError

from fewshot_detection_ros.core.errors import (
    FewshotError,
    OutOfMemoryError,
    first_line,
    is_out_of_memory,
)
from fewshot_detection_ros.core.limits import named
from fewshot_detection_ros.core.settings import HeadSettings
from fewshot_detection_ros.memory import catalogue, edits
from fewshot_detection_ros.memory.cache import Cache
from fewshot_detection_ros.memory.contents import Contents, DamagedError
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.edits import Edit, Outcome
from fewshot_detection_ros.memory.history import History, StoredModel, Usage
from fewshot_detection_ros.memory.lessons import StoredLesson, digest_of
from fewshot_detection_ros.memory.model import MAGIC, Model
from fewshot_detection_ros.memory.spool import Spool, View
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.training.feature_cache import FeatureCache
from fewshot_detection_ros.training.train import train
from fewshot_detection_ros.training.training_set import TrainingSet
from fewshot_detection_ros.training.views import extract

log = logging.getLogger(__name__)

NONE_DROPPED: Mapping[str, int] = MappingProxyType({})
ATTEMPTS = 3  # at training with the memory unlocked, while others keep changing it


@dataclass(frozen=True)
class _Draft:
    """A change that is ready to be stored, on top of the history `before`."""

    before: History
    history: History
    message: str
    model: bytes | None = None


class Learner:
    """Safe to share between threads, and to run beside other learners of the same memory.

    A `head` other than "auto", and the `settings` that are given, override the memory's own.
    """

    def __init__(
        self,
        memory: Memory,
        networks: Networks,
        head: str = "auto",
        settings: HeadSettings | None = None,
    ) -> None:
        self.memory = memory
        self.networks = networks
        given = settings.given if settings else {}
        for name in given.keys() & {"base_weights", "calibration"}:  # for use from any folder
            given[name] = given[name] and str(Path(given[name]).expanduser().resolve())
        self._head = head
        self._settings = HeadSettings(**given)

    def extract(self, frame: Frame) -> View:
        """The slow part of teaching, best done as each frame arrives. It changes nothing."""
        return next(self.extract_all([frame]))

    def extract_all(self, frames: Iterable[Frame]) -> Iterator[View]:
        """The same, in batches where the device gains by them."""
        with self._explained():
            yield from extract(frames, self.networks)

    def teach(self, views: Iterable[View], dropped: Mapping[str, int] = NONE_DROPPED) -> Outcome:
        """`dropped` counts, by their reasons, the lesson's frames that never became views."""
        return self._learn(views, dropped, correction=False)

    def correct(self, views: Iterable[View], dropped: Mapping[str, int] = NONE_DROPPED) -> Outcome:
        """Each box is not what its label says. A frame without boxes shows no taught object."""
        return self._learn(views, dropped, correction=True)

    def merge(self, lessons: Iterable[tuple[StoredLesson, Iterable[View]]]) -> Outcome:
        """Adds lessons from another memory, each with the views that are to be its frames."""
        with Spool() as spool:
            whole = [replace(lesson, frames=spool.gather(views)) for lesson, views in lessons]
            draft = self._change(lambda history: edits.merge(history, whole), spool)
        used = sum(entry["used"] for entry in _added(draft))
        return Outcome(draft.message, draft.history.version, used)

    def apply(self, edit: Edit) -> Outcome:
        """One of `edits` that brings no new pictures."""
        with Spool() as spool:
            draft = self._change(edit, spool)
        return Outcome(draft.message, draft.history.version)

    def retrain(self) -> Outcome:
        return self.apply(lambda history: edits.retrain(history, self._head))

    def model(self) -> Model:
        """The memory's own if that suits this learner, or else one trained and not stored."""
        with self._explained(), self.memory.reading() as contents:
            history = contents.history
            recipe = history.recipe.overridden(self._head, self._settings)
            if not history.objects:
                return Model((), history.version, recipe, self.networks.identity, {})
            stored = _stored_model(contents)
            if stored and (stored.recipe, stored.networks) == (recipe, self.networks.identity):
                return stored

            cache = Cache(self.memory.folder)
            name = cache.name("model", MAGIC, history.stamp, recipe, self.networks.identity)
            if (data := cache.get(name)) is None:
                log.info(
                    "Training from the stored frames, for another head, networks or release. "
                    "The memory keeps its own model until `retrain` or the next lesson"
                )
                with Spool() as spool:
                    training_set = self._training_set(history, contents, spool, cache)
                    data = train(training_set, recipe, history.version).model.to_bytes()
                cache.put(name, data)
            return Model.from_bytes(data)

    def usage(self, contents: Contents) -> Usage:
        """What training makes of each box, for a memory that has no model to tell."""
        with self._explained(), Spool() as spool:
            cache = Cache(self.memory.folder)
            return self._training_set(contents.history, contents, spool, cache).usage

    def _learn(
        self, views: Iterable[View], dropped: Mapping[str, int], correction: bool
    ) -> Outcome:
        with Spool() as spool:
            lesson = StoredLesson(
                frames=spool.gather(views),
                correction=correction,
                time=datetime.now().astimezone().isoformat(timespec="seconds"),
                not_stored={reason: count for reason, count in dropped.items() if count},
            )
            draft = self._change(lambda history: edits.learn(history, lesson), spool)
        return _learnt(draft)

    def _change(self, edit: Edit, spool: Spool) -> _Draft:
        """The networks and the training run with the memory unlocked, so no other writer waits.

        If another change lands meanwhile, the work is done again on top of it. After the last
        attempt that is under the lock, by when nearly all the features are in the cache.
        """
        with self._explained():
            for attempts_left in reversed(range(ATTEMPTS)):
                cache = Cache(self.memory.folder)
                with self.memory.reading() as contents:
                    draft = self._draft(edit, contents, spool, cache)
                with self.memory.changing() as contents:
                    if contents.stamp() != draft.before.stamp:
                        if attempts_left:
                            continue
                        draft = self._draft(edit, contents, spool, cache)
                    for picture in spool.pictures():
                        contents.add_picture(picture)
                    contents.store(draft.history, draft.model)
                break
        if draft.model:
            cache.prune(draft.history.every_picture())
        return draft

    def _draft(self, edit: Edit, contents: Contents, spool: Spool, cache: Cache) -> _Draft:
        history, message = edit(contents.history)
        recipe = history.recipe.overridden(self._head, self._settings)
        if history.model and recipe == history.recipe:
            return _Draft(contents.history, history, message)
        training_set = self._training_set(history, contents, spool, cache)
        model, confused = train(training_set, recipe, history.version)
        data = model.to_bytes()
        stored = StoredModel(digest_of(data), model.labels, training_set.usage, tuple(confused))
        history = replace(history.with_recipe(recipe), model=stored)
        return _Draft(contents.history, history, message, data)

    def _training_set(
        self, history: History, contents: Contents, spool: Spool, cache: Cache
    ) -> TrainingSet:
        return TrainingSet(history.lessons, FeatureCache(contents, spool, cache, self.networks))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        device = self.networks.device
        try:
            yield
        except (MemoryError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise OutOfMemoryError(f"out of memory on {device}; nothing was changed") from error
            cause = first_line(error)
            raise FewshotError(
                f"learning failed on {device}, and nothing was changed: {cause}"
            ) from error
        except SafetensorError as error:
            raise FewshotError(f"{self.memory.folder / 'cache'} is damaged; delete it") from error


def _stored_model(contents: Contents) -> Model | None:
    """If this release can use it. Its labels and its version may have moved on since training."""
    history = contents.history
    try:
        data = contents.model()
    except DamagedError as error:
        log.warning("%s; `retrain` mends it", error)
        return None
    if not history.model or not data or not data.startswith(MAGIC):
        return None
    return replace(Model.from_bytes(data), labels=history.model.labels, version=history.version)


def _added(draft: _Draft) -> list[catalogue.LessonEntry]:
    usage = draft.history.model.usage if draft.history.model else Usage()
    new = [each for each in draft.history.lessons if each.id > draft.before.last_lesson]
    return [catalogue.entry(lesson, usage) for lesson in new]


def _detected(history: History) -> set[str]:
    return set(history.model.labels if history.model else history.objects)


def _learnt(draft: _Draft) -> Outcome:
    """What became of each of the lesson's frames, and a warning about objects that look alike."""
    if not (added := _added(draft)):
        return Outcome(draft.message, draft.history.version)
    (lesson,) = added
    lost = catalogue.lost_frames(lesson)
    sentences = [draft.message]
    if lesson["kind"] == "lesson":
        seen = lesson["used"] + sum(lost.values())
        sentences = [f"Learnt {named(lesson['labels'])} from {lesson['used']} of {seen} frames."]
    if lost:
        sentences.append(f"Dropped {sum(lost.values())}: {catalogue.in_words(lost)}.")
    if lesson["kind"] == "lesson" and (model := draft.history.model):
        pairs = {tuple(sorted((a, b))) for a in lesson["labels"] for b in model.confused_with(a)}
        sentences += [f'"{a}" and "{b}" are easily confused.' for a, b in sorted(pairs)]
    if unlearnt := sorted(_detected(draft.before) - _detected(draft.history)):
        sentences.append(f"That takes back every view of {named(unlearnt)}; undo it if need be.")
    return Outcome(" ".join(sentences), draft.history.version, lesson["used"])
