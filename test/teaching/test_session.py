import numpy as np
import pytest

from fewshot_detection_ros.core.errors import LessonError
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.service.dialogue import Dialogue
from fewshot_detection_ros.teaching.lesson import Clock
from fewshot_detection_ros.teaching.session import Session


@pytest.fixture
def session():
    return Session(Clock(), colour_alone=True)


@pytest.fixture
def hear(session, tmp_path):
    return Dialogue(session, Memory(tmp_path)).hear


def show(session, numbers):
    for number in numbers:
        picture = np.full((4, 4, 3), number, np.uint8)
        session.feed(lambda to, n=number, p=picture: to.add_image(1 + n * 10**9, lambda: p))


def numbers(lesson):
    return [sample.image_rgb[0, 0, 0] for sample in lesson]


@pytest.mark.parametrize("talk", ["this is wrong", "that is not fair", "forget the weather", "hm"])
def test_talk_leaves_a_lesson_alone(session, hear, talk):
    lesson = hear("this is a hat").frames
    with pytest.raises(LessonError):
        hear(talk)
    assert session.watching is lesson


def test_lessons_back_to_back_each_get_their_own_frames(session, hear):
    first = hear("this is a Hat").frames
    show(session, [0, 1])
    request = hear("that is not the hat")
    show(session, range(2, 9))
    assert (request.label, request.correction) == ("Hat", True)  # although it is not stored yet
    assert (numbers(first), numbers(request.frames)) == ([0, 1], [2, 3, 4, 5, 6])


def test_a_reader_that_skips_ahead_still_gets_all_its_frames(session):
    lesson = session.begin("hat", frames=8)
    show(session, range(8))
    lesson.skip_ahead()
    show(session, range(8, 20))
    assert numbers(lesson) == list(range(3, 11))
