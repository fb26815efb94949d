"""What every change to a memory is: a value, which `Learner.apply` carries out in two steps.

`prepare` takes in any new pictures and gives an `Edit`. That turns one history into the next.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import ReachSettings
from fewshot_detection_ros.memory.cache import Cache
from fewshot_detection_ros.memory.contents import Contents
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.history import History, Usage
from fewshot_detection_ros.memory.lessons import StoredLesson
from fewshot_detection_ros.memory.spool import Spool, View
from fewshot_detection_ros.perception.depth.sizes import taught_sizes_m
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.teaching.feedback import Feedback, Progress
from fewshot_detection_ros.teaching.lesson import Lesson

if TYPE_CHECKING:  # they bring torch
    from fewshot_detection_ros.perception.networks import Networks
    from fewshot_detection_ros.training.feature_cache import FeatureCache
    from fewshot_detection_ros.training.training_set import TrainingSet

SeenLesson = tuple[int, str | None, tuple[str, ...]]  # its id, time and labels


@dataclass(frozen=True)
class Outcome:
    """What a caller hears of a change, once it is stored."""

    message: str
    model_version: int  # which also names the change, for an undo
    frames_used: int = 0


class Edited(NamedTuple):
    history: History  # with no model, if one must be trained
    message: str
    model: bytes | None = None  # a new one, which `history` names


class Change(Protocol):
    def prepare(self, intake: "Intake") -> "Edit": ...


@dataclass(frozen=True, kw_only=True)
class Edit:
    """A change whose pictures are all at hand. It is refused if a lesson that it `saw` differs."""

    __pydantic_config__: ClassVar = {"extra": "forbid", "allow_inf_nan": False}
    TRAINS: ClassVar[bool] = True
    saw: tuple[SeenLesson, ...] = ()

    def prepare(self, intake: "Intake") -> "Edit":
        return self

    def apply(self, history: History, snapshot: "Snapshot") -> Edited:
        raise NotImplementedError

    def outcome(self, before: History, after: Edited) -> Outcome:
        """What to tell the caller, once the model is trained."""
        return Outcome(after.message, after.history.version)


@dataclass
class Snapshot:
    """One state of a memory. The networks are loaded only if features are asked for."""

    contents: Contents
    spool: Spool  # the pictures that are about to join it
    cache: Cache
    networks: Callable[[], "Networks"]

    @property
    def history(self) -> History:
        return self.contents.history

    @cached_property
    def features(self) -> "FeatureCache":
        from fewshot_detection_ros.training.feature_cache import FeatureCache

        return FeatureCache(self.contents, self.spool, self.cache, self.networks())

    def training_set(self, history: History) -> "TrainingSet":
        from fewshot_detection_ros.training.training_set import TrainingSet

        return TrainingSet(history.lessons, self.features)

    def usage(self) -> Usage:
        """What training makes of each box."""
        if self.history.model:
            return self.history.model.usage
        return self.training_set(self.history).usage if self.history.lessons else Usage()


@dataclass
class Intake:
    """Takes in a change's new pictures. This is the slow part, and holds no lock on the memory."""

    memory: Memory
    spool: Spool
    networks: Callable[[], "Networks"]
    reach: ReachSettings
    progress: Progress
    on_feedback: Callable[[Feedback], None]

    def given(self, lesson: StoredLesson, frames: Iterable[Frame | View]) -> StoredLesson:
        """The lesson with those frames, whose boxes are known."""
        return replace(lesson, frames=self.spool.gather(self._views(frames)))

    def watched(self, lesson: StoredLesson, camera: Lesson) -> StoredLesson:
        """The same from a camera. Frames meet the networks as they come, which saves the wait."""
        from fewshot_detection_ros.teaching.labelling import Labeller

        with Spool() as seen:
            labeller = Labeller(self.networks(), camera, self.reach, seen)
            for sample in self.progress(camera):
                self.on_feedback(labeller.add(sample))
            frames = self.spool.gather(labeller.views())
        return replace(lesson, frames=frames, not_stored=dict(+labeller.dropped))

    def _views(self, frames: Iterable[Frame | View]) -> Iterator[View]:
        from fewshot_detection_ros.training.views import extract

        for are_views, group in groupby(frames, lambda frame: isinstance(frame, View)):
            run: Iterator[Any] = group
            yield from run if are_views else extract(map(_measured, run), self.networks())


def _measured(frame: Frame) -> Frame:
    """With the size of each box, where a recording's depth allows."""
    if frame.depth is None or not len(frame.objects):
        return frame
    try:
        sizes_m = taught_sizes_m(frame.objects.boxes_xyxy, frame.depth(), frame.image_rgb.shape)
    except FewshotError:
        return frame
    return replace(frame, objects=replace(frame.objects, sizes_m=sizes_m))
