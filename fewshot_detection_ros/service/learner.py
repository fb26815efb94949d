"""`Learner`: the one place that changes a memory. A change is stored whole, or not at all."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import SafetensorError

from fewshot_detection_ros.core import errors
from fewshot_detection_ros.core.errors import FewshotError, OutOfMemoryError
from fewshot_detection_ros.core.limits import MAX_OBJECTS
from fewshot_detection_ros.core.settings import HeadSettings, NetworkSettings, ReachSettings
from fewshot_detection_ros.memory.backups import draft_in
from fewshot_detection_ros.memory.cache import Cache
from fewshot_detection_ros.memory.contents import DamagedError
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.history import StoredModel
from fewshot_detection_ros.memory.lessons import digest_of, renames
from fewshot_detection_ros.memory.sightings import SightingQueue
from fewshot_detection_ros.memory.spool import Spool
from fewshot_detection_ros.perception.shared import shared_networks
from fewshot_detection_ros.service.change import Change, Edit, Edited, Intake, Outcome, Snapshot
from fewshot_detection_ros.service.sharing import Restore
from fewshot_detection_ros.teaching.feedback import Feedback, Progress

if TYPE_CHECKING:  # they bring torch
    from fewshot_detection_ros.memory.model import Model
    from fewshot_detection_ros.perception.networks import Networks

log = logging.getLogger(__name__)

ATTEMPTS = 3  # at training with the memory unlocked, while others keep changing it


class Learner:
    """Safe to share between threads, and to run beside other learners of the same memory.

    A `head` other than "auto", and the `settings` that are given, override the memory's own.
    Networks that are given as settings load when they are first needed, which takes seconds.
    """

    def __init__(
        self,
        memory: Memory,
        networks: "Networks | NetworkSettings",
        head: str = "auto",
        settings: HeadSettings | None = None,
        reach: ReachSettings | None = None,
    ) -> None:
        self.memory = memory
        self.queue = SightingQueue(memory.folder)
        given = settings.given if settings else {}
        for name in given.keys() & {"base_weights", "calibration"}:  # for use from any folder
            given[name] = given[name] and str(Path(given[name]).expanduser().resolve())
        self._networks = networks
        self._head = head
        self._settings = HeadSettings(**given)
        self._reach = reach or ReachSettings()

    @property
    def networks(self) -> "Networks":
        if isinstance(self._networks, NetworkSettings):
            self._networks = shared_networks(self._networks)
        return self._networks

    def apply(
        self,
        change: Change,
        progress: Progress = iter,
        on_feedback: Callable[[Feedback], None] = lambda _: None,
    ) -> Outcome:
        """Takes in a change's pictures, works out its history and model, and stores them."""
        with self._explained(), Spool() as spool:
            reach = self._reach
            intake = Intake(self.memory, spool, lambda: self.networks, reach, progress, on_feedback)
            edit = change.prepare(intake)
            try:
                return self._commit(edit, spool, self.memory)
            except DamagedError:
                if not isinstance(change, Restore):
                    raise
            with draft_in(self.memory.folder) as draft:  # the old one stays until this is whole
                outcome = self._commit(edit, spool, draft)
                aside = self.memory.replace_with(draft)
            return replace(outcome, message=f"{outcome.message} The damaged memory is in {aside}.")

    def model(self) -> "Model":
        """The memory's own if that suits this learner, or else one trained and not stored."""
        from fewshot_detection_ros.memory.model import MAGIC, Model, stored_model
        from fewshot_detection_ros.training.train import train

        identity = self.networks.identity
        with self.reading() as snapshot:
            history = snapshot.history
            recipe = history.recipe.overridden(self._head, self._settings)
            if not history.objects:
                return Model((), history.version, recipe, identity, {})
            stored = stored_model(snapshot.contents)
            if stored and (stored.recipe, stored.networks) == (recipe, identity):
                return stored

            name = Cache.name("model", MAGIC, history.stamp, recipe, identity)
            if (data := snapshot.cache.get(name)) is None:
                log.info(
                    "Training from the stored frames, for another head, networks or release. "
                    "The memory keeps its own model until `retrain` or the next lesson"
                )
                trained = train(snapshot.training_set(history), recipe, history.version)
                data = trained.model.to_bytes()
                snapshot.cache.put(name, data)
            return Model.from_bytes(data)

    @contextmanager
    def reading(self) -> Iterator[Snapshot]:
        with self._explained(), Spool() as spool, self.memory.reading() as contents:
            yield Snapshot(contents, spool, Cache(self.memory.folder), lambda: self.networks)

    def _commit(self, edit: Edit, spool: Spool, memory: Memory) -> Outcome:
        """Stores an edit. Training runs with the memory unlocked, so no other writer waits.

        If another change lands meanwhile, the work is done again on top of it. After the last
        attempt that is under the lock, by when nearly all the features are in the cache.
        """
        for attempts_left in reversed(range(ATTEMPTS)):
            cache = Cache(memory.folder)
            with memory.reading() as contents:
                stamp = contents.stamp()
                snapshot = Snapshot(contents, spool, cache, lambda: self.networks)
                after = self._edited(edit, snapshot)
            with memory.changing() as contents:
                before = contents.history
                if contents.stamp() != stamp:
                    if attempts_left:
                        continue
                    after = self._edited(edit, replace(snapshot, contents=contents))
                for picture in spool.pictures():
                    contents.add_picture(picture)
                contents.store(after.history, after.model)
            break
        if after.model and edit.TRAINS:
            cache.prune(after.history.every_picture())
        outcome = edit.outcome(before, after)
        try:
            self.queue.rename(renames(before.lessons, after.history.lessons))
            self.queue.keep_only(after.history.objects)
        except FewshotError as error:  # the change itself is stored
            return replace(outcome, message=f"{outcome.message} Its sightings were left: {error}.")
        return outcome

    def _edited(self, edit: Edit, snapshot: Snapshot) -> Edited:
        """Checks an edit against one state of the memory, applies it, and trains if need be."""
        present = {(each.id, each.time, tuple(each.labels)) for each in snapshot.history.lessons}
        if not present.issuperset(edit.saw):
            raise FewshotError("that has changed since it was shown; look at it again")
        edited = edit.apply(snapshot.history, snapshot)
        history = edited.history
        if len(history.objects) > MAX_OBJECTS:
            raise FewshotError(f"a memory holds at most {MAX_OBJECTS} objects")
        recipe = history.recipe.overridden(self._head, self._settings)
        if not edit.TRAINS or (history.model and recipe == history.recipe):
            return edited

        from fewshot_detection_ros.training.train import train

        training_set = snapshot.training_set(history)
        model, confused = train(training_set, recipe, history.version)
        data = model.to_bytes()
        stored = StoredModel(digest_of(data), model.labels, training_set.usage, tuple(confused))
        history = replace(history.with_present(recipe=recipe), model=stored)
        return Edited(history, edited.message, data)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, RuntimeError) as error:
            device = self._networks.device
            if errors.is_out_of_memory(error):
                raise OutOfMemoryError(f"out of memory on {device}; nothing was changed") from error
            failure = f"learning failed on {device}, and nothing was changed"
            raise FewshotError(f"{failure}: {errors.first_line(error)}") from error
        except SafetensorError as error:
            raise FewshotError(f"{self.memory.folder / 'cache'} is damaged; delete it") from error
