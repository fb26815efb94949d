"""The services that look into the learner's memory, and into the detector's sightings.

Each set has a thread of its own, so that it waits for no lesson and holds up no callback.
"""

from array import array
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from typing import IO, Any
from uuid import uuid4

from std_msgs.msg import Header

from fewshot_detection_ros import msg, srv
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.memory.catalogue import FrameEntry, LessonEntry, ObjectEntry
from fewshot_detection_ros.memory.sightings import SightingQueue
from fewshot_detection_ros.msg import LabelledBox, ObjectSummary, TaughtFrame, TaughtLesson
from fewshot_detection_ros.nodes.conversions import image_message, jpeg_message
from fewshot_detection_ros.nodes.managed import Fields, ManagedNode
from fewshot_detection_ros.service.reader import MemoryReader

PIECE_BYTES = 1 << 20


class ReadingServices:
    def __init__(self, node: ManagedNode, reader: MemoryReader) -> None:
        self._node = node
        self._reader = reader
        self._packed: tuple[str, IO[bytes]] = "", BytesIO()  # with its ticket
        thread = node.resources.enter_context(ThreadPoolExecutor(1, "reader"))
        node.service(srv.ListObjects, "list_objects", self._list_objects)
        node.service_on(thread, srv.ListLessons, "list_lessons", self._list_lessons)
        node.service_on(thread, srv.ListChanges, "list_changes", self._list_changes)
        node.service_on(thread, srv.ListFrames, "list_frames", self._list_frames)
        node.service_on(thread, srv.Overview, "overview", self._overview)
        node.service_on(thread, srv.GetPicture, "get_picture", self._get_picture)
        node.service_on(thread, srv.Pack, "pack", self._pack)
        node.service_on(thread, srv.Show, "show", self._show)

    async def _list_objects(self, _: Any) -> Fields:
        history = self._reader.learner.memory.history()
        objects = [msg.TaughtObject(label=name, frames=n) for name, n in history.objects.items()]
        return {"objects": objects, "model_version": history.version}

    def _list_lessons(self, _: Any) -> Fields:
        return {"lessons": list(map(_lesson_message, self._reader.lessons()))}

    def _list_changes(self, _: Any) -> Fields:
        changes = self._reader.changes()
        return {way: [msg.Change(**each) for each in changes[way]] for way in changes}

    def _list_frames(self, request: srv.ListFrames.Request) -> Fields:
        return {"frames": list(map(_frame_message, self._reader.frames(request.lesson)))}

    def _overview(self, _: Any) -> Fields:
        overview = self._reader.overview()
        return {**overview, "objects": list(map(_object_message, overview["objects"]))}

    def _get_picture(self, request: srv.GetPicture.Request) -> Fields:
        return {"image": jpeg_message(self._reader.picture(request.picture))}

    def _show(self, request: srv.Show.Request) -> Fields:
        sheet = self._reader.show(request.label or None, request.lesson or None)
        header = Header(stamp=self._node.get_clock().now().to_msg())
        return {"image": image_message(header, sheet)}

    def _pack(self, request: srv.Pack.Request) -> Fields:
        if not request.ticket:
            self._packed = uuid4().hex, self._reader.pack(request.format)
        ticket, file = self._packed
        if request.ticket not in ("", ticket):
            raise FewshotError("another download has begun since; start this one again")
        data = file.read(PIECE_BYTES)
        if len(data) < PIECE_BYTES:
            self._packed = "", BytesIO()
        return {"ticket": self._packed[0], "data": array("B", data)}


def serve_sightings(node: ManagedNode, queue: SightingQueue) -> None:
    def list_sightings(_: Any) -> Fields:
        return {"sightings": [msg.Sighting(**vars(each)) for each in queue.sightings()]}

    def get_sighting(request: srv.GetSighting.Request) -> Fields:
        return {"image": jpeg_message(queue.jpeg(request.id))}

    def drop_sighting(request: srv.DropSighting.Request) -> Fields:
        queue.remove(request.id)
        return {}

    thread = node.resources.enter_context(ThreadPoolExecutor(1, "review"))
    node.service_on(thread, srv.ListSightings, "list_sightings", list_sightings)
    node.service_on(thread, srv.GetSighting, "get_sighting", get_sighting)
    node.service_on(thread, srv.DropSighting, "drop_sighting", drop_sighting)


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
