import cv2
import numpy as np
import pytest

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.service.files import lessons_in, scenery, shown
from fewshot_detection_ros.sources.bags import BagTopics
from fewshot_detection_ros.sources.pictures import write_picture


@pytest.fixture
def folder(tmp_path):
    """Twelve frames in which a square moves 4 pixels a frame."""
    random = np.random.default_rng(0)
    wall = cv2.resize(random.integers(90, 140, (30, 40, 3), np.uint8), (160, 120))
    square = cv2.resize(random.integers(0, 256, (10, 10, 3), np.uint8), (40, 40))
    for index in range(12):
        picture = wall.copy()
        picture[40:80, 20 + 4 * index : 60 + 4 * index] = square
        write_picture(tmp_path / f"frame{index}.png", picture)
    return tmp_path


@pytest.mark.parametrize(("wanted", "indices"), [(1, [0]), (4, [0, 3, 6, 9]), (50, range(12))])
def test_one_box_is_followed_through_the_whole_sequence(folder, wanted, indices):
    frames = list(shown(str(folder), BagTopics(), "mug", [20, 40, 60, 80], wanted))
    assert [frame.name for frame in frames] == [f"{folder}/frame{n}.png" for n in indices]
    for frame, index in zip(frames, indices, strict=True):
        assert frame.objects.labels.tolist() == ["mug"]
        expected = [20 + 4 * index, 40, 60 + 4 * index, 80]
        assert frame.objects.boxes_xyxy[0] == pytest.approx(expected, abs=4)


def test_photographs_of_several_sizes_are_not_a_sequence(folder):
    write_picture(folder / "frame3.png", np.zeros((50, 50, 3), np.uint8))
    with pytest.raises(FewshotError, match=r"frame3\.png: .*consecutive"):
        list(shown(str(folder), BagTopics(), "mug", [20, 40, 60, 80]))


def test_every_picture_of_a_room_is_used(folder):
    assert [len(frame.objects) for frame in scenery(str(folder), BagTopics(), 4)] == [0] * 12


def test_a_label_does_not_override_boxes_that_were_drawn(folder):
    (folder / "frame3.txt").write_text("0 0.5 0.5 0.2 0.2")
    with pytest.raises(FewshotError, match=r"frame3\.txt; leave out --label"):
        lessons_in(str(folder), BagTopics(), "mug")
