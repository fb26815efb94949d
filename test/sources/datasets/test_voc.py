import numpy as np
import pytest

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.datasets import read_dataset

MUG = [("mug", 10, 20, 50, 60)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"box": ("11.0", " 21 ", "5e1", "60.00")},
        {"size": (0, 0)},
        {"filename": "C:\\photos\\renamed since.jpg"},
        {"name": "\n  mug\n"},
        {"extra": "<part><name>handle</name><bndbox><xmin>1</xmin></bndbox></part>"},
    ],
    ids=str,
)
def test_as_people_save_it(write, contents, voc_xml, tmp_path, options):
    write("JPEGImages/a.JPG")
    write("Annotations/._a.xml", b"\0\5\x16\7")
    write("Annotations/a.XML", "\ufeff" + voc_xml(**options).replace("\n", "\r\n\r\n"))
    assert contents(tmp_path) == [("a.JPG", MUG)]


def test_decimals_are_kept_and_difficult_objects_ignored(write, contents, voc_xml, tmp_path):
    write("a.jpg")
    write("a.xml", voc_xml(box=(11.5, 21, 50.25, 60), extra="<difficult>1</difficult>"))
    assert contents(tmp_path) == [("a.jpg", [])]
    assert contents(tmp_path, kind="ignored") == [("a.jpg", [("mug", 10.5, 20, 50.25, 60)])]


def test_pictures_of_one_name_keep_their_own_boxes(write, voc_xml, tmp_path):
    for folder in "train", "test":
        write(f"{folder}/a.jpg")
        write(f"{folder}/a.xml", voc_xml(folder))
    pictures = read_dataset(tmp_path).pictures
    assert [(p.path.parent.name, *p.objects.labels) for p in pictures] == [
        ("test",) * 2,
        ("train",) * 2,
    ]


def test_lists_and_splits(write, contents, voc_xml, tmp_path):
    for name in "a", "b", "c d":
        write(f"JPEGImages/{name}.jpg")
        write(f"Annotations/{name}.xml", voc_xml())
    write("ImageSets/Main/train.txt", "\ufeffa\r\n\r\nc d \r\n")
    write("ImageSets/Main/val.txt", "b")
    assert contents(tmp_path, "teach") == [("a.jpg", MUG), ("c d.jpg", MUG)]
    assert contents(tmp_path, "test") == [("b.jpg", MUG)]
    assert len(contents(tmp_path)) == 3
    assert len(contents(write("ImageSets/Main/mug_val.txt", "a  1\nb -1\n"))) == 2
    with pytest.raises(FewshotError, match=r"other\.txt: line 2: .*e\.xml is missing"):
        read_dataset(write("ImageSets/Main/other.txt", "a\ne\n"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"box": ("11,5", 21, 50, 60)}, "<xmin> must be a number.*11,5"),
        ({"box": (11, 21, "", 60)}, "<xmax>"),
        ({"name": ""}, "label is empty"),
        ({"name": "salt & pepper"}, "not valid XML.*line 4"),
        ({"size": (50, 40)}, "50x40"),
    ],
)
def test_a_fault_is_named_with_its_file(write, voc_xml, tmp_path, options, cause):
    write("a.jpg")
    write("a.xml", voc_xml(**options))
    with pytest.raises(FewshotError, match=rf"a\.xml: .*{cause}"):
        read_dataset(tmp_path)


def test_a_missing_picture_is_named(write, voc_xml, tmp_path):
    write("Annotations/a.xml", voc_xml(filename="a.jpg"))
    with pytest.raises(FewshotError, match=r"a\.xml: its picture .*a\.jpg is missing"):
        read_dataset(tmp_path)


def test_real_voc_agrees_with_its_coco_form(data):
    as_voc = read_dataset(data / "voc2007", "test").pictures
    as_coco = read_dataset(data / "voc2007" / "test.json").pictures
    for one, other in zip(as_voc, as_coco, strict=True):
        assert one.objects.labels.tolist() == other.objects.labels.tolist()
        np.testing.assert_array_equal(one.objects.boxes_xyxy, other.objects.boxes_xyxy)
        np.testing.assert_array_equal(one.ignored.boxes_xyxy, other.ignored.boxes_xyxy)
