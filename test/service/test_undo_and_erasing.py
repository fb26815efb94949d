"""An undo takes back the change that was meant, and erasing takes only what was meant."""

import resource
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from painted import cell, picture

from fewshot_detection_ros import Detections, FewshotError
from fewshot_detection_ros.heads import HEADS
from fewshot_detection_ros.memory import jpeg
from fewshot_detection_ros.memory.sightings import SightingQueue


def trace(paint, seed=0):
    """Some bytes of a taught picture."""
    return jpeg.encode(picture(seed, **{paint: 7}))[-200:-180]


def test_an_undo_that_names_its_change_takes_back_no_other(detector, open_memory, act):
    mine = act.teach(detector, "mug")
    theirs = act.teach(open_memory(), "ball")
    with pytest.raises(FewshotError, match='first undo the lesson on "ball"'):
        detector.undo(mine)
    detector.undo(theirs)
    with pytest.raises(FewshotError, match="no longer there to undo"):
        detector.undo(theirs)
    assert list(detector.objects()) == ["mug"]
    detector.undo(detector.redo())
    detector.undo(mine)
    assert detector.objects() == {}


def test_an_undo_spares_a_change_that_lands_while_it_trains(
    detector, open_memory, act, monkeypatch
):
    def train_slowly(*arguments):
        monkeypatch.setattr(HEADS["falkon"], "train", train)
        act.teach(open_memory(), "book")
        return train(*arguments)

    act.teach(detector, "mug")
    act.teach(detector, "ball")
    train = HEADS["falkon"].train
    monkeypatch.setattr(HEADS["falkon"], "train", train_slowly)
    with pytest.raises(FewshotError, match='first undo the lesson on "book"'):
        detector.undo()
    assert list(detector.objects()) == ["ball", "book", "mug"]


def test_an_undo_of_an_erasure_takes_back_nothing_else(detector, act):
    act.teach(detector, "mug")
    act.teach(detector, "ball")
    with pytest.raises(FewshotError, match="no longer there to undo"):
        detector.undo(detector.forget("ball"))
    assert list(detector.objects()) == ["mug"]


def test_erasing_one_object_leaves_the_history_of_the_others(detector, act, on_disk):
    act.teach(detector, "ball", label="orb")
    act.teach(detector, "mug", range(10, 13))
    detector.remove(1, 0)
    detector.rename("orb", "sphere")
    detector.remove(2, 0)
    act.teach(detector, "ball", [5], label="globe")
    detector.rename("globe", "sphere", merge=True)
    detector.rename("mug", "orb")
    assert all(trace("ball", seed) in on_disk() for seed in (0, 1, 2, 5))
    detector.forget("sphere")
    assert not any(trace("ball", seed) in on_disk() for seed in (0, 1, 2, 5))
    assert not any(name in on_disk() for name in (b"sphere", b"globe"))
    assert detector.objects() == {"orb": 2}
    for objects in ({"mug": 2}, {"mug": 3}, {}):
        detector.undo()
        assert detector.objects() == objects


def test_erasing_spares_an_object_that_once_had_the_name(detector, act):
    act.teach(detector, "mug")
    detector.rename("mug", "old mug")
    act.teach(detector, "ball", label="mug")
    detector.forget("mug")
    assert detector.undo().message == 'Undid renaming "mug" to "old mug".'
    assert (detector.objects(), act.found(detector)) == ({"mug": 3}, ["mug"])


def test_erasing_reaches_past_a_box_that_was_given_to_another_object(detector, act, on_disk):
    act.teach(detector, "mug", [0, 1])
    act.teach(detector, "mug", [5])
    detector.remove(2)
    detector.rebox(1, 0, cell(7), "cup")
    detector.forget("mug")
    assert (trace("mug", 5) in on_disk(), detector.objects()) == (False, {"cup": 1})
    assert b"mug" not in on_disk()


def test_erasing_takes_a_box_from_before_it_was_relabelled(detector, act, on_disk):
    detector.teach([picture(0, mug=7), picture(0, ball=7)], "mug", [cell(7)] * 2)
    detector.rebox(1, 1, cell(7), "ball")
    detector.forget("ball")
    assert (trace("mug") in on_disk(), trace("ball") in on_disk()) == (True, False)


