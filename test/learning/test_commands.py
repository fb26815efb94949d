import pytest

from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.learning.commands import Command, parse


@pytest.mark.parametrize(
    ("text", "kind", "label"),
    [
        ("this is a red mug", "teach", "red mug"),
        (" This is my  Lego brick.\n", "teach", "Lego brick"),
        ("THIS IS AN APPLE", "teach", "apple"),
        ("Okay, robot, that\u2019s the anvil, please!", "teach", "anvil"),
        ("these are scissors", "teach", "scissors"),
        ("this is a notebook", "teach", "notebook"),
        ("this is notepaper", "teach", "notepaper"),
        ("this is a stop sign", "teach", "stop sign"),
        ("learn 茶碗", "teach", "茶碗"),
        ("this is ../x", "teach", "../x"),
        ("this is =1+1", "teach", "=1+1"),
        ("this is o'brien", "teach", "o'brien"),
        ("forget the red mug", "forget", "red mug"),
        ("forget about <b>", "forget", "<b>"),
        ("No, that is not the mug", "not", "mug"),
        ("this isn't a mug", "not", "mug"),
        ("it's not my mug", "not", "mug"),
        ("none of these are mine", "none", ""),
        ("there's nothing here", "none", ""),
        ("undo that", "undo", ""),
        ("forget the last lesson", "undo", ""),
        ("Stop!", "stop", ""),
        ("forget it", "stop", ""),
    ],
)
def test_understood(text, kind, label):
    assert parse(text) == Command(kind, label)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "mug",
        "this is",
        "this is a",
        "this is not",
        "that is not the",
        "forget",
        "this is a mug?",
        "don't forget the mug",
        "it is raining",
        "that is great",
        "remember to call home",
    ],
)
def test_other_talk_is_not_a_command(text):
    with pytest.raises(FewshotError, match="not understood"):
        parse(text)


@pytest.mark.parametrize(("length", "cause"), [(201, "the limit is 200"), (10**7, "too long")])
def test_long_talk_is_refused(length, cause):
    with pytest.raises(FewshotError, match=cause):
        parse("this is " + "x" * length)


@pytest.mark.parametrize(
    ("text", "known", "label"),
    [
        ("this is a mug", [], "mug"),
        ("this is the red mug", ["Red Mug"], "Red Mug"),
        ("forget the red mug", ["red_mug"], "red_mug"),
        ("forget the hobbit", ["The Hobbit"], "The Hobbit"),
        ("forget the mug", ["Mug", "mug"], "mug"),
    ],
)
def test_a_spoken_name_finds_its_object(text, known, label):
    assert parse(text).resolve(known).label == label


@pytest.mark.parametrize(
    ("known", "cause"), [(["cup"], "no object called 'mug'"), (["Mug", "MUG"], "'MUG' or 'Mug'")]
)
def test_an_unknown_or_ambiguous_name_is_refused(known, cause):
    with pytest.raises(FewshotError, match=cause):
        parse("forget the mug").resolve(known)
