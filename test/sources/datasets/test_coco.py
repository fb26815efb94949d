import json

import numpy as np
import pytest
from PIL import Image

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.datasets import read_dataset
from fewshot_detection_ros.sources.datasets.annotated import DatasetSettings

CLEAN = [("a.jpg", [("茶碗", 10, 20, 50, 60)])]


def coco(image=(), annotation=(), name="茶碗"):
    document = {
        "images": [
            {"id": 0, "file_name": "images/a.jpg", "width": 100, "height": 80, **dict(image)}
        ],
        "annotations": [
            {"image_id": 0, "category_id": 7, "bbox": [10, 20, 40, 40], **dict(annotation)}
        ],
        "categories": [{"id": 7, "name": name}, {"id": 8, "name": "unused"}],
    }
    return json.dumps(document, indent=1, ensure_ascii=False)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(coco(), id="clean"),
        pytest.param("\ufeff" + coco().replace("\n", "\r\n\r\n"), id="BOM, CRLF, blank lines"),
        pytest.param(coco({"file_name": ".\\images\\a.jpg"}), id="backslashes"),
        pytest.param(coco({"file_name": "images/a.JPG"}), id="suffix in another case"),
        pytest.param(coco({"file_name": "a.jpg"}), id="bare name"),
        pytest.param(coco({"width": None, "height": 0}), id="no size"),
        pytest.param(coco({}, {"image_id": "0", "bbox": ["10", "20.0", 40, 40]}), id="quoted"),
        pytest.param(coco(name=" 茶碗 "), id="spaces"),
    ],
)
def test_as_people_save_it(write, contents, content):
    write("images/a.jpg")
    path = write("boxes.JSON", content)
    assert contents(path) == contents(path.parent) == CLEAN


def test_the_official_layout(write, contents):
    write("val2017/a.jpg")
    assert (
        contents(write("annotations/instances_val2017.json", coco({"file_name": "a.jpg"}))) == CLEAN
    )


def test_crowds_are_ignored_and_overhang_is_clipped(write, contents):
    write("images/a.jpg")
    path = write("a.json", coco({}, {"iscrowd": 1, "bbox": [-5, 70, 30, 30]}))
    assert contents(path) == [("a.jpg", [])]
    assert contents(path, kind="ignored") == [("a.jpg", [("茶碗", 0, 70, 25, 80)])]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_without_regard_to_exif_turn_with_the_picture(write, tmp_path, orientation):
    stored = np.zeros((80, 100, 3), np.uint8)
    stored[5:30, 10:50] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save(tmp_path / "a.png", exif=exif)
    path = write("a.json", coco({"file_name": "a.png"}, {"bbox": [10, 5, 40, 25]}))
    (frame,) = read_dataset(path, settings=DatasetSettings("stored"))
    rows, columns = np.nonzero(frame.image_rgb[..., 0])
    white = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert frame.objects.boxes_xyxy.tolist() == [white]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not valid JSON"),
        (coco()[:-20], "not valid JSON.*line"),
        ("[" * 100_000, "not valid JSON"),
        (coco().replace("100", "1" * 5000), "not valid JSON"),
        (coco().replace("100", "1" * 4000), "width must be a number such as 12.5, not 1{40}$"),
        ("[]", 'no list of "images"'),
        (coco(name="é").encode("latin-1"), "UTF-8"),
        (coco({"file_name": "gone.jpg"}), "gone.jpg is missing"),
        (coco({"file_name": None}), r'images\[0\] has no "file_name"'),
        (coco({"width": 200, "height": 160}), "200x160.*100x80"),
        (coco({}, {"image_id": 5}), r"annotations\[0\]: no image has the id 5"),
        (coco({}, {"category_id": 5}), "no category has the id 5"),
        (coco({}, {"bbox": [1, 2, 3]}), "bbox must be"),
        (coco({}, {"bbox": [1, 2, 3, float("nan")]}), "must be a number"),
        (coco({}, {"bbox": [200, 2, 3, 4]}), "outside"),
        (coco({}, {"bbox": [20, 20, -3, -4]}), "empty"),
        (coco({}, {"bbox": [0.1, 0.2, 0.3, 0.4]}), "in pixels"),
        (coco(name=" "), "label is empty"),
        (coco().replace('"id": 8', '"id": 7'), "two categories have the id 7"),
    ],
    ids=lambda value: value[:24],
)
def test_a_fault_is_named_with_its_file(write, content, cause):
    write("images/a.jpg")
    with pytest.raises(FewshotError, match=rf"bad\.json: .*{cause}"):
        read_dataset(write("bad.json", content))


def test_a_folder_with_several_files_asks_which(write, tmp_path):
    write("images/a.jpg")
    write("teach.json", coco())
    write("test.json", coco())
    with pytest.raises(FewshotError, match=r"teach\.json, test\.json"):
        read_dataset(tmp_path)
