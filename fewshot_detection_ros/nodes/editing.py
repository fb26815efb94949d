"""The learner's services for looking into its memory and editing it."""

from array import array
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from typing import IO, TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

from std_msgs.msg import Header
from std_srvs.srv import Trigger

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.memory.catalogue import FrameEntry, LessonEntry, ObjectEntry
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.edits import Outcome
from fewshot_detection_ros.msg import (
    LabelledBox,
    ObjectSummary,
    TaughtFrame,
    TaughtLesson,
    TaughtObject,
)
from fewshot_detection_ros.nodes.conversions import image_message, jpeg_message
from fewshot_detection_ros.nodes.managed import ManagedNode
from fewshot_detection_ros.sources import messages
from fewshot_detection_ros.srv import (
    Forget,
    GetPicture,
    ListFrames,
    ListLessons,
    ListObjects,
    Overview,
    Pack,
    Rebox,
    Remove,
    Rename,
    Show,
)
from fewshot_detection_ros.teaching.commands import Command
from fewshot_detection_ros.teaching.editor import Editor
from fewshot_detection_ros.teaching.session import Request

if TYPE_CHECKING:  # it brings torch
    from fewshot_detection_ros.teaching.worker import Worker

Fields = dict[str, Any]
T = TypeVar("T")

PIECE_BYTES = 1 << 20


class EditingServices:
    """Changes queue behind the lessons. Looking has a thread of its own, and does not wait."""

    def __init__(self, node: ManagedNode, memory: Memory, editor: Editor, worker: "Worker") -> None:
        self._node = node
        self._memory = memory
        self._editor = editor
        self._worker = worker
        self._reader = node.resources.enter_context(ThreadPoolExecutor(1, "reader"))
        self._packed: tuple[str, IO[bytes]] = "", BytesIO()  # with its ticket
        node.service(ListObjects, "list_objects", self._list_objects)
        node.service(ListLessons, "list_lessons", self._list_lessons)
        node.service(Overview, "overview", self._overview)
        node.service(ListFrames, "list_frames", self._list_frames)
        node.service(GetPicture, "get_picture", self._get_picture)
        node.service(Pack, "pack", lambda request: self._read(self._pack, request))
        node.service(Show, "show", self._show)
        node.service(Forget, "forget", self._forget)
        node.service(Rename, "rename", self._rename)
        node.service(Rename, "merge_objects", self._merge_objects)
        node.service(Remove, "remove", self._remove)
        node.service(Rebox, "rebox", self._rebox)
        node.service(Trigger, "undo", lambda _: self._command(Command("undo")))
        node.service(Trigger, "redo", lambda _: self._command(Command("redo")))

    async def _list_objects(self, _: ListObjects.Request) -> Fields:
        history = self._memory.history()
        objects = [TaughtObject(label=label, frames=n) for label, n in history.objects.items()]
        return {"objects": objects, "model_version": history.version}

    async def _list_lessons(self, _: ListLessons.Request) -> Fields:
        lessons = await self._read(self._editor.lessons)
        return {"lessons": list(map(_lesson_message, lessons))}

    async def _show(self, request: Show.Request) -> Fields:
        sheet = await self._read(self._editor.show, request.label or None, request.lesson or None)
        header = Header(stamp=self._node.get_clock().now().to_msg())
        return {"image": image_message(header, sheet)}

    async def _overview(self, _: Overview.Request) -> Fields:
        overview = await self._read(self._editor.overview)
        return {**overview, "objects": list(map(_object_message, overview["objects"]))}

    async def _list_frames(self, request: ListFrames.Request) -> Fields:
        frames = await self._read(self._editor.frames, request.lesson)
        return {"frames": list(map(_frame_message, frames))}

    async def _get_picture(self, request: GetPicture.Request) -> Fields:
        return {"image": jpeg_message(await self._read(self._editor.picture, request.picture))}

    def _pack(self, request: Pack.Request) -> Fields:
        if not request.ticket:
            self._packed = uuid4().hex, self._editor.pack(request.format)
        ticket, file = self._packed
        if request.ticket not in ("", ticket):
            raise FewshotError("another download has begun since; start this one again")
        data = file.read(PIECE_BYTES)
        if len(data) < PIECE_BYTES:
            self._packed = "", BytesIO()
        return {"ticket": self._packed[0], "data": array("B", data)}

    async def _forget(self, request: Forget.Request) -> Fields:
        return await self._change(lambda: self._editor.forget(request.label))

    async def _rename(self, request: Rename.Request) -> Fields:
        return await self._change(lambda: self._editor.rename(request.old_label, request.new_label))

    async def _merge_objects(self, request: Rename.Request) -> Fields:
        labels = request.old_label, request.new_label
        return await self._change(lambda: self._editor.rename(*labels, merge=True))

    async def _remove(self, request: Remove.Request) -> Fields:
        frame = None if request.frame < 0 else request.frame
        return await self._change(lambda: self._editor.remove(request.lesson, frame, request.erase))

    async def _rebox(self, request: Rebox.Request) -> Fields:
        box_xyxy = messages.box_xyxy(request.box)
        label = request.label or None
        which = None if request.which < 0 else request.which
        return await self._change(
            lambda: self._editor.rebox(request.lesson, request.frame, box_xyxy, label, which)
        )

    async def _read(self, look: Callable[..., T], *arguments: Any) -> T:
        return await self._node.result_of(self._reader.submit(look, *arguments))

    async def _command(self, command: Command) -> Fields:
        outcome = await self._node.result_of(self._worker.submit(Request(command)))
        return {"message": outcome.message}

    async def _change(self, change: Callable[[], Outcome]) -> Fields:
        return {"message": (await self._node.result_of(self._worker.queue(change))).message}


def _object_message(entry: ObjectEntry) -> ObjectSummary:
    return ObjectSummary(**{**entry, "cover": _frame_message(entry["cover"])})


def _frame_message(entry: FrameEntry) -> TaughtFrame:
    return TaughtFrame(**{**entry, "boxes": [LabelledBox(**box) for box in entry["boxes"]]})


def _lesson_message(lesson: LessonEntry) -> TaughtLesson:
    dropped = sorted((n, reason) for reason, frames in lesson["dropped"].items() for n in frames)
    return TaughtLesson(
        id=lesson["id"],
        kind=lesson["kind"],
        labels=lesson["labels"],
        time=lesson["time"] or "",
        frames=lesson["frames"],
        used=lesson["used"],
        dropped_frames=[number for number, _ in dropped],
        dropped_reasons=[reason for _, reason in dropped],
    )
