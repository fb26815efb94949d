"""Data sets laid out as CVAT, Label Studio, Roboflow and labelme write them."""

import json

import pytest
from PIL import Image

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.datasets import read_dataset
from fewshot_detection_ros.sources.datasets.annotated import DatasetSettings

MUG = [("mug", 10, 20, 50, 60)]
LINE = "0 0.3 0.5 0.4 0.5\n"


def coco(name="a.jpg", *annotations, **more):
    plain = {"image_id": 1, "category_id": 1, "bbox": [10, 20, 40, 40]}
    document = {
        "images": [{"id": 1, "file_name": name, "width": 100, "height": 80}],
        "annotations": [plain | each for each in annotations or [{}]],
        "categories": [{"id": 1, "name": "mug"}, {"id": 2, "name": "duck"}],
    }
    return json.dumps(document | more)


def cvat_coco(write, voc_xml, subset, name):
    write(f"images/{subset}/{name}.jpg")
    write(f"annotations/instances_{subset}.json", coco(f"{name}.jpg"))


def cvat_voc(write, voc_xml, subset, name):
    write(f"JPEGImages/{name}.jpg")
    write(f"Annotations/{name}.xml", voc_xml())
    write(f"ImageSets/Main/{subset}.txt", name)


def cvat_darknet(write, voc_xml, subset, name):
    write(f"obj_{subset}_data/{name}.jpg")
    write(f"obj_{subset}_data/{name}.txt", LINE)
    write(f"{subset}.txt", f"data/obj_{subset}_data/{name}.jpg")
    write("obj.names", "mug")


def cvat_ultralytics(write, voc_xml, subset, name):
    write(f"images/{subset}/{name}.jpg")
    write(f"labels/{subset}/{name}.txt", LINE)
    write(f"{subset}.txt", f"data/images/{subset}/{name}.jpg")
    write("data.yaml", "Train: Train.txt\nValidation: Validation.txt\nnames: {0: mug}\npath: .")


def roboflow_oriented(write, voc_xml, subset, name):
    folder = subset.lower().removesuffix("ation")
    write(f"{folder}/images/{name}.jpg")
    write(f"{folder}/labelTxt/{name}.txt", "30 20 50 40 30 60 10 40 mug 0\n")
    splits = "train: train/images\nval: valid/images\ntest: test/images"
    write("data.yaml", f"path: ../datasets/roboflow\n{splits}\nnc: 1\nnames: ['mug']")


@pytest.mark.parametrize(
    "tool", [cvat_coco, cvat_voc, cvat_darknet, cvat_ultralytics, roboflow_oriented]
)
def test_its_subsets_are_kept_apart(write, voc_xml, contents, tmp_path, tool):
    tool(write, voc_xml, "Train", "a")
    tool(write, voc_xml, "Validation", "b")
    assert contents(tmp_path, "teach") == [("a.jpg", MUG)]
    assert contents(tmp_path, "test") == [("b.jpg", MUG)]
    assert contents(tmp_path) == [("a.jpg", MUG), ("b.jpg", MUG)]


@pytest.mark.parametrize(
    "name",
    [
        "/label-studio/data/media/upload/1/a.jpg",
        "../../home/me/.local/share/label-studio/media/upload/1/a.jpg",
        "C:\\Users\\me\\Desktop\\a.jpg",
        "https://labels.example/data/upload/a.jpg",
    ],
)
def test_a_path_on_the_exporting_server(write, contents, name):
    write("images/a.jpg")
    assert contents(write("result.json", coco(name))) == [("a.jpg", MUG)]


@pytest.fixture
def portrait(write):
    """Stored as 100x80, and shown as 80x100."""
    exif = Image.Exif()
    exif[0x0112] = 6
    write("a.jpg", exif=exif)
    return lambda *annotations, **more: write("a.json", coco("a.jpg", *annotations, **more))


def test_a_portrait_that_can_be_read_both_ways_is_asked_about(portrait):
    with pytest.raises(FewshotError, match=r"--exif-boxes upright .* --exif-boxes stored"):
        read_dataset(portrait())
    for choice, box in (("upright", [10, 20, 50, 60]), ("stored", [20, 10, 60, 50])):
        (frame,) = read_dataset(portrait(), settings=DatasetSettings(choice))
        assert frame.objects.boxes_xyxy.tolist() == [box]