@pytest.mark.parametrize("erase", [lambda d: d.forget("ball"), lambda d: d.remove(2, erase=True)])
@pytest.mark.parametrize("take_out", [lambda d: d.remove(2), lambda d: d.undo()])
def test_what_only_an_undo_could_bring_back_can_be_erased(detector, act, on_disk, take_out, erase):
    act.teach(detector, "mug")
    act.teach(detector, "ball")
    take_out(detector)
    assert trace("ball") in on_disk()
    erase(detector)
    assert trace("ball") not in on_disk()
    with pytest.raises(FewshotError, match=r"no object called|no lesson 2"):
        erase(detector)


def test_erasing_a_frame_takes_the_removed_copies_of_its_picture_too(detector, act, on_disk):
    act.teach(detector, "mug", [0])
    detector.remove(1)
    act.teach(detector, "mug", [0, 1])
    detector.remove(2, 0, erase=True)
    assert (trace("mug", 0) in on_disk(), trace("mug", 1) in on_disk()) == (False, True)


@pytest.fixture
def queue(detector, act, tmp_path):
    """It has a doubtful sighting of the mug."""
    act.teach(detector, "ball")
    detector.backup(tmp_path / "backup")
    act.teach(detector, "mug")
    queue = SightingQueue(tmp_path / "memory")
    queue.offer(picture(0, book=7), Detections.of(cell(7), ["mug"], [0.5]), np.eye(1), most=5)
    return queue


def test_sightings_follow_a_rename_through_undo_and_redo(detector, queue, on_disk):
    detector.rename("mug", "cup")
    for step, label in ((detector.undo, "mug"), (detector.redo, "cup"), (detector.undo, "mug")):
        step()
        assert [each.label for each in detector.sightings()] == [label]
    detector.forget("mug")
    assert trace("book") not in on_disk()


@pytest.mark.parametrize("way", ["undo", "remove", "restore"])
def test_sightings_go_whichever_way_their_object_goes(detector, queue, on_disk, tmp_path, way):
    assert trace("book") in on_disk()
    getattr(detector, way)(*{"remove": [2], "restore": [tmp_path / "backup"]}.get(way, []))
    assert trace("book") not in on_disk()


def test_a_damaged_queue_stops_neither_detecting_nor_erasing(open_memory, queue, on_disk):
    def damage():
        queue.path.write_bytes(b"ruined" + sound[6:])

    sound, detector = queue.path.read_bytes(), open_memory(keep_doubtful=5)
    scenes = (picture(n, mug=1, ball=2).clip(0, 200 - n) for n in range(0, 60, 10))
    damage()
    assert all(len(detector.detect(each, threshold=0)) for each in scenes)
    assert len(detector.sightings()) > 0
    damage()
    assert detector.forget("mug").message.startswith('Forgot "mug".')
    assert trace("book") not in on_disk()


@pytest.mark.parametrize(
    "damage",
    [
        "DROP TABLE history",
        "ALTER TABLE pictures RENAME TO pictores",
        "ALTER TABLE lessons RENAME COLUMN data TO dota",
        "ALTER TABLE models ADD COLUMN more",
        "UPDATE sqlite_master SET sql = replace(sql, 'PRIMARY', 'PRIMARX')",
    ],
)
def test_a_backup_is_restored_over_a_damaged_schema(detector, act, open_memory, tmp_path, damage):
    act.teach(detector, "mug")
    detector.backup(tmp_path / "backup")
    with closing(sqlite3.connect(tmp_path / "memory/memory.sqlite3")) as database, database:
        database.execute("PRAGMA writable_schema = ON")
        database.execute(damage)
    assert "The damaged memory is in" in open_memory().restore(tmp_path / "backup").message
    assert act.found(open_memory()) == ["mug"]


def test_a_restore_that_runs_out_of_disk_leaves_the_damaged_memory(detector, act, tmp_path):
    act.teach(detector, "mug")
    detector.backup(tmp_path / "backup")
    path = tmp_path / "memory/memory.sqlite3"
    path.write_text("ruined " * 100)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**15, limits[1]))
    try:
        with pytest.raises(FewshotError, match="cannot use the memory"):
            detector.restore(tmp_path / "backup")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {each.name for each in path.parent.iterdir()} == {"cache", path.name}
    with pytest.raises(FewshotError, match="damaged"):
        detector.objects()
