"""The learner's memory and the detector's queue, through their services."""

import tempfile
from collections import defaultdict
from typing import IO, Any

from fewshot_detection_ros import srv
from fewshot_detection_ros.memory.catalogue import (
    BoxEntry,
    ChangeEntry,
    FrameEntry,
    LessonEntry,
    ObjectEntry,
    Overview,
)
from fewshot_detection_ros.memory.sightings import Sighting
from fewshot_detection_ros.nodes.remote.peers import Peer


class RemoteMemory:
    def __init__(self, learner: Peer) -> None:
        self._call = learner.call

    def overview(self) -> Overview:
        answer = self._call(srv.Overview, "overview")
        return Overview(
            objects=list(map(_object, answer.objects)), undo=answer.undo, redo=answer.redo
        )

    def changes(self) -> dict[str, list[ChangeEntry]]:
        answer = self._call(srv.ListChanges, "list_changes")
        return {
            way: [
                ChangeEntry(model_version=e.model_version, description=e.description)
                for e in changes
            ]
            for way, changes in (("undo", answer.undo), ("redo", answer.redo))
        }

    def lessons(self) -> list[LessonEntry]:
        return list(map(_lesson, self._call(srv.ListLessons, "list_lessons").lessons))

    def frames(self, lesson_id: int) -> list[FrameEntry]:
        return list(map(_frame, self._call(srv.ListFrames, "list_frames", lesson=lesson_id).frames))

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


def _object(message: Any) -> ObjectEntry:
    return ObjectEntry(
        label=message.label,
        frames=message.frames,
        cover=_frame(message.cover),
        confused_with=list(message.confused_with),
    )


def _frame(message: Any) -> FrameEntry:
    return FrameEntry(
        lesson=message.lesson,
        number=message.number,
        picture=message.picture,
        boxes=[BoxEntry(label=box.label, xyxy=box.xyxy.tolist()) for box in message.boxes],
        dropped=message.dropped,
    )


def _lesson(message: Any) -> LessonEntry:
    dropped = defaultdict(list)
    for number, reason in zip(message.dropped_frames, message.dropped_reasons, strict=True):
        dropped[reason].append(number)
    return LessonEntry(
        id=message.id,
        kind=message.kind,
        labels=list(message.labels),
        frames=message.frames,
        used=message.used,
        time=message.time or None,
        dropped=dict(dropped),
        not_stored={},
    )