@pytest.mark.parametrize(
    ("annotation", "more", "box"),
    [
        ({}, {"info": {"contributor": "Label Studio"}}, (10, 20, 50, 60)),
        ({"bbox": [10, 50, 40, 45]}, {}, (10, 50, 50, 95)),
        ({"bbox": [50, 10, 45, 40]}, {}, (30, 50, 70, 95)),
    ],
    ids=["Label Studio", "fits only upright", "fits only as stored"],
)
def test_a_portrait_that_can_be_read_one_way(portrait, contents, annotation, more, box):
    assert contents(portrait(annotation, **more)) == [("a.jpg", [("mug", *box)])]


def test_a_rotated_box_gives_the_upright_one_round_it(write, voc_xml, contents, tmp_path):
    lying, standing = (11, 31, 50, 50), [("a.jpg", [("mug", 20, 20, 40, 60)])]
    write("a.jpg")
    rotation = (
        "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    )
    write("a.xml", voc_xml(box=lying, extra=rotation))
    assert contents(tmp_path) == standing
    turned = "<cx>30</cx><cy>40</cy><w>40</w><h>20</h><angle>1.570796</angle>"
    write(
        "a.xml",
        f"<annotation><object><name>mug</name><robndbox>{turned}</robndbox></object></annotation>",
    )
    assert contents(tmp_path) == standing
    annotation = {"bbox": [10, 30, 40, 20], "attributes": {"rotation": 270.0}}
    assert contents(write("a.json", coco("a.jpg", annotation))) == standing


def test_cvat_s_masks_are_objects_and_a_label_of_crowds_is_named(write, contents, caplog):
    write("a.jpg")
    crowd = {"iscrowd": 1, "segmentation": {"counts": [8000], "size": [80, 100]}}
    brushed = crowd | {"attributes": {"occluded": False}}
    assert contents(write("a.json", coco("a.jpg", brushed, crowd | {"category_id": 2}))) == [
        ("a.jpg", MUG)
    ]
    assert 'every box of "duck" is marked iscrowd' in caplog.text


def test_what_is_unusable_is_left_out_and_counted(write, contents, tmp_path, caplog):
    write("yolo/images/a.jpg")
    for name in "abc":
        write(f"yolo/labels/{name}.txt", LINE)
    write("yolo/classes.txt", "mug")
    assert contents(tmp_path / "yolo") == [("a.jpg", MUG)]
    assert "left out pictures that are missing: 2, such as in" in caplog.text
    path = write("yolo/a.json", coco("a.jpg", {}, {"bbox": [5, 5, 1.03, 0]}))
    assert contents(path) == [("a.jpg", MUG)]
    assert "left out boxes that are empty or outside their pictures: 1," in caplog.text


def test_pictures_whose_labels_are_somewhere_unknown_are_refused(write, tmp_path):
    write("train/images/a.jpg")
    write("train/boxes/a.txt", LINE)
    with pytest.raises(FewshotError, match="found no label files"):
        read_dataset(write("data.yaml", "train: train/images\nnames: [mug]"))


@pytest.mark.parametrize(
    "shapes",
    [
        [{"shape_type": "rectangle", "points": [[50, 60], [10, 20]]}],
        [{"shape_type": "polygon", "points": [[30, 20], [50, 60], [10, 40]]}],
        [{"points": [[30, 20], [50, 60], [10, 40]]}, {"shape_type": "point", "points": [[1, 1]]}],
        [{"shape_type": "circle", "points": [[30, 40], [42, 56]]}],
        [
            {"shape_type": "rectangle", "points": [[10, 20], [15, 25]], "group_id": 0},
            {"shape_type": "mask", "points": [[45, 55], [50, 60]], "group_id": 0},
            {"shape_type": "rectangle", "points": [[0, 0], [9, 9]], "label": "__ignore__"},
        ],
    ],
)
def test_labelme_s_own_files(write, contents, tmp_path, shapes):
    write("photos/a.JPG")
    document = {"shapes": [{"label": "mug"} | each for each in shapes], "imagePath": "..\\old.jpg"}
    path = write("photos/a.json", json.dumps(document | {"imageWidth": 100, "imageHeight": 80}))
    assert contents(path) == contents(path.parent) == contents(tmp_path) == [("a.JPG", MUG)]


def test_the_reported_data_sets(data, contents):
    labelme = contents(data / "reports/labelme-coco-folder")
    assert (len(labelme), sum(len(boxes) for _, boxes in labelme)) == (3, 12)
    brushed = [boxes[0][0] for _, boxes in contents(data / "reports/cvat-masks")]
    assert brushed == ["driller", "driller", "duck", "duck"]
    path = data / "reports/labelstudio-portrait/result.json"
    with pytest.raises(FewshotError, match="both ways"):
        read_dataset(path)
    (frame,) = read_dataset(path, settings=DatasetSettings("upright"))
    assert frame.objects.boxes_xyxy.tolist() == [[119, 209, 201, 322]]
