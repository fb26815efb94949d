"""Ordinary use loses nothing, and reading changes nothing."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from painted import PaintedNetworks, cell, picture

from fewshot_detection_ros import FewshotError
from fewshot_detection_ros.core.drawing import colour_of
from fewshot_detection_ros.heads import HEADS
from fewshot_detection_ros.memory import cache, contact_sheet, database, history
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.service.edits import Rebox


@pytest.fixture
def memory(tmp_path):
    return Memory(tmp_path / "memory")


def jpegs(memory, lesson):
    with memory.reading() as contents:
        return [contents.jpeg(frame) for frame in contents.history.lesson(lesson).frames]


def test_undo_takes_back_a_rename_and_not_the_lesson(detector, act):
    act.teach(detector, "mug")
    detector.rename("mug", "茶碗")
    assert detector.undo().message == 'Undid renaming "mug" to "茶碗".'
    assert (detector.objects(), act.found(detector)) == ({"mug": 3}, ["mug"])


def test_undo_takes_back_a_retraining_and_not_the_lesson(open_memory, detector, act, memory):
    act.teach(detector, "mug")
    open_memory(head="reweighting").retrain()
    detector.undo()
    assert (detector.objects(), memory.history().recipe.head) == ({"mug": 3}, "falkon")


def test_redo_brings_it_back_until_the_next_change(detector, act):
    act.teach(detector, "mug")
    detector.undo()
    assert detector.redo().message == 'Redid the lesson on "mug".'
    assert act.found(detector) == ["mug"]
    detector.undo()
    act.teach(detector, "ball")
    with pytest.raises(FewshotError, match="nothing to redo"):
        detector.redo()


def test_renaming_needs_no_networks_and_keeps_every_score(open_memory, detector, act, painted):
    act.teach(detector, "ball")
    act.teach(detector, "mug")
    before = detector.detect(picture(9, mug=1, ball=2))
    open_memory(region_network="never loaded").rename("ball", "zebra")
    after = detector.detect(picture(9, mug=1, ball=2))
    assert "never loaded" not in painted
    assert list(after.labels) == [label.replace("ball", "zebra") for label in before.labels]
    assert after.scores.tolist() == before.scores.tolist()


def test_two_names_for_one_object_are_joined_only_on_request(detector, act):
    act.teach(detector, "mug")
    act.teach(detector, "mug", range(3, 6), label="cup")
    with pytest.raises(FewshotError, match="already an object"):
        detector.rename("cup", "mug")
    detector.rename("cup", "mug", merge=True)
    assert (detector.objects(), act.found(detector)) == ({"mug": 6}, ["mug"])


def test_lessons_say_which_frames_are_dropped_and_why(detector):
    pictures = [picture(seed, mug=7, stranger=20) for seed in range(7)]
    detector.teach([*pictures, pictures[0]], "mug", [cell(7)] * 6 + [cell(20), cell(7)])
    detector.correct(picture(8, book=3))
    first, second = detector.lessons()
    assert first | {"time": first["time"][:2]} == {
        "id": 1,
        "kind": "lesson",
        "labels": ["mug"],
        "frames": 7,
        "used": 6,
        "time": "20",
        "dropped": {"unlike the rest": [6]},
        "not_stored": {"already taught": 1},
    }
    assert (second["kind"], second["labels"], second["used"]) == ("correction", [], 1)

    sheet = detector.show("mug")
    step = contact_sheet.SIDE + contact_sheet.GAP
    tiles = [sheet[:, left : left + step] for left in range(0, 7 * step, step)]
    assert [(tile == colour_of("mug")).all(axis=2).any() for tile in tiles] == [True] * 6 + [False]

    detector.rebox(1, 6, cell(7))
    assert detector.lessons()[0]["dropped"] == {}


def test_a_frame_keeps_its_number_when_others_go(detector, act, memory):
    act.teach(detector, "mug")
    last = jpegs(memory, 1)[2]
    detector.remove(1, 0)
    detector.remove(1, 1)
    assert jpegs(memory, 1) == [last]
    assert detector.remove(1, 2).message.endswith('Nothing is left of "mug".')


def test_a_box_can_be_given_to_another_object(detector, act):
    detector.teach(picture(0, mug=7, ball=9), "mug", [cell(7), cell(9)])
    detector.rebox(1, 0, np.add(cell(9), 1), label="ball")
    assert act.found(detector) == ["ball", "mug"]


def test_the_box_that_is_named_is_mended_though_the_new_one_lies_on_another(detector):
    detector.teach(picture(0, mug=7, ball=9), "mug", [cell(7), cell(9)])
    detector._apply(Rebox(1, 0, tuple(np.add(cell(9), 8)), which=0))
    (frame,) = detector._reader.frames(1)
    assert [box["xyxy"] for box in frame["boxes"]] == [list(np.add(cell(9), 8)), cell(9)]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda d: d.remove(9), "no lesson 9"),
        (lambda d: d.remove(1, 3), "no frame 3"),
        (lambda d: d.remove(1, -1), "no frame -1"),
        (lambda d: d.rebox(1, 0, [500, 0, 600, 9]), "outside the 192x128"),
        (lambda d: d.rebox(1, 0, [cell(1), cell(2)]), "one box"),
        (lambda d: d.rebox(1, 0, cell(1), "\u200b"), "no visible"),
        (lambda d: d.rename("mug", "\u2060"), "no visible"),
        (lambda d: d.rename("mug", "mug", merge=True), "itself"),
        (lambda d: d.show(), "label or a lesson"),
        (lambda d: d.show("jug"), 'the memory has "mug"'),
        (lambda d: d.redo(), "nothing to redo"),
        (lambda d: d.merge("nowhere"), "no memory or backup"),
    ],
)
def test_a_mistake_changes_nothing(detector, act, memory, call, cause):
    act.teach(detector, "mug")
    before = memory.path.read_bytes()
    with pytest.raises(FewshotError, match=cause):
        call(detector)
    assert memory.path.read_bytes() == before


@pytest.mark.parametrize("settings", [{"head": "reweighting"}, {"region_network": "others"}])
def test_detecting_stores_no_model(open_memory, detector, act, memory, settings):
    act.teach(detector, "mug")
    before = memory.path.read_bytes()
    assert act.found(open_memory(**settings)) == ["mug"]
    assert memory.path.read_bytes() == before


def test_a_model_that_is_not_stored_is_trained_once(open_memory, detector, act, monkeypatch):
    act.teach(detector, "mug")
    act.found(open_memory(head="reweighting"))
    monkeypatch.delattr(HEADS["reweighting"], "train")
    assert act.found(open_memory(head="reweighting")) == ["mug"]


def test_each_setting_holds_until_it_is_given_again(open_memory, act, memory):
    def after(**settings):
        open_memory(**settings).retrain()
        recipe = memory.history().recipe
        return recipe.head, recipe.settings.centres, recipe.settings.negatives

    act.teach(open_memory(centres=50), "mug")
    assert after(negatives="random") == ("falkon", 50, "random")
    assert after(head="reweighting") == ("reweighting", 50, "random")
    assert after(centres=800) == ("reweighting", 800, "random")


def test_another_lesson_lands_while_the_networks_run(open_memory, detector, act, monkeypatch):
    def describe(self, images_rgb):
        if self.identity == "slow" and "ball" not in detector.objects():
            act.teach(detector, "ball")
        return [self(image_rgb) for image_rgb in images_rgb]

    act.teach(detector, "mug")
    monkeypatch.setattr(database, "WRITER_WAIT_S", 0.1)
    monkeypatch.setattr(PaintedNetworks, "describe", describe)
    slow = open_memory(region_network="slow")
    slow.retrain()
    assert act.found(slow) == ["ball", "mug"]


@pytest.mark.parametrize("erase", [lambda d: d.forget("ball"), lambda d: d.remove(2, erase=True)])
def test_erasing_returns_the_space_and_leaves_no_trace(detector, act, memory, on_disk, erase):
    act.teach(detector, "mug")
    size = len(on_disk())
    act.teach(detector, "ball", range(10, 40))
    erased = jpegs(memory, 2)
    with closing(sqlite3.connect(memory.path)) as other:  # keeps the write-ahead log from going
        other.execute("SELECT count(*) FROM history").fetchall()
        erase(detector)
        left = on_disk()
    assert b'"ball"' not in left
    assert not any(jpeg[-200:-180] in left for jpeg in erased)
    assert len(on_disk()) < 1.1 * size
    assert detector.undo().message == 'Undid the lesson on "mug".'


def test_what_is_removed_is_erased_once_it_is_too_old_to_undo(
    detector, act, memory, on_disk, monkeypatch
):
    monkeypatch.setattr(history, "UNDOABLE", 2)
    act.teach(detector, "mug")
    trace = jpegs(memory, 1)[0][-200:-180]
    detector.remove(1, 0)
    detector.rename("mug", "cup")
    assert trace in on_disk()
    detector.rename("cup", "mug")
    assert trace not in on_disk()


def test_the_cache_keeps_what_is_trained_on_and_little_more(open_memory, act, memory, monkeypatch):
    def cached():
        return sum(path.stat().st_size for path in (memory.folder / "cache").iterdir())

    monkeypatch.setattr(cache, "SPARE_BYTES", 0)
    act.teach(open_memory(), "mug")
    size = cached()
    for name in ("second", "third"):
        open_memory(region_network=name).retrain()
    assert cached() == size


def test_a_lesson_follows_its_object_when_another_takes_its_name(open_memory, detector, act):
    def rename_meanwhile(frames):
        detector.rename("mug", "cup")
        detector.rename("ball", "mug")
        return frames

    act.teach(detector, "mug")
    act.teach(detector, "ball")
    act.teach(open_memory(progress=rename_meanwhile), "mug", [5])
    assert detector.objects() == {"cup": 4, "mug": 3}
