"""The pictures and boxes that a `teach` or `correct` request carries, as frames."""

from collections.abc import Iterator
from typing import Any

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import check_lesson_length
from fewshot_detection_ros.sources import encodings, messages
from fewshot_detection_ros.sources.frames import Frame


def given_frames(label: str, images: list[Any], boxes: list[Any]) -> Iterator[Frame]:
    """A request's pictures, decoded one at a time. With no label, nothing in them is boxed."""
    check_lesson_length(len(images))
    if not label and boxes:
        raise FewshotError("boxes were given, but the label is empty")
    if label and len(boxes) != len(images):
        raise FewshotError(
            f"the counts of images ({len(images)}) and boxes ({len(boxes)}) differ; "
            "give one box for each image"
        )

    def frame(index: int) -> Frame:
        name = f"images[{index}]"
        try:
            image_rgb = encodings.image_rgb(images[index])
            if not label:
                return Frame(image_rgb, name=name)
            return Frame(
                image_rgb, Detections.of(messages.box_xyxy(boxes[index]), [label]), name=name
            )
        except FewshotError as error:
            raise FewshotError(f"{name}: {error}") from error

    return map(frame, range(len(images)))
