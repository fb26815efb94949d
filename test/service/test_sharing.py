"""Merging, exporting, backing up and restoring."""

import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import yaml
from painted import cell, picture
from PIL import Image
from pycocotools.coco import COCO

from fewshot_detection_ros import FewshotError
from fewshot_detection_ros.memory.database import Memory

AWKWARD = ["../../x", "007", "a: [b", "no", "null", "茶碗 #1"]


def test_merging_adds_objects_and_views_once(open_memory, detector, act, tmp_path):
    other = open_memory("other")
    act.teach(detector, "mug")
    act.teach(other, "mug", range(2, 5))
    act.teach(other, "ball")
    theirs = (tmp_path / "other/memory.sqlite3").read_bytes()
    assert detector.merge(tmp_path / "other").message == (
        'Added 5 frames in 2 lessons. Left out 1 already taught. New: "ball". More views of "mug".'
    )
    detector.merge(tmp_path / "other")
    assert (detector.objects(), act.found(detector)) == ({"ball": 3, "mug": 5}, ["ball", "mug"])
    assert (tmp_path / "other/memory.sqlite3").read_bytes() == theirs


def test_another_teacher_s_none_of_mine_spares_our_objects(open_memory, detector, act, tmp_path):
    other = open_memory("other")
    act.teach(detector, "ball")
    act.teach(other, "mug")
    other.correct([picture(seed, ball=2) for seed in range(996, 1000)])
    detector.merge(tmp_path / "other")
    assert act.found(detector) == ["ball", "mug"]


@pytest.mark.parametrize(
    ("form", "source"),
    [("coco", "out"), ("coco", "out/annotations.json"), ("yolo", "out"), ("yolo", "out/data.yaml")],
)
def test_an_export_teaches_the_same_detections(open_memory, detector, act, tmp_path, form, source):
    act.teach(detector, "mug", range(6))
    detector.correct(picture(1, book=3))
    detector.teach(picture(2, ball=7), "ball", np.add(cell(7), 0.37))
    act.teach(detector, "mug", range(6, 12))
    detector.correct(picture(3, other_mug=5), "mug", cell(5))
    detector.remove(1, 2)
    detector.export(tmp_path / "out", form)
    copy = open_memory("copy")
    copy.teach(tmp_path / source)
    scene = picture(999, mug=1, ball=2, book=3, other_mug=5)
    ours, theirs = (each.detect(scene, threshold=0) for each in (detector, copy))
    assert list(ours.labels) == list(theirs.labels)
    assert (ours.scores == theirs.scores).all()
    assert (ours.boxes_xyxy == theirs.boxes_xyxy).all()


@pytest.fixture
def awkward(detector, act):
    for seed, label in enumerate(AWKWARD):
        act.teach(detector, "mug", [seed], label)
    detector.correct(picture(9, book=3), "no", cell(3))
    return detector


def test_pycocotools_reads_an_export(awkward, tmp_path):
    awkward.export(tmp_path / "out")
    coco = COCO(tmp_path / "out/annotations.json")
    assert [each["name"] for each in coco.loadCats(coco.getCatIds())] == AWKWARD
    assert [each["bbox"] for each in coco.anns.values()] == [[32, 32, 32, 32]] * len(AWKWARD)
    for image in coco.imgs.values():
        with Image.open(tmp_path / "out" / image["file_name"]) as stored:
            assert stored.size == (image["width"], image["height"])
    assert len(coco.loadRes([{**coco.anns[1], "score": 1.0}]).anns) == 1


def test_a_yolo_export_has_ultralytics_layout(awkward, open_memory, tmp_path):
    awkward.export(tmp_path / "out", "yolo")
    description = yaml.safe_load((tmp_path / "out/data.yaml").read_text("utf-8"))
    assert description["names"] == dict(enumerate(AWKWARD))
    for split in ("train", "val"):
        paths = sorted((tmp_path / "out" / description[split]).iterdir())
        labels = [str(path.with_suffix(".txt")).replace("/images/", "/labels/") for path in paths]
        expected = [[index, 1 / 4, 3 / 8, 1 / 6, 1 / 4] for index in range(len(AWKWARD))]
        np.testing.assert_allclose(list(map(np.loadtxt, labels)), expected)
    open_memory("copy").teach(tmp_path / "out")
    assert list(open_memory("copy").objects()) == AWKWARD


def test_an_export_that_was_edited_is_taught_as_it_now_is(open_memory, detector, act, tmp_path):
    act.teach(detector, "mug")
    detector.export(tmp_path / "out", "yolo")
    for kind, suffix in (("images", "jpg"), ("labels", "txt")):
        folder = tmp_path / "out" / kind / "train"
        (folder / f"0001_00000.{suffix}").unlink()
        (folder / f"0001_00001.{suffix}").rename(folder / f"new.{suffix}")
    open_memory("copy").teach(tmp_path / "out")
    assert [each["frames"] for each in open_memory("copy").lessons()] == [1, 1]


def test_an_export_overwrites_nothing(detector, act, tmp_path):
    act.teach(detector, "mug")
    with pytest.raises(FewshotError, match="not empty"):
        detector.export(tmp_path / "memory")
    assert detector.objects() == {"mug": 3}


