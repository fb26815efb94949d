"""Which of a bag's topics is the camera, the depth, the teacher's box and so on."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import Settings, setting
from fewshot_detection_ros.sources import messages
from fewshot_detection_ros.sources.bags import realsense
from fewshot_detection_ros.sources.bags.storage import Record
from fewshot_detection_ros.sources.bags.types import BOXES, CAMERA_INFO, DISPARITY, IMAGES, TEXT
from fewshot_detection_ros.sources.encodings import is_depth
from fewshot_detection_ros.sources.messages import is_called, is_own_picture, without_transport


@dataclass(frozen=True)
class BagTopics(Settings):
    """A topic left empty is found by its type and name, where only one fits."""

    SUFFIX = "_topic"

    image: str = setting("", "The bag's topic of pictures.")
    depth: str = setting("", "The bag's topic of depth or disparity.")
    teacher_box: str = setting("", "The bag's topic of boxes round the object being shown.")
    command: str = setting("", "The bag's topic of what the teacher said.")
    truth: str = setting("", "The bag's topic of labelled boxes.")


class Topics(Protocol):
    """A `Bag`, or what was overheard of a live camera."""

    @property
    def path(self) -> object: ...
    @property
    def types(self) -> dict[str, str]: ...
    def records(self, topics: Iterable[str]) -> Iterator[Record]: ...
    def message(self, record: Record) -> Any: ...


def listing(bag: Topics) -> str:
    topics = [f"{topic} ({name.split('/')[-1]})" for topic, name in sorted(bag.types.items())]
    return f"it has {', '.join(topics) or 'no messages'}"


class TopicFinder:
    """Each method gives a topic of the bag, or None. It never guesses between two that fit."""

    def __init__(self, bag: Topics, given: BagTopics) -> None:
        self._bag = bag
        self.given = given
        for topic in filter(None, vars(given).values()):
            self._existing(topic)

    def image(self) -> str:
        def is_colour(topic: str) -> bool:
            return "infra" not in topic.lower()

        topic = self._find("image", IMAGES, self._is_picture, is_colour, lambda t: "right" not in t)
        return topic or self.refuse("pictures")

    def depth(self) -> str | None:
        def fits(topic: str) -> bool:
            return self._bag.types[topic] == DISPARITY or self._is_depth(topic)

        def in_image_frame(topic: str) -> bool:
            return self.frame_id(topic) == self.frame_id(self.image())

        def named_aligned(topic: str) -> bool:
            return bool(re.search("(?<!un)(aligned|registered)", topic))

        return self._find("depth", (*IMAGES, DISPARITY), fits, in_image_frame, named_aligned)

    def teacher_box(self) -> str | None:
        def fits(topic: str) -> bool:
            return is_called(topic, "teacher_box") or self._labelled(topic) is False

        return self._find("teacher_box", (BOXES,), fits, lambda name: "teacher_box" in name)

    def command(self) -> str | None:
        return self._find("command", (TEXT,), lambda topic: is_called(topic, "command"))

    def truth(self) -> str | None:
        def fits(topic: str) -> bool:  # a detector is not scored against its own recorded output
            return not is_called(topic, "detections") and self._labelled(topic) is True

        return self._find("truth", (BOXES,), fits, lambda name: "teacher_box" not in name)

    def right_image(self, left: str) -> str | None:
        """The other half of a stereo pair, as drivers or our own nodes name it."""
        folder, _, name = left.rpartition("/")
        names = left.replace("left", "right"), f"{folder}/right/{name}"
        return next((name for name in names if name != left and name in self._bag.types), None)

    def camera_info(self, image: str) -> str | None:
        """The calibration in the image's namespace, or in the nearest one above it."""
        infos = [topic for topic, name in self._bag.types.items() if name == CAMERA_INFO]
        beside = [each for each in infos if image.startswith(_namespace(each))]
        return max(beside, key=lambda topic: topic.count("/"), default=None)

    def called(self, name: str) -> str | None:
        """The topic of that name nearest to the root, such as /tf."""
        return min(
            (each for each in self._bag.types if is_called(each, name)), key=len, default=None
        )

    def static_transforms(self) -> list[str]:
        return realsense.placements(list(self._bag.types)) or list(
            filter(None, [self.called("tf_static")])
        )

    def frame_id(self, topic: str) -> str:
        return str(self._first(topic).header.frame_id).lstrip("/")

    def refuse(self, missing: str) -> NoReturn:
        raise FewshotError(f"{self._bag.path}: no topic of {missing}; {listing(self._bag)}")

    def _find(
        self,
        role: str,
        types: tuple[str, ...],
        fits: Callable[[str], bool],
        *preferences: Callable[[str], bool],
    ) -> str | None:
        bag = self._bag
        if given := getattr(self.given, role):
            topic = self._existing(given)
            if bag.types[topic] not in types:
                raise FewshotError(
                    f"{bag.path}: {topic} holds {bag.types[topic]}, so cannot be the {role} topic"
                )
            return topic
        found = [topic for topic in sorted(bag.types) if bag.types[topic] in types and fits(topic)]
        by_source: dict[str, str] = {}  # the raw one, which sorts first, or else one of its copies
        for topic in found:
            by_source.setdefault(without_transport(topic), topic)
        found = list(by_source.values())
        for preferred in preferences:
            found = list(filter(preferred, found)) or found
        if len(found) > 1:
            option = f"--{role.replace('_', '-')}-topic"
            raise FewshotError(f"{bag.path}: give {option}, one of {', '.join(found)}")
        return found[0] if found else None

    def _existing(self, given: str) -> str:
        for topic in self._bag.types:
            if topic.strip("/") == given.strip("/"):
                return topic
        raise FewshotError(f"{self._bag.path}: no messages on {given}; {listing(self._bag)}")

    def _first(self, topic: str) -> Any:
        return self._bag.message(next(self._bag.records([topic])))

    def _is_picture(self, topic: str) -> bool:
        return not is_own_picture(topic) and not self._is_depth(topic)

    def _is_depth(self, topic: str) -> bool:
        return is_depth(self._first(topic), named_so="depth" in topic.lower())

    def _labelled(self, topic: str) -> bool | None:
        """Whether the topic's first box has a label; None if it has no box at all."""
        for record in self._bag.records([topic]):
            if boxes := self._bag.message(record).detections:
                return bool(messages.best_hypothesis(boxes[0])[1])
        return None


def _namespace(topic: str) -> str:
    """The RealSense Viewer keeps a stream's calibration one level further down."""
    return topic[: topic.rfind("/") + 1].removesuffix("info/" if realsense.is_stream(topic) else "")
