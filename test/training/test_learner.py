"""Teaching, on networks that see painted squares, so that each rule can be seen at work."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from painted import PAINTS, PaintedNetworks, cell, lesson, picture, seen, teach

from fewshot_detection_ros.core import limits
from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import HeadSettings
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.service.edits import Retrain, Undo
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.sources.frames import Frame


@pytest.fixture
def learner(tmp_path):
    return Learner(Memory(tmp_path / "memory"), PaintedNetworks())


def test_nothing_taught(learner):
    assert seen(learner, mug=3) == []
    assert not learner.memory.folder.exists()


@pytest.mark.parametrize("head", ["falkon", "reweighting"])
@pytest.mark.parametrize("frames", [1, 8])
def test_names_what_was_taught_and_nothing_else(tmp_path, head, frames):
    learner = Learner(Memory(tmp_path), PaintedNetworks(), head)
    teach(learner, lesson("mug", frames))
    assert seen(learner, mug=20, stranger=2, ball=9) == [("mug", 20)]


def test_lessons_accumulate_and_outlive_the_learner(learner):
    for frames in (lesson("mug", 5), lesson("ball", 5), lesson("mug", 10)[5:]):
        outcome = teach(learner, frames)
    again = Learner(Memory(learner.memory.folder), PaintedNetworks())
    assert (again.memory.objects(), outcome.model_version) == ({"ball": 5, "mug": 10}, 3)
    assert seen(again, mug=1, ball=2) == [("ball", 2), ("mug", 1)]
    assert again.networks.passes == 1


def test_each_frame_meets_the_networks_once(learner):
    teach(learner, lesson("mug", 5))
    teach(learner, lesson("ball", 5))
    learner.apply(Retrain())
    assert learner.networks.passes == 10


def test_a_frame_is_stored_once_however_often_it_is_taught(learner):
    assert teach(learner, lesson("mug", 1) * 100).message == (
        'Learnt "mug" from 1 of 100 frames. Dropped 99: 99 already taught.'
    )
    assert teach(learner, lesson("mug", 1)).message.startswith("Nothing new")
    learner.apply(Undo())  # of the repetition, and not of the lesson
    assert learner.memory.objects() == {"mug": 1}
    assert seen(learner, mug=4) == [("mug", 4)]


@pytest.mark.parametrize("order", [1, -1])
def test_an_object_lying_in_anothers_lesson_is_not_its_own_negative(learner, order):
    for frames in [lesson("mug", 4), lesson("ball", 40, mug=15)][::order]:
        teach(learner, frames)
    model = learner.model()
    score = model.head("cpu").scores(learner.networks.feature([PAINTS["mug"]]), torch.zeros(1))
    assert score[0, model.labels.index("mug")] > 0.6
    assert seen(learner, mug=15, ball=3) == [("ball", 3), ("mug", 15)]


def test_wrong_boxes_are_dropped(learner):
    outcome = teach(learner, [*lesson("mug", 8), *lesson("mug", 1, box=cell(20), stranger=20)])
    assert outcome.message == 'Learnt "mug" from 8 of 9 frames. Dropped 1: 1 unlike the rest.'
    assert seen(learner, mug=1, stranger=20) == [("mug", 1)]


def test_blurred_frames_are_dropped(learner):
    frames = lesson("mug", 9)
    for frame in frames[:8]:
        frame.image_rgb[32:64:2, 32:64] += 20
        frame.image_rgb[33:64:2, 32:64] -= 20
    frames[8].image_rgb[32:64, 32:64] = PAINTS["mug"]
    assert teach(learner, frames).message.endswith("Dropped 1: 1 blurred.")


def test_a_box_round_the_hand_too_teaches_the_object(learner):
    teach(learner, lesson("mug", box=[36, 32, 96, 64], hand=8))
    (box_xyxy,) = (
        Detector(learner.networks, learner.model()).detect(picture(9, mug=7, hand=8)).boxes_xyxy
    )
    assert box_xyxy == pytest.approx(cell(7), abs=1)


def test_a_box_on_a_hand_alone_teaches_the_hand(learner):
    teach(learner, lesson("hand", mug=8))
    assert seen(learner, hand=3, mug=10) == [("hand", 3)]


def test_warns_of_objects_that_are_easily_confused(learner):
    teach(learner, lesson("mug"))
    assert "confused" not in teach(learner, lesson("ball")).message
    assert '"mug" and "twin" are easily confused' in teach(learner, lesson("twin")).message


@pytest.mark.parametrize("objects", [Detections.of(cell(7), ["mug"]), Detections.empty()])
def test_a_correction_holds_until_it_is_undone(learner, objects):
    teach(learner, lesson("mug"))
    assert seen(learner, other_mug=5) == [("mug", 5)]
    learner.apply(
        Teach([Frame(picture(seed, other_mug=7), objects) for seed in range(4)], correction=True)
    )
    assert seen(learner, other_mug=5, mug=9) == [("mug", 9)]
    assert learner.memory.objects() == {"mug": 8}
    learner.apply(Undo())
    assert seen(learner, other_mug=5) == [("mug", 5)]


@pytest.mark.parametrize("objects", [Detections.of(cell(7), ["mug"]), Detections.empty()])
def test_the_teacher_s_last_word_on_a_view_counts(learner, objects):
    pictures = [picture(seed, other_mug=7) for seed in range(4)]
    teach(learner, lesson("mug"))
    learner.apply(Teach([Frame(each, objects) for each in pictures], correction=True))
    teach(learner, lesson("mug"))
    assert seen(learner, other_mug=5) == []
    teach(learner, [Frame(each, Detections.of(cell(7), ["mug"])) for each in pictures])
    assert seen(learner, other_mug=5) == [("mug", 5)]


@pytest.mark.parametrize("objects", [Detections.of(cell(7), ["mug"]), Detections.empty()])
def test_correcting_a_view_that_was_taught_takes_it_back(learner, objects):
    slip = picture(50, ball=7)
    teach(learner, lesson("mug"))
    teach(learner, [Frame(slip, Detections.of(cell(7), ["mug"]))])
    assert seen(learner, ball=2, mug=9) == [("mug", 2), ("mug", 9)]
    outcome = learner.apply(Teach([Frame(slip, objects)], correction=True))
    assert "every view" not in outcome.message
    assert seen(learner, ball=2, mug=9) == [("mug", 9)]
    with learner.memory.reading() as contents:
        assert contents.history.model.usage.unused[2, 0, 0] == "corrected since"


def test_a_misnamed_view_goes_to_its_new_name_and_can_go_back(learner):
    def call_it(name, instead_of):
        wrong, right = (
            replace(view, objects=view.objects.relabelled([x])) for x in (instead_of, name)
        )
        message = learner.apply(Teach([wrong], correction=True)).message
        assert f'not "{instead_of}". That takes back every view of "{instead_of}"' in message
        assert "confused" not in teach(learner, [right]).message

    (view,) = lesson("mug", 1)
    teach(learner, [view])
    call_it("cup", instead_of="mug")
    assert seen(learner, mug=3) == [("cup", 3)]
    call_it("mug", instead_of="cup")
    assert seen(learner, mug=3) == [("mug", 3)]
    assert learner.memory.objects() == {"cup": 1, "mug": 2}


def test_a_correction_changes_no_other_score(learner):
    def scores():
        return Detector(learner.networks, learner.model()).detect(picture(9, mug=1, ball=2)).scores

    teach(learner, lesson("mug") + lesson("ball"))
    before = scores()
    wrong = Detections.of(cell(7), ["mug"])
    learner.apply(
        Teach([Frame(picture(seed, other_mug=7), wrong) for seed in range(6)], correction=True)
    )
    assert (len(before), scores().tolist()) == (2, before.tolist())


def test_none_of_mine_says_nothing_of_an_object_taught_later(learner):
    teach(learner, lesson("mug"))
    learner.apply(Teach([Frame(picture(seed, ball=3)) for seed in range(60)], correction=True))
    teach(learner, lesson("ball", 2))
    assert seen(learner, ball=3, mug=9) == [("ball", 3), ("mug", 9)]


def test_each_of_sixty_frames_of_none_of_mine_counts(learner):
    teach(learner, lesson("mug"))
    shown = [picture(seed, **({"other_mug": 7} if seed == 31 else {})) for seed in range(60)]
    learner.apply(Teach(map(Frame, shown), correction=True))
    assert seen(learner, other_mug=5, mug=9) == [("mug", 9)]


def test_unboxed_others_of_the_same_label_are_not_negatives(learner):
    teach(learner, lesson("mug", twin=9, other_mug=20))
    model = learner.model()
    assert model.head("cpu").scores(learner.networks.feature([PAINTS["mug"]]), torch.zeros(1)) > 0.6


def test_a_new_head_or_new_networks_retrain_without_the_teacher(learner):
    teach(learner, lesson("mug", 3))
    others = PaintedNetworks("others")
    with pytest.raises(FewshotError, match="other networks"):
        Detector(others, learner.model())
    Learner(learner.memory, others, "reweighting", HeadSettings(centres=50)).apply(Retrain())
    follower = Learner(learner.memory, others)
    teach(follower, lesson("ball", 3))
    recipe = follower.model().recipe
    assert (recipe.head, recipe.settings.centres) == ("reweighting", 50)
    assert seen(follower, mug=1, ball=2) == [("ball", 2), ("mug", 1)]


def boxed(box_xyxy, label="cup"):
    return [Frame(picture(0), Detections.of(box_xyxy, [label]), name="a.png")]


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([], "no frames"),
        ([Frame(picture(0))], "no boxes"),
        (boxed([500, 0, 600, 50]), "a.png: .* outside"),
        (boxed([50, 50, 20, 80]), "no area"),
        (boxed([0, 0, np.nan, 80]), "no area"),
        (boxed(cell(1), " "), "empty"),
        (boxed(cell(1), "\u200b\ufe0f \u3164"), "no visible character"),
        (boxed(cell(1), "x" * 201), "limit is 200"),
        (boxed(cell(1), "a\0b"), "not text"),
        (boxed(cell(1)) * 4, "may have 3 frames"),
        (boxed(cell(1)) + boxed(cell(2), "jar"), "at most 2 objects"),
    ],
)
def test_a_bad_lesson_changes_nothing(learner, monkeypatch, frames, cause):
    teach(learner, lesson("mug", 2))
    before = learner.model().to_bytes()
    monkeypatch.setattr(limits, "MAX_LESSON_FRAMES", 3)
    monkeypatch.setattr("fewshot_detection_ros.service.learner.MAX_OBJECTS", 2)
    with pytest.raises(FewshotError, match=cause):
        teach(learner, frames)
    assert (learner.memory.objects(), learner.model().to_bytes()) == ({"mug": 2}, before)