def test_a_photograph_s_place_and_camera_are_not_stored(detector, tmp_path):
    exif = Image.Exif()
    exif[0x010F] = "Secret Camera"
    for name, extra in (("a", {"exif": exif}), ("b", {"comment": "Secret"}), ("c", {})):
        Image.fromarray(picture(ord(name), mug=7)).save(tmp_path / f"{name}.jpg", **extra)
    (tmp_path / "d.jpg").write_bytes((tmp_path / "c.jpg").read_bytes() + b"Secret\xff\xd9")
    document = {
        "images": [{"id": name, "file_name": f"{name}.jpg"} for name in "abcd"],
        "annotations": [{"image_id": name, "category_id": 1, "bbox": [32] * 4} for name in "abcd"],
        "categories": [{"id": 1, "name": "mug"}],
    }
    (tmp_path / "boxes.json").write_text(json.dumps(document))
    detector.teach(tmp_path / "boxes.json")
    assert b"Secret" not in (tmp_path / "memory/memory.sqlite3").read_bytes()


def test_a_detector_follows_a_restore_and_versions_keep_rising(
    open_memory, detector, act, tmp_path
):
    act.teach(detector, "mug")
    detector.backup(tmp_path / "backup")
    version = act.teach(detector, "ball").model_version
    assert act.found(detector) == ["ball", "mug"]
    assert open_memory().restore(tmp_path / "backup").model_version > version
    assert act.found(detector) == ["mug"]
    detector.undo()
    assert act.found(detector) == ["ball", "mug"]


def test_a_detector_notices_another_memory_of_the_same_version(
    open_memory, detector, act, tmp_path
):
    act.teach(detector, "mug")
    act.teach(open_memory("other"), "ball")
    assert act.found(detector) == ["mug"]
    shutil.copyfile(tmp_path / "other/memory.sqlite3", tmp_path / "memory/memory.sqlite3")
    assert act.found(detector) == ["ball"]


CRASH = """
import os, signal, sqlite3, sys
from fewshot_detection_ros.memory.database import Memory

memory = Memory(sys.argv[1])
with memory.reading() as open_reader:
    open_reader.stamp()
    with memory.changing() as contents:
        contents.store(contents.history.then("emptying", []))
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_backup_is_restored_over_a_crashed_memory(detector, act, tmp_path):
    act.teach(detector, "mug")
    detector.backup(tmp_path / "backup")
    act.teach(detector, "ball")
    crashed = subprocess.run([sys.executable, "-c", CRASH, tmp_path / "memory"])
    assert crashed.returncode == -signal.SIGKILL
    assert (tmp_path / "memory/memory.sqlite3-wal").stat().st_size
    detector.restore(tmp_path / "backup")
    assert act.found(detector) == ["mug"]


def test_a_damaged_memory_is_set_aside_by_a_restore(detector, act, tmp_path):
    act.teach(detector, "mug")
    detector.backup(tmp_path / "backup")
    (tmp_path / "memory/memory.sqlite3").write_text("ruined " * 100)
    assert "The damaged memory is in" in detector.restore(tmp_path / "backup").message
    (aside,) = (tmp_path / "memory").glob("damaged_*/memory.sqlite3")
    assert (aside.read_text()[:6], act.found(detector)) == ("ruined", ["mug"])


@pytest.mark.parametrize("use", ["restore", "merge"])
@pytest.mark.parametrize("damage", ["a picture", "cut short", "empty"])
def test_a_damaged_backup_changes_nothing(detector, act, tmp_path, use, damage):
    act.teach(detector, "mug")
    detector.backup(tmp_path / "backup")
    data = (tmp_path / "backup").read_bytes()
    spoilt = {"a picture": data.replace(b"JFIF", b"JFIG"), "cut short": data[:-9000], "empty": b""}
    (tmp_path / "backup").write_bytes(spoilt[damage])
    before = (tmp_path / "memory/memory.sqlite3").read_bytes()
    with pytest.raises(FewshotError, match=r"backup is damaged|nothing has been taught in"):
        getattr(detector, use)(tmp_path / "backup")
    assert (tmp_path / "memory/memory.sqlite3").read_bytes() == before


def test_a_backup_is_one_file_without_what_was_removed(detector, act, tmp_path):
    act.teach(detector, "mug")
    detector.backup(tmp_path / "safe/backup")
    act.teach(detector, "ball")
    detector.remove(1)
    detector.backup(tmp_path / "safe/backup")
    (file,) = (tmp_path / "safe").iterdir()
    assert (Memory.at(file).objects(), file.read_bytes().count(b"JFIF")) == ({"ball": 3}, 3)
    assert b"mug" not in file.read_bytes()


@pytest.mark.parametrize("name", ["notes.txt", "memory", "memory/memory.sqlite3", "link"])
def test_a_backup_replaces_only_a_backup(detector, act, tmp_path, name):
    act.teach(detector, "mug")
    (tmp_path / "notes.txt").write_text("mine " * 100)
    (tmp_path / "link").symlink_to(tmp_path / "memory/memory.sqlite3")
    with pytest.raises(FewshotError, match=name):
        detector.backup(tmp_path / name)
    assert ((tmp_path / "notes.txt").read_text()[:4], detector.objects()) == ("mine", {"mug": 3})
