"""Finds which of a bag's topics is the camera, the depth, the teacher's box and so on."""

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
from fewshot_detection_ros.sources.messages import has_base_name


@dataclass(frozen=True)
class BagTopics(Settings):
    """A topic left empty is found by its type and name, where only one fits."""

    SUFFIX = "_topic"

    image: str = setting("", "The bag's topic of pictures.")
    depth: str = setting("", "The bag's topic of depth or disparity.")
    teacher_box: str = setting("", "The bag's topic of boxes round the object being shown.")
    command: str = setting("", "The bag's topic of what the teacher said.")
    truth: str = setting("", "The bag's topic of labelled boxes.")


class TopicSource(Protocol):
    """What `TopicFinder` reads: a `Bag`, or a `Survey` of a live camera."""

    @property
    def path(self) -> object: ...
    @property
    def types(self) -> dict[str, str]: ...
    def records(self, topics: Iterable[str]) -> Iterator[Record]: ...
    def message(self, record: Record) -> Any: ...


def topic_summary(bag: TopicSource) -> str:
    topics = [f"{topic} ({name.split('/')[-1]})" for topic, name in sorted(bag.types.items())]
    return f"it has {', '.join(topics) or 'no messages'}"


class TopicFinder:
    """Finds a bag's topic for each role, or None. It never guesses between two that fit."""

    def __init__(self, bag: TopicSource, given: BagTopics) -> None:
        self._bag = bag
        self.given = given
        for topic in filter(None, vars(given).values()):
            self._resolve(topic)

    def image(self) -> str:
        preferences = (lambda name: "infra" not in name.lower(), lambda name: "right" not in name)
        topic = self._find("image", IMAGES, self._is_picture, *preferences)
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
            return has_base_name(topic, "teacher_box") or self._has_labels(topic) is False

        return self._find("teacher_box", (BOXES,), fits, lambda name: "teacher_box" in name)

    def command(self) -> str | None:
        return self._find("command", (TEXT,), lambda topic: has_base_name(topic, "command"))

    def truth(self) -> str | None:
        def fits(topic: str) -> bool:  # a detector is not scored against its own recorded output
            return not has_base_name(topic, "detections") and self._has_labels(topic) is True

        return self._find("truth", (BOXES,), fits, lambda name: "teacher_box" not in name)

    def right_image(self, left: str) -> str | None:
        """Finds the other half of a stereo pair, as drivers or our own nodes name it."""
        folder, _, name = left.rpartition("/")
        names = left.replace("left", "right"), f"{folder}/right/{name}"
        return next((name for name in names if name != left and name in self._bag.types), None)

    def camera_info(self, image: str) -> str | None:
        """Finds the calibration in the image's namespace, or in the nearest one above it."""
        infos = [topic for topic, name in self._bag.types.items() if name == CAMERA_INFO]
        beside = [each for each in infos if image.startswith(_namespace(each))]
        return max(beside, key=lambda topic: topic.count("/"), default=None)

    def by_base_name(self, name: str) -> str | None:
        """Finds the topic of that name nearest to the root, such as /tf."""
        found = (topic for topic in self._bag.types if has_base_name(topic, name))
        return min(found, key=len, default=None)

    def static_transforms(self) -> list[str]:
        tf_static = self.by_base_name("tf_static")
        return realsense.transform_topics(self._bag.types) or ([tf_static] if tf_static else [])

    def frame_id(self, topic: str) -> str:
        return messages.frame_id(self._first_message(topic).header)

    def refuse(self, missing: str) -> NoReturn:
        raise FewshotError(f"{self._bag.path}: no topic of {missing}; {topic_summary(self._bag)}")

    def _find(
        self,
        role: str,
        types: tuple[str, ...],
        fits: Callable[[str], bool],
        *preferences: Callable[[str], bool],
    ) -> str | None:
        """Returns the topic given for a role, or else the one that fits, ties broken in order."""
        bag = self._bag
        if given := getattr(self.given, role):
            topic = self._resolve(given)
            if bag.types[topic] not in types:
                raise FewshotError(
                    f"{bag.path}: {topic} holds {bag.types[topic]}, so cannot be the {role} topic"
                )
            return topic
        found = [topic for topic in sorted(bag.types) if bag.types[topic] in types and fits(topic)]
        by_source: dict[str, str] = {}  # the raw one, which sorts first, or else one of its copies
        for topic in found:
            by_source.setdefault(messages.without_transport(topic), topic)
        found = list(by_source.values())
        for preferred in preferences:
            found = list(filter(preferred, found)) or found
        if len(found) > 1:
            option = f"--{role.replace('_', '-')}-topic"
            raise FewshotError(f"{bag.path}: give {option}, one of {', '.join(found)}")
        return found[0] if found else None

    def _resolve(self, given: str) -> str:
        for topic in self._bag.types:
            if topic.strip("/") == given.strip("/"):
                return topic
        raise FewshotError(f"{self._bag.path}: no messages on {given}; {topic_summary(self._bag)}")

    def _first_message(self, topic: str) -> Any:
        return self._bag.message(next(self._bag.records([topic])))

    def _is_picture(self, topic: str) -> bool:
        return not messages.is_own_image_topic(topic) and not self._is_depth(topic)

    def _is_depth(self, topic: str) -> bool:
        return is_depth(self._first_message(topic), topic_says_depth="depth" in topic.lower())

    def _has_labels(self, topic: str) -> bool | None:
        """Whether the topic's first box has a label; None if it has no box at all."""
        for record in self._bag.records([topic]):
            if boxes := self._bag.message(record).detections:
                return bool(messages.best_hypothesis(boxes[0])[1])
        return None


def _namespace(topic: str) -> str:
    """Returns the namespace, less the info/ in which the RealSense Viewer keeps calibrations."""
    return topic[: topic.rfind("/") + 1].removesuffix("info/" if realsense.is_stream(topic) else "")
