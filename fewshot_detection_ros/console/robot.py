"""`Robot`: all that the console needs of a learner and a detector, with or without ROS."""

from dataclasses import dataclass, field
from typing import IO, Protocol

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.memory.catalogue import ChangeEntry, FrameEntry, LessonEntry, Overview
from fewshot_detection_ros.service.change import Edit
from fewshot_detection_ros.service.teach import NameBox, Queue


@dataclass(frozen=True)
class Subscriptions:
    """The streams that the open browsers need. The robot makes no others."""

    reports: bool = False
    pictures: bool = False
    detections: bool = False
    masks: bool = False


@dataclass(frozen=True)
class Report:
    """The robot's present health and settings."""

    has_learner: bool = True
    has_detector: bool = True
    no_camera: str = ""  # why no pictures come, if that is known
    threshold: float | None = None
    keep_doubtful: int = 0
    values: dict[str, object] = field(default_factory=dict)  # as the detector's diagnostics
    warnings: list[str] = field(default_factory=list)


class Reader(Protocol):
    """A `MemoryReader`, in this process or in a learner node."""

    def overview(self) -> Overview: ...
    def changes(self) -> dict[str, list[ChangeEntry]]: ...
    def lessons(self) -> list[LessonEntry]: ...
    def frames(self, lesson_id: int) -> list[FrameEntry]: ...
    def picture(self, name: str) -> bytes: ...
    def pack(self, format_name: str) -> IO[bytes]: ...


class Robot(Protocol):
    """Any thread may call it. Each method returns when it is done, or raises `FewshotError`.

    Pictures, and whatever the learner has to say, go to the `Browsers` that it was made with.
    """

    @property
    def memory(self) -> Reader: ...
    @property
    def queue(self) -> Queue: ...

    def provide(self, wanted: Subscriptions) -> None:
        """Starts and stops the streams. It returns at once."""

    def report(self) -> Report:
        """Called every second, while a browser is open."""

    def adjust(self, name: str, value: float) -> None:
        """Sets the detector's `threshold` or `keep_doubtful`."""

    def pick(self, image_rgb: Array, point_xy: tuple[float, float]) -> Array: ...

    def teach(self, label: str) -> None:
        """A lesson from the camera."""

    def instruct(self, sentence: str) -> None:
        """Returns once the sentence is understood."""

    def apply(self, change: Edit | NameBox) -> None: ...
