import pytest

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.datasets import read_dataset

SEQUENCES = ["MIX", "ROT2D", "ROT3D", "SCALE", "TRANSL"]


@pytest.fixture
def root(write, tmp_path):
    for sequence in SEQUENCES:
        for camera in "left", "right":
            folder = f"Images/mug/mug1/{sequence}/day5/{camera}"
            write(f"{folder}/00000001.jpg", size=(640, 480))
            write(f"{folder}/img_info.txt", "00000001.ppm 1.5 1.4 130 240 2000 100 200 60 80\n")
    return tmp_path


@pytest.mark.parametrize("below", ["", "Images", "Images/mug", "Images/mug/mug1"])
def test_four_sequences_are_taught_and_mix_tested(root, below):
    def sequences(part):
        return [picture.path.parts[-4] for picture in read_dataset(root / below, part).pictures]

    assert sequences("teach") == SEQUENCES[1:]
    assert sequences("test") == ["MIX"]


def test_refined_boxes_come_before_the_robots_own(root, write, contents, voc_xml):
    assert contents(root, "test") == [("00000001.jpg", [("mug1", 100, 200, 160, 280)])]
    xml = voc_xml("mug1", size=(640, 480), filename="00000001")
    write("Annotations/mug/mug1/MIX/day5/left/00000001.xml", xml)
    listed = write("ImageSets/test_TASK2.txt", "mug/mug1/MIX/day5/left/00000001\n")
    refined = [("00000001.jpg", [("mug1", 10, 20, 50, 60)])]
    assert contents(root, "test") == contents(listed) == refined


def test_a_frame_in_which_the_robot_saw_nothing_has_no_box(root, write, contents):
    write("Images/mug/mug1/MIX/day5/left/img_info.txt", "00000001.ppm 1.5 1.4 0 0 0 0 0 0 0\n")
    assert contents(root, "test") == [("00000001.jpg", [])]


def test_the_cropped_edition_is_refused(root, write):
    write("Images/mug/mug1/MIX/day5/left/00000001.jpg", size=(256, 256))
    with pytest.raises(FewshotError, match=r"img_info\.txt: .*640x480.*256x256"):
        read_dataset(root, "test")
