"""What a teacher said last about a view holds, wherever the memory goes."""

import numpy as np
import pytest
from painted import cell, picture

from fewshot_detection_ros import FewshotError

VIEW = picture(0, mug=7, ball=9)


def labels_in(detector, **cells):
    return sorted(detector.detect(picture(999, **cells)).labels)


@pytest.fixture
def taught_again(detector):
    detector.teach(VIEW, "mug", cell(7))
    detector.correct(VIEW, "mug", cell(7))
    detector.teach(VIEW, "mug", cell(7))
    return detector


@pytest.mark.parametrize("way", ["merge", "coco", "yolo"])
def test_a_view_that_was_taught_again_is_found_in_a_copy(taught_again, open_memory, tmp_path, way):
    copy = open_memory("copy")
    if way != "merge":
        taught_again.export(tmp_path / "out", way)
    for _ in range(2):
        copy.merge(tmp_path / "memory") if way == "merge" else copy.teach(tmp_path / "out")
        assert labels_in(copy, mug=3) == ["mug"]
        assert [each["kind"] for each in copy.lessons()] == ["lesson", "correction", "lesson"]


@pytest.mark.parametrize("steps", [1, 2])
def test_a_copy_that_is_behind_catches_up(taught_again, open_memory, tmp_path, steps):
    behind = open_memory("behind")
    for step in (behind.teach, behind.correct)[:steps]:
        step(VIEW, "mug", cell(7))
    behind.merge(tmp_path / "memory")
    assert labels_in(behind, mug=3) == ["mug"]


def test_merging_an_old_backup_does_not_overrule_a_correction(detector, tmp_path):
    detector.teach(VIEW, "mug", cell(7))
    detector.backup(tmp_path / "old")
    detector.correct(VIEW, "mug", cell(7))
    detector.merge(tmp_path / "old")
    assert labels_in(detector, mug=3) == []


def test_another_label_in_the_picture_does_not_make_a_lesson_a_repeat(detector):
    detector.teach(VIEW, "mug", cell(7))
    detector.correct(VIEW, "mug", cell(7))
    detector.teach(VIEW, "ball", cell(9))
    assert detector.teach(VIEW, "mug", cell(7)).frames_used == 1
    assert labels_in(detector, mug=3, ball=5) == ["ball", "mug"]


@pytest.mark.parametrize("last", ["teach", "correct"])
def test_the_word_in_between_may_be_on_a_near_copy(detector, last):
    near_copy = VIEW.copy()
    near_copy[0, -2:] = near_copy[0, -2:][::-1]  # another picture, with the same features
    say, contradict = (detector.teach, detector.correct)[:: 1 if last == "teach" else -1]
    detector.teach(picture(1, book=7), "mug", cell(7))
    say(VIEW, "mug", cell(7))
    contradict(near_copy, "mug", cell(7))
    say(VIEW, "mug", cell(7))
    assert len(detector.lessons()) == 4
    assert list(detector.detect(VIEW).labels).count("mug") == (last == "teach")


def test_a_correction_elsewhere_does_not_store_a_lesson_twice(detector, act):
    act.teach(detector, "mug")
    detector.correct(picture(5, book=3), "mug", cell(3))
    assert act.teach(detector, "mug").message.startswith("Nothing new")


@pytest.mark.parametrize("corrected_seed", [0, 50], ids=["a taught view", "another view"])
@pytest.mark.parametrize(("old", "new"), [("mug", "ball"), ("ball", "mug")])
def test_joining_drops_a_correction_that_told_the_two_apart(
    detector, act, corrected_seed, old, new
):
    act.teach(detector, "mug")
    act.teach(detector, "ball", [0])
    shown = picture(corrected_seed, ball=7)
    detector.correct(shown, "mug", cell(7))
    assert list(detector.detect(shown).labels) == ["ball"]
    detector.rename(old, new, merge=True)
    assert list(detector.detect(shown).labels) == [new]
    assert [each["kind"] for each in detector.lessons()] == ["lesson", "lesson"]


def test_joining_keeps_a_correction_of_a_stranger(detector, act):
    act.teach(detector, "mug", range(8))
    act.teach(detector, "ball")
    strangers = [picture(seed, other_mug=7) for seed in range(4)]
    detector.correct(strangers, "mug", [cell(7)] * 4)
    detector.rename("mug", "ball", merge=True)
    assert labels_in(detector, other_mug=5) == []
    assert labels_in(detector, mug=5) == ["ball"]


def test_a_new_name_does_not_inherit_the_corrections_of_a_removed_object(detector, act):
    act.teach(detector, "mug", [0])
    act.teach(detector, "ball")
    detector.correct(picture(0, mug=7), "ball", cell(7))
    detector.remove(2)
    detector.rename("mug", "ball")
    assert labels_in(detector, mug=3) == ["ball"]


def dark(seed):
    return np.random.default_rng(seed).integers(0, 9, VIEW.shape, np.uint8)


LETTERBOXED = np.vstack([np.zeros_like(VIEW), VIEW])


@pytest.mark.parametrize("image", [0 * VIEW, dark(0), 0 * VIEW + 255, LETTERBOXED])
def test_a_box_on_nothing_is_refused(detector, image):
    with pytest.raises(FewshotError, match="black or blank"):
        detector.teach(image, "keys", cell(7))
    assert detector.objects() == {}


def test_a_black_frame_in_a_good_lesson_teaches_nothing(detector):
    outcome = detector.teach([VIEW, dark(0)], "mug", [cell(7)] * 2)
    assert outcome.message.endswith("Dropped 1: 1 black or blank.")
    assert list(detector.detect(dark(1)).labels) == []
    assert labels_in(detector, mug=3) == ["mug"]
