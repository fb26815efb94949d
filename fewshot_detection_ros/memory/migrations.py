"""Bringing an earlier release's memory to the present format, inside the caller's transaction."""

import hashlib
import json
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from safetensors import SafetensorError, deserialize

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.memory.contents import Contents, DamagedError
from fewshot_detection_ros.memory.history import History, Recipe, State
from fewshot_detection_ros.memory.lessons import StoredBox, StoredFrame, StoredLesson, digest_of


def migrate(database: sqlite3.Connection, path: Path, version: int) -> None:
    for step in STEPS[version - 1 :]:
        step(database, path)
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _from_format_1(database: sqlite3.Connection, path: Path) -> None:
    """Its features and its model are left behind, since training has changed."""
    run = database.execute
    lessons = run("SELECT id, correction, undoable FROM lessons ORDER BY id").fetchall()
    frames = run("SELECT id, lesson FROM frames ORDER BY lesson, id").fetchall()
    boxes = run(
        "SELECT id, frame, label, ignored, x1, y1, x2, y2 FROM boxes ORDER BY id"
    ).fetchall()
    version, model = run("SELECT version, data FROM model").fetchone() or (0, b"")
    sealed = json.dumps([lessons, frames, boxes, version], default=repr).encode()
    if run("SELECT digest FROM seal").fetchall() != [(hashlib.sha256(sealed).hexdigest(),)]:
        raise DamagedError(path, "its lessons, boxes and labels do not match their digest")
    for table in ("regions", "summaries", "model", "seal", "boxes", "lessons"):
        run(f"DROP TABLE {table}")
    contents = Contents(database, path)
    contents.create()

    boxes_of = defaultdict(list)
    frames_of = defaultdict[int, list[StoredFrame]](list)
    for _, frame, label, ignored, *xyxy in boxes:
        boxes_of[frame].append(StoredBox(label, tuple(xyxy), bool(ignored)))
    for frame, lesson in frames:
        (blob,) = run("SELECT CAST(jpeg AS BLOB) FROM frames WHERE id = ?", [frame]).fetchone()
        jpeg = blob[:-4]
        crc = int.from_bytes(blob[-4:], "little")
        digest = digest_of(jpeg if zlib.crc32(jpeg, lesson) == crc else blob)  # damage stays damage
        contents.add_picture(jpeg, digest)
        frames_of[lesson].append(StoredFrame(len(frames_of[lesson]), digest, (*boxes_of[frame],)))
    run("DROP TABLE frames")

    stored = []
    taught: set[str] = set()
    for number, correction, _ in lessons:
        new = StoredLesson(id=number, frames=tuple(frames_of[number]), correction=bool(correction))
        taught.update([] if correction else new.labels)
        absent = () if all(frame.shown for frame in new.frames) else tuple(sorted(taught))
        stored.append(replace(new, absent=absent))

    undoable = {number for number, _, can_undo in lessons if can_undo}  # the last ones
    final = tuple(each for each in stored if each.frames and each.id not in undoable)
    first = State("forgetting an object" if final else "", final, _recipe_in(model))
    history = History((first,), last_lesson=max((each.id for each in final), default=0))
    for lesson in stored:
        if lesson.id in undoable:
            history = history.then(lesson.title, [*history.lessons, lesson])
    contents.store(replace(history, version=version))


def _recipe_in(model: bytes) -> Recipe:
    """A model of format 1 is 40 bytes, safetensors and a CRC. A damaged one costs only this."""
    try:
        about = dict(deserialize(model[40:-4]))["about"]["data"]
        _, _, head, _, settings = json.loads(about)
        return Recipe.from_json(head, settings)
    except (FewshotError, LookupError, SafetensorError, TypeError, ValueError):
        return Recipe()


STEPS: list[Callable[[sqlite3.Connection, Path], None]] = [_from_format_1]
FORMAT_VERSION = len(STEPS) + 1
