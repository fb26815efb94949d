import pytest

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.teaching.commands import Command, addressed, parse


@pytest.mark.parametrize(
    ("text", "kind", "label"),
    [
        ("this is a red mug", "teach", "red mug"),
        (" This is my  Lego brick.\n", "teach", "Lego brick"),
        ("THIS IS AN APPLE", "teach", "apple"),
        ("Okay, robot, that\u2019s the anvil, please!", "teach", "anvil"),
        ("these are my scissors", "teach", "scissors"),
        ("this is a notebook", "teach", "notebook"),
        ("this is some notepaper", "teach", "notepaper"),
        ("this is a stop sign", "teach", "stop sign"),
        ("learn 茶碗", "teach", "茶碗"),
        ("this is called ../x", "teach", "../x"),
        ("this is called =1+1", "teach", "=1+1"),
        ("this is called o'brien", "teach", "o'brien"),
        ("forget the red mug", "forget", "red mug"),
        ("forget about <b>", "forget", "<b>"),
        ("No, that is not the mug", "not", "mug"),
        ("this isn't a mug", "not", "mug"),
        ("it's not my mug", "not", "mug"),
        ("none of these are mine", "none", ""),
        ("there's nothing here", "none", ""),
        ("undo that", "undo", ""),
        ("undo the last lesson", "undo", ""),
        ("this is Mug", "teach", "mug"),
        ("Stop!", "stop", ""),
        ("never mind", "stop", ""),
    ],
)
def test_understood(text, kind, label):
    assert parse(text, ["mug", "<b>"] + ["red mug"] * (kind == "forget")) == Command(kind, label)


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
        "this is wrong",
        "This is great!",
        "these are lovely",
        "it's a nice day",
        "here is the thing",
        "teach me something",
        "this is nothing",
        "forget that",
        "forget it",
        "remember to call home",
    ],
)
def test_other_talk_is_not_a_command(text):
    with pytest.raises(FewshotError, match="not understood"):
        parse(text)


@pytest.mark.parametrize(("length", "cause"), [(201, "the limit is 200"), (10**7, "too long")])
def test_long_talk_is_refused(length, cause):
    with pytest.raises(FewshotError, match=cause):
        parse("this is a " + "x" * length)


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
    assert parse(text, known).label == label


@pytest.mark.parametrize(
    ("known", "cause"), [(["cup"], "no object called 'mug'"), (["Mug", "MUG"], "'MUG' or 'Mug'")]
)
def test_an_unknown_or_ambiguous_name_is_refused(known, cause):
    with pytest.raises(FewshotError, match=cause):
        parse("forget the mug", known)


@pytest.mark.parametrize(
    ("text", "wake_word", "rest"),
    [
        ("this is a mug", "", "this is a mug"),
        ("Hey R2, this is a mug", "r2", "this is a mug"),
        ("OK, COMPUTER. STOP", "ok computer", "STOP"),
        ("Wall E: undo", "wall-e", "undo"),
        ("this is a mug", "robot", None),
        ("robots are nice", "robot", None),
        ("tell the robot this is a mug", "robot", None),
    ],
)
def test_only_what_follows_the_wake_word_is_for_the_robot(text, wake_word, rest):
    assert addressed(text, wake_word) == rest
