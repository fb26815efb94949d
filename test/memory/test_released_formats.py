"""Each format_N.sqlite3 was taught coloured squares by its own release. Never make one again."""

import os
import shutil
import signal
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from fewshot_detection_ros import FewshotError, ObjectDetector
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.jpeg import decode
from fewshot_detection_ros.sources.datasets import read_dataset

FIRST = Path(__file__).parent / "format_1.sqlite3"
RED, BLUE, GREEN, GREY = (200, 40, 40), (40, 40, 200), (40, 200, 40), (128, 128, 128)
SQUARES = [(RED, 8), (RED, 32), (BLUE, 16), (GREEN, 24), (GREY, 8)]  # colour and left edge


@pytest.fixture
def memory(tmp_path):
    memory = Memory(tmp_path)
    shutil.copyfile(FIRST, memory.path)
    return memory


@pytest.fixture
def detector(memory, tiny_settings):
    return ObjectDetector(memory.folder, **vars(tiny_settings))


def query(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def as_released(path):
    """Each frame's lesson, whether that is a correction, its picture and its boxes."""
    frames = "SELECT f.id, lesson, correction, jpeg FROM frames f JOIN lessons l ON l.id = lesson"
    boxes = query(path, "SELECT frame, label, ignored, x1, y1, x2, y2 FROM boxes ORDER BY id")
    return [
        (lesson, bool(correction), jpeg[:-4], [box[1:] for box in boxes if box[0] == frame])
        for frame, lesson, correction, jpeg in sorted(query(path, frames))
    ]


def as_now(memory):
    with memory.reading() as contents:
        return [
            (e.id, e.correction, contents.jpeg(f), [(b.label, b.ignored, *b.xyxy) for b in f.boxes])
            for e in contents.history.lessons
            for f in e.frames
        ]


def migrate(memory):
    with memory.changing():
        pass


def test_it_opens_whole_and_reading_leaves_it_as_it_is(memory, detector):
    assert (detector.objects(), memory.history().version) == ({"mug": 2, "茶碗": 1}, 4)
    frames = as_now(memory)
    for (_, _, jpeg, _), (colour, left) in zip(frames, SQUARES, strict=True):
        assert decode(jpeg)[15, left + 3] == pytest.approx(colour, abs=8)
    assert [(lesson, correction, boxes) for lesson, correction, _, boxes in frames] == [
        (1, False, [("mug", False, 8, 12, 32, 36)]),
        (1, False, [("mug", False, 32, 12, 56, 36)]),
        (2, False, [("茶碗", False, 16, 12, 40, 36), ("mug", True, 0, 0, 8.5, 8)]),
        (3, True, [("mug", False, 24, 12, 48, 36)]),
        (4, True, []),
    ]
    assert [each["used"] > 0 for each in detector.lessons()] == [True] * 4
    assert set(detector.detect(decode(frames[0][2]), threshold=0).labels) == {"mug", "茶碗"}
    assert memory.path.read_bytes() == FIRST.read_bytes()


def test_its_first_change_migrates_it_and_its_lessons_can_be_undone(memory, detector):
    before = as_released(memory.path)
    assert detector.undo().model_version == 5
    assert (query(memory.path, "PRAGMA user_version"), as_now(memory)) == ([(2,)], before[:-1])
    detector.redo()
    assert as_now(memory) == before
    assert memory.history().lessons[-1].absent == ("mug", "茶碗")


def test_a_change_that_fails_leaves_it_in_its_own_format(memory, detector):
    with pytest.raises(FewshotError, match="already an object"):
        detector.rename("mug", "茶碗")
    assert as_released(memory.path) == as_released(shutil.copy(FIRST, memory.folder / "first"))


def test_a_kill_before_any_statement_of_the_migration_loses_nothing(memory):
    def die_at(statement):
        numbers, connect = count(), sqlite3.connect

        def doomed(*arguments, **options):
            database = connect(*arguments, **options)
            database.execute("PRAGMA cache_size = 1")  # so that its work reaches the disk early
            database.set_trace_callback(
                lambda _: next(numbers) == statement and os.kill(os.getpid(), signal.SIGKILL)
            )
            return database

        sqlite3.connect = doomed

    before, formats = as_released(memory.path), []
    for statement in count():
        for path in memory.folder.iterdir():
            path.unlink()
        shutil.copyfile(FIRST, memory.path)
        if (child := os.fork()) == 0:
            try:
                die_at(statement)
                migrate(Memory(memory.folder))
            finally:
                os._exit(0)
        killed = os.waitpid(child, 0)[1] == signal.SIGKILL
        assert as_now(Memory(memory.folder)) == before, statement
        formats += query(memory.path, "PRAGMA user_version")[0]
        migrate(Memory(memory.folder))
        assert as_now(Memory(memory.folder)) == before, statement
        if not killed:
            break
    assert (formats.count(1) > 30, formats[-2:]) == (True, [2, 2])


def test_damage_is_not_migrated_into_soundness(memory, detector):
    query(memory.path, "UPDATE frames SET jpeg = substr(jpeg, 2) WHERE id = 3")
    migrate(memory)
    with pytest.raises(FewshotError, match=r"a picture of .*茶碗"):
        detector.retrain()
    detector.forget("茶碗")
    shutil.copyfile(FIRST, memory.path)
    query(memory.path, "UPDATE boxes SET x1 = 0")
    with pytest.raises(FewshotError, match="do not match their digest"):
        migrate(memory)


def test_the_first_release_s_own_memory(data, networks, tmp_path):
    memory = Memory(tmp_path)
    shutil.copyfile(data / "released/format_1/memory.sqlite3", memory.path)
    before, size, detector = (
        as_released(memory.path),
        memory.path.stat().st_size,
        ObjectDetector(tmp_path),
    )
    test = read_dataset(data / "icub/test.json")
    for frame in [each for each in test if each.objects.labels[0] in detector.objects()][::10]:
        assert list(detector.detect(frame.image_rgb).labels) == list(frame.objects.labels)
    migrate(memory)
    assert as_now(memory) == before
    assert memory.path.stat().st_size < size / 10


def test_format_2_opens_whole_with_its_history(memory, detector):
    shutil.copyfile(FIRST.with_name("format_2.sqlite3"), memory.path)
    before = memory.path.read_bytes()
    frames = as_now(memory)
    assert [(lesson, correction, boxes) for lesson, correction, _, boxes in frames] == [
        (1, False, [("mug", False, 8, 12, 32, 36)]),
        (1, False, [("mug", False, 32, 12, 56, 36)]),
        (2, False, [("茶碗", False, 16, 12, 40, 36), ("mug", True, 0, 0, 8.5, 8)]),
        (3, True, [("mug", False, 24, 12, 48, 36)]),
    ]
    bowl = memory.history().lesson(2).frames[0].objects_in_full()
    assert (bowl.mask(0).area, bowl.sizes_m.tolist()) == (24 * 24, [[0.12, 0.03]])
    assert "茶碗" in detector.detect(decode(frames[2][2]), threshold=0).labels
    assert memory.path.read_bytes() == before

    detector.undo(detector.redo())
    assert detector.undo().message == "Undid removing frame 1 of lesson 1."
    assert detector.undo().message == 'Undid renaming "cup" to "mug".'
    assert detector.objects() == {"cup": 3, "茶碗": 1}
    assert memory.history().recipe.settings.centres == 50


def test_the_second_release_s_own_memory(data, networks, tmp_path):
    shutil.copyfile(data / "released/format_2/memory.sqlite3", tmp_path / "memory.sqlite3")
    detector = ObjectDetector(tmp_path)
    frames = as_now(Memory(tmp_path))
    _, _, jpeg, boxes = frames[0]
    assert list(detector.detect(decode(jpeg)).labels) == [boxes[0][0]]
    detector.undo()
    assert len(as_now(Memory(tmp_path))) == len(frames) + 1
