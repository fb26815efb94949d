"""`Robot`: all that the console needs of a learner and a detector, near or far."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO, Protocol

from numpy.typing import ArrayLike

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.memory.catalogue import FrameEntry, LessonEntry, Overview
from fewshot_detection_ros.memory.sightings import Sighting
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.teaching.commands import Command


@dataclass(frozen=True)
class Subscriptions:
    """What the open browsers have a use for. The robot need make nothing else."""

    reports: bool = False
    pictures: bool = False
    detections: bool = False
    masks: bool = False


@dataclass(frozen=True)
class Report:
    """How the robot is, now."""

    has_learner: bool = True
    has_detector: bool = True
    no_camera: str = ""  # why no pictures come, if that is known
    threshold: float | None = None
    keep_doubtful: int = 0
    values: dict[str, object] = field(default_factory=dict)  # as the detector's diagnostics
    warnings: list[str] = field(default_factory=list)


class MemoryReader(Protocol):
    """As `Editor` has them."""

    def overview(self) -> Overview: ...
    def lessons(self) -> list[LessonEntry]: ...
    def frames(self, lesson_id: int) -> list[FrameEntry]: ...
    def picture(self, name: str) -> bytes: ...
    def pack(self, format_name: str) -> IO[bytes]: ...
    def rename(self, old: str, new: str, merge: bool) -> object: ...
    def remove(self, lesson_id: int, frame: int | None) -> object: ...
    def rebox(self, lesson_id: int, frame: int, box_xyxy: ArrayLike, *, which: int) -> object: ...


class Queue(Protocol):
    """As `SightingQueue` has them."""

    def sightings(self) -> list[Sighting]: ...
    def jpeg(self, sighting_id: int) -> bytes: ...
    def remove(self, sighting_id: int) -> None: ...


class Robot(Protocol):
    """Any thread may call it. Each method returns when it is done, or raises `FewshotError`.

    Pictures, and whatever the learner has to say, go to the `Browsers` that it was made with.
    """

    @property
    def memory(self) -> MemoryReader: ...
    @property
    def queue(self) -> Queue: ...

    def provide(self, wanted: Subscriptions) -> None:
        """This one returns at once."""

    def report(self) -> Report:
        """Called every second, while a browser is open."""

    def adjust(self, name: str, value: float) -> None:
        """Sets the detector's `threshold` or `keep_doubtful`."""

    def pick(self, image_rgb: Array, point_xy: tuple[float, float]) -> Array: ...

    def demonstrate(self, label: str, first_box: Array | None) -> None:
        """A lesson from the camera."""

    def instruct(self, sentence: str) -> None:
        """Returns once it is understood."""

    def carry_out(self, command: Command, frame: Frame | None = None) -> None:
        """A "teach" or "not" of the frame's one box, or a "forget", "undo" or "redo"."""

    def change(self, edit: Callable[[MemoryReader], object]) -> None:
        """Edits the memory, in turn with the lessons."""
