import pytest

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.datasets import read_dataset


def test_each_folder_names_its_object(write, contents, tmp_path):
    write("o'brien/a.JPG")
    write("o'brien/monday/b.png", size=(30, 40))
    write("茶碗/c.jpg")
    write(".thumbnails/d.jpg")
    write("茶碗/.DS_Store", b"\0")
    write("README.txt", "Our objects")
    assert contents(tmp_path) == [
        ("a.JPG", [("o'brien", 0, 0, 100, 80)]),
        ("b.png", [("o'brien", 0, 0, 30, 40)]),
        ("c.jpg", [("茶碗", 0, 0, 100, 80)]),
    ]


def test_a_file_beside_a_picture_gives_its_box(write, contents, voc_xml, tmp_path):
    for name in "abc":
        write(f"mug/{name}.jpg")
    write("mug/a.xml", voc_xml())
    write("mug/b.txt", "0 0.3 0.5 0.4 0.5")
    boxed, whole = [("mug", 10, 20, 50, 60)], [("mug", 0, 0, 100, 80)]
    assert contents(tmp_path) == [("a.jpg", boxed), ("b.jpg", boxed), ("c.jpg", whole)]


def test_boxes_in_another_format_are_not_passed_over(write, tmp_path):
    write("mug/a.jpg")
    write("mug/a.json", '{"shapes": []}')
    with pytest.raises(FewshotError, match=r"a\.json"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("picture", ["a.jpg", "images/a.jpg", "JPEGImages/a.jpg"])
def test_pictures_with_no_labels_are_refused(write, tmp_path, picture):
    write(picture)
    with pytest.raises(FewshotError, match="annotations"):
        read_dataset(tmp_path)


def test_train_is_taught_and_val_tested(write, contents, tmp_path):
    write("train/mug/a.jpg")
    write("val/mug/b.jpg")
    assert contents(tmp_path, "teach") == [("a.jpg", [("mug", 0, 0, 100, 80)])]
    assert contents(tmp_path, "test") == [("b.jpg", [("mug", 0, 0, 100, 80)])]


def test_a_phone_picture_that_cannot_be_read_is_not_passed_over(write, tmp_path):
    write("mug/a.jpg")
    write("pen/b.HEIC", b"\0\0\0\x18ftypheic")
    with pytest.raises(FewshotError, match=r"b\.HEIC: not a picture in a known format"):
        read_dataset(tmp_path)
