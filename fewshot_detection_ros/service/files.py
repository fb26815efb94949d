"""Lessons to teach and truth to test against, from whatever a user names.

Each function finds what faults it can at once, before the caller spends time loading networks.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from operator import length_hint
from pathlib import Path
from typing import TypeVar

import numpy as np

from fewshot_detection_ros.core.boxes import Array, Detections, areas, clip
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import MAX_OBJECTS, check_lesson_length, clean_label
from fewshot_detection_ros.service.change import Change, Outcome
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.recorded import RecordedSession, whole_video
from fewshot_detection_ros.service.sharing import Merge
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.sources.bags import BagTopics, is_bag, read_frames
from fewshot_detection_ros.sources.bags.reader import Bag
from fewshot_detection_ros.sources.bags.topics import TopicFinder
from fewshot_detection_ros.sources.datasets import read_dataset
from fewshot_detection_ros.sources.datasets.annotated import DatasetSettings, checked
from fewshot_detection_ros.sources.datasets.exports import exported_lessons
from fewshot_detection_ros.sources.datasets.folders import own_boxes, whole_picture
from fewshot_detection_ros.sources.files import about, existing
from fewshot_detection_ros.sources.footage import Footage, Pictures, open_footage
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.sources.pictures import is_picture
from fewshot_detection_ros.sources.videos import Video, is_video
from fewshot_detection_ros.teaching.feedback import Progress
from fewshot_detection_ros.teaching.lesson import Lesson
from fewshot_detection_ros.teaching.sampling import DEFAULT_FRAMES

T = TypeVar("T")
Lessons = Change | RecordedSession

log = logging.getLogger(__name__)


def apply_all(lessons: Lessons, learner: Learner, progress: Progress = iter) -> Iterator[Outcome]:
    """A bag's commands are several changes. Anything else is one."""
    if isinstance(lessons, RecordedSession):
        yield from lessons.replay(learner, progress)
    else:
        yield learner.apply(lessons, progress)


def lessons_in(
    source: str,
    topics: BagTopics,
    label: str | None = None,
    frames: int = DEFAULT_FRAMES,
    wake_word: str = "",
    datasets: DatasetSettings = DatasetSettings(),
) -> Lessons:
    """A data set or a video as one lesson, or a bag's or an export's as they were given."""
    path = existing(source)
    if label is not None:
        if boxes := own_boxes(path) if path.is_dir() and not is_bag(path) else None:
            raise FewshotError(f"{source}: it has its own boxes, as in {boxes}; leave out --label")
        return Teach(shown(source, topics, clean_label(label), frames=frames))
    if is_bag(path):
        return _lessons_in_bag(path, topics, wake_word)
    if is_video(path):
        raise FewshotError(f"{source}: to teach from a video, give --label")
    if is_picture(path):
        raise FewshotError(f"{source}: to teach from a picture, give --label, and perhaps --box")

    dataset = read_dataset(path, "teach", datasets)
    labels = {label for picture in dataset.pictures for label in picture.objects.labels}
    with about(source):
        check_lesson_length(len(dataset))
        if not labels:
            raise FewshotError("it has no boxes to learn from")
        if len(labels) > MAX_OBJECTS:
            raise FewshotError(f"it has {len(labels):,} objects; the limit is {MAX_OBJECTS}")
    exported = exported_lessons(path, dataset)
    return Merge(exported) if exported else Teach(dataset)


def truth_in(
    source: str, topics: BagTopics, datasets: DatasetSettings = DatasetSettings()
) -> Iterable[Frame]:
    """A data set's test part, or those of a bag's pictures that have labelled boxes."""
    path = existing(source)
    if is_bag(path):
        return _started(read_frames(path, topics, labelled=True))
    return read_dataset(path, "test", datasets)


def shown(
    source: str,
    topics: BagTopics,
    label: str,
    first_box_xyxy: Sequence[float] | None = None,
    frames: int = DEFAULT_FRAMES,
) -> Iterable[Frame] | Lesson:
    """One object: followed from its first box, found in a recording, or filling each picture."""
    _check_frames(frames)
    footage = open_footage(source, topics)
    if first_box_xyxy is not None:
        return _started(_spread(footage, _followed(footage, label, first_box_xyxy), frames))
    if isinstance(footage, Pictures):
        check_lesson_length(len(footage))
        return checked(whole_picture(each, label) for each in footage.names)
    if isinstance(footage, Video):
        return whole_video(footage, label, frames)
    return RecordedSession(footage.path, topics).whole(label)


def scenery(source: str, topics: BagTopics, frames: int = DEFAULT_FRAMES) -> Iterable[Frame]:
    """Frames with no boxes: every picture given, or some from all through a recording."""
    footage = open_footage(source, topics)
    if isinstance(footage, Pictures):
        check_lesson_length(len(footage))
        return footage
    _check_frames(frames)
    return _spread(footage, enumerate(footage), frames)


def _check_frames(frames: int) -> None:
    if frames < 1:
        raise FewshotError(f"a lesson needs at least 1 frame, not {frames}")
    check_lesson_length(frames)


def _lessons_in_bag(path: Path, topics: BagTopics, wake_word: str) -> Lessons:
    """Its spoken commands or, if it has none, its labelled pictures as a data set."""
    with Bag(path) as bag:
        finder = TopicFinder(bag, topics)
        spoken = finder.command() and not topics.truth
        if not spoken and not finder.truth():
            finder.refuse("commands or labelled boxes, and no label was given")
    if spoken:
        return RecordedSession(path, topics, wake_word)
    frames = read_frames(path, topics, labelled=True)
    return Teach(_started(frame for frame in frames if len(frame.objects)))


def _followed(
    footage: Footage, label: str, first_box_xyxy: Sequence[float]
) -> Iterator[tuple[int, Frame]]:
    """Each frame in which the object is still to be seen, with its index."""
    from fewshot_detection_ros.perception.tracking.following import Follower

    frames = iter(footage)
    first = next(frames)
    height, width = first.image_rgb.shape[:2]
    first_xyxy = clip(np.array(first_box_xyxy, np.float32), width, height)
    if areas(first_xyxy) < 1:
        raise FewshotError(f"{first.name}: the box is empty or outside its {width}x{height} pixels")

    def boxed(frame: Frame, box_xyxy: Array) -> Frame:
        return replace(frame, objects=Detections.of(box_xyxy, [label]))

    yield 0, boxed(first, first_xyxy)
    follower = Follower(first.image_rgb, first_xyxy)
    lost = 0
    index = 0
    for index, frame in enumerate(frames, 1):
        if frame.image_rgb.shape != first.image_rgb.shape:
            raise FewshotError(
                f"{frame.name}: --box needs consecutive frames, but this one's size differs"
            )
        if (box_xyxy := follower.advance(frame.image_rgb)) is None:
            lost += 1
        else:
            yield index, boxed(frame, box_xyxy)
    if lost:
        log.warning("tracking lost %r in %d of %d frames", label, lost, index + 1)


def _spread(footage: Footage, usable: Iterable[tuple[int, Frame]], wanted: int) -> Iterator[Frame]:
    """The first usable frame in each of `wanted` equal stretches of the footage."""
    length = length_hint(footage) or sum(1 for _ in footage)
    last_stretch = -1
    for index, frame in usable:
        if (stretch := min(index * wanted // length, wanted - 1)) > last_stretch:
            last_stretch = stretch
            yield frame


def _started(items: Iterator[T]) -> Iterator[T]:
    """The same items, with the first read now."""
    return chain(list(islice(items, 1)), items)
