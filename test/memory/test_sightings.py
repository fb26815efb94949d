import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.memory import jpeg
from fewshot_detection_ros.memory.sightings import SightingQueue

PICTURE = np.full((20, 30, 3), (200, 40, 40), np.uint8)


def offer(queue, score, look, most=3, label="mug"):
    queue.offer(PICTURE, Detections.of([1, 2, 9, 9], [label], [score]), np.eye(40)[[look]], most)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(percents=st.lists(st.integers(11, 49), unique=True, max_size=12), most=st.integers(1, 5))
def test_it_keeps_the_most_doubtful_and_no_more(tmp_path_factory, percents, most):
    queue = SightingQueue(tmp_path_factory.mktemp("queue"))
    for look, percent in enumerate(percents):
        offer(queue, percent / 100, look, most)
    kept = [round(100 * each.score) for each in queue.sightings()]
    assert kept == sorted(percents, reverse=True)[:most]


def test_a_still_camera_asks_once_for_each_name(tmp_path):
    queue = SightingQueue(tmp_path)
    for label in ("mug", "mug", "can", "mug"):
        offer(queue, 0.5, look=0, label=label)
    assert [each.label for each in queue.sightings()] == ["mug", "can"]
    assert jpeg.decode(queue.jpeg(queue.sightings()[0].id)) == pytest.approx(PICTURE, abs=3)


@pytest.mark.parametrize(("score", "most"), [(0.5, 0), (0.99, 3), (0.01, 3)])
def test_no_picture_is_stored_unasked_or_without_doubt(tmp_path, score, most):
    queue = SightingQueue(tmp_path)
    offer(queue, score, 0, most)
    assert (queue.sightings(), list(tmp_path.iterdir())) == ([], [])


def test_a_forgotten_sighting_leaves_no_picture_behind(tmp_path):
    queue = SightingQueue(tmp_path)
    offer(queue, 0.5, 0)
    assert b"JFIF" in queue.path.read_bytes()
    queue.keep_only(["can"])
    assert b"JFIF" not in queue.path.read_bytes()


def test_a_damaged_queue_is_named_and_begun_again(tmp_path, caplog):
    queue = SightingQueue(tmp_path)
    queue.path.write_text("ruined " * 100)
    offer(queue, 0.5, 0)
    assert "sightings.sqlite3, which is damaged" in caplog.text
    assert [each.label for each in queue.sightings()] == ["mug"]
