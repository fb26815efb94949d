import io
import sys

import numpy as np
import pytest

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.sightings import SightingQueue
from fewshot_detection_ros.sources.pictures import read_picture


@pytest.fixture
def queued(taught, stage, tmp_path):
    """Sightings 1 to 3, in order of doubt."""
    for index, label in enumerate(("mug", "can", "mug")):
        found = Detections.of(stage.box(5), [label], [0.5 + index / 10])
        SightingQueue(tmp_path / "memory").offer(
            stage.picture("cow", 5), found, np.eye(3)[[index]], 9
        )


@pytest.fixture
def answers(tmp_path):
    def answers():
        lessons = Memory(tmp_path / "memory").history().lessons
        return [(each.labels, not each.correction) for each in lessons[1:]]

    return answers


def waiting(fewshot):
    return [(each["id"], each["label"]) for each in fewshot("review", "--json").json[0]]


def test_a_yes_is_a_lesson_and_a_no_a_correction(fewshot, queued, answers):
    assert "can" in fewshot("review", "--out=seen").out
    assert read_picture("seen/2.jpg").shape == (120, 160, 3)
    assert "no sighting 7" in fewshot("review", "--yes=1", "--no=7").error
    assert "answered twice" in fewshot("review", "--yes=1", "--no=1").error
    assert answers() == []
    assert "no sighting is waiting" in fewshot("review", "--yes=1", "--no=2", "--drop=3").err
    assert answers() == [(["mug"], True), (["can"], False)]


def test_at_a_terminal_it_asks_one_by_one(fewshot, queued, answers, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("N\nwhat\ny\nq\n"))
    for stream in (sys.stdin, sys.stdout):
        monkeypatch.setattr(stream, "isatty", lambda: True, raising=False)
    assert 'Is this "can"?' in fewshot("review").out
    assert answers() == [(["mug"], False), (["can"], True)]
    assert waiting(fewshot) == [(3, "mug")]


def test_the_queue_follows_renaming_and_forgetting(fewshot, queued, tmp_path):
    fewshot("rename", "can", "tin")
    fewshot("forget", "mug")
    assert waiting(fewshot) == [(2, "tin")]
    assert len(SightingQueue(tmp_path / "memory").sightings()) == 1
