"""The learner's requests, as the changes that they ask for."""

from collections.abc import Callable, Iterator
from typing import Any

from std_srvs.srv import Trigger

from fewshot_detection_ros import srv
from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import check_lesson_length
from fewshot_detection_ros.service import edits
from fewshot_detection_ros.service.change import Change
from fewshot_detection_ros.service.teach import NameBox
from fewshot_detection_ros.sources import encodings, messages
from fewshot_detection_ros.sources.files import about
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
        with about(name):
            image_rgb = encodings.image_rgb(images[index])
            if not label:
                return Frame(image_rgb, name=name)
            objects = Detections.of(messages.box_xyxy(boxes[index]), [label])
            return Frame(image_rgb, objects, name=name)

    return map(frame, range(len(images)))


def _name_box(request: srv.NameBox.Request) -> NameBox:
    return NameBox(
        encodings.image_rgb(request.image),
        messages.box_xyxy(request.box),
        request.label,
        request.taken_for,
        request.known,
        messages.box_xyxy(request.follow_from[0]) if request.follow_from else None,
    )


def _remove(request: srv.Remove.Request) -> edits.Remove:
    return edits.Remove(request.lesson, None if request.frame < 0 else request.frame, request.erase)


def _rebox(request: srv.Rebox.Request) -> edits.Rebox:
    box_xyxy = tuple(messages.box_xyxy(request.box))
    which = None if request.which < 0 else request.which
    return edits.Rebox(request.lesson, request.frame, box_xyxy, request.label or None, which)


# By each service's name: its type, and the change that a request asks for.
CHANGES: dict[str, tuple[type, Callable[[Any], Change]]] = {
    "name_box": (srv.NameBox, _name_box),
    "forget": (srv.Forget, lambda request: edits.Forget(request.label, erase=True)),
    "rename": (srv.Rename, lambda request: edits.Rename(request.old_label, request.new_label)),
    "merge_objects": (srv.Rename, lambda request: edits.Join(request.old_label, request.new_label)),
    "remove": (srv.Remove, _remove),
    "rebox": (srv.Rebox, _rebox),
    "undo": (Trigger, lambda _: edits.Undo()),
    "redo": (Trigger, lambda _: edits.Redo()),
    "undo_change": (srv.UndoChange, lambda request: edits.Undo(request.model_version)),
    "edit": (srv.Edit, lambda request: edits.from_json(request.json)),
}
