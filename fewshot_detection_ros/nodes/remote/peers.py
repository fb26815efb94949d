"""The learner and the detector as other threads call them: through their services."""

import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import IO, Any

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.task import Future

from fewshot_detection_ros import srv
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.memory.catalogue import ChangeEntry, FrameEntry, LessonEntry, Overview
from fewshot_detection_ros.memory.sightings import Sighting
from fewshot_detection_ros.nodes.managed import DISCOVERY_S, REQUESTS, ManagedNode

GONE_AFTER_S = 4.0  # without diagnostics. DDS takes far longer to miss a node that was killed


class Peer:
    """It is whichever node publishes `topic`, under any name."""

    def __init__(self, node: ManagedNode, role: str, topic: str) -> None:
        self.name = ""
        self.diagnosis = DiagnosticStatus()
        self._node = node
        self._role = role
        self._topic = topic
        self._clients: dict[str, Any] = {}
        self._lock = threading.Lock()
        self._heard_at = time.monotonic()
        node.resources.callback(self._close)

    @property
    def present(self) -> bool:
        return bool(self.name) and time.monotonic() < self._heard_at + GONE_AFTER_S

    def look(self) -> None:
        """Finds it on the graph. One that is there has a moment to send its diagnostics."""
        self._heard_at = time.monotonic()
        self.name = next(iter(self._names()), "")

    def hear(self, diagnoses: Iterable[DiagnosticStatus]) -> None:
        names = self._names()
        for each in diagnoses:
            if each.name in names:
                self.name = each.name
                self.diagnosis = each
                self._heard_at = time.monotonic()

    def call(self, kind: Any, name: str, /, **fields: Any) -> Any:
        """The response. One without `success` is raised."""
        with self._lock:
            if name not in self._clients:
                self._clients[name] = self._node.create_client(kind, name, qos_profile=REQUESTS)
            client = self._clients[name]
        deadline = time.monotonic() + DISCOVERY_S
        while not client.service_is_ready():
            if time.monotonic() > deadline or not self._node.active:
                raise FewshotError(f"no {self._role} is running")
            time.sleep(0.01)
        response = self._result_of(client.call_async(kind.Request(**fields)))
        if not getattr(response, "success", True):
            raise FewshotError(response.message)
        return response

    def _result_of(self, future: Future) -> Any:
        """Training may take minutes, so it waits for as long as the node shows signs of life."""
        done = threading.Event()
        asked_at = time.monotonic()
        future.add_done_callback(lambda _: done.set())
        while not done.wait(0.1):
            if not self._node.active:
                raise FewshotError("the console is not active")
            if time.monotonic() > max(asked_at, self._heard_at) + 2 * GONE_AFTER_S:
                raise FewshotError(f"the {self._role} did not answer")
        return future.result()

    def _names(self) -> list[str]:
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        return [f"{each.node_namespace.rstrip('/')}/{each.node_name}" for each in publishers]

    def _close(self) -> None:
        for client in self._clients.values():
            self._node.destroy_client(client)


class RemoteMemory:
    def __init__(self, learner: Peer) -> None:
        self._call = learner.call

    def overview(self) -> Overview:
        return _plain(self._call(srv.Overview, "overview"))

    def changes(self) -> dict[str, list[ChangeEntry]]:
        return _plain(self._call(srv.ListChanges, "list_changes"))

    def lessons(self) -> list[LessonEntry]:
        lessons = _plain(self._call(srv.ListLessons, "list_lessons").lessons)
        for lesson in lessons:
            dropped = defaultdict(list)
            for number, why in zip(
                lesson["dropped_frames"], lesson["dropped_reasons"], strict=True
            ):
                dropped[why].append(number)
            lesson.update(time=lesson["time"] or None, dropped=dict(dropped), not_stored={})
        return lessons

    def frames(self, lesson_id: int) -> list[FrameEntry]:
        return _plain(self._call(srv.ListFrames, "list_frames", lesson=lesson_id).frames)

    def picture(self, name: str) -> bytes:
        return bytes(self._call(srv.GetPicture, "get_picture", picture=name).image.data)

    def pack(self, format_name: str) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (it is the caller's)
        piece = self._call(srv.Pack, "pack", format=format_name)
        file.write(piece.data)
        while piece.ticket:
            piece = self._call(srv.Pack, "pack", ticket=piece.ticket)
            file.write(piece.data)
        file.seek(0)
        return file


class RemoteQueue:
    def __init__(self, detector: Peer) -> None:
        self._call = detector.call

    def sightings(self) -> list[Sighting]:
        return [
            Sighting(each.id, each.label, each.score, each.time, tuple(each.box_xyxy))
            for each in self._call(srv.ListSightings, "list_sightings").sightings
        ]

    def jpeg(self, sighting_id: int) -> bytes:
        return bytes(self._call(srv.GetSighting, "get_sighting", id=sighting_id).image.data)

    def remove(self, sighting_id: int) -> None:
        self._call(srv.DropSighting, "drop_sighting", id=sighting_id)


def _plain(value: Any) -> Any:
    """A message as dictionaries and lists."""
    if hasattr(value, "get_fields_and_field_types"):
        names = value.get_fields_and_field_types().keys() - {"success", "message"}
        return {name: _plain(getattr(value, name)) for name in names}
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value
