import pytest

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.datasets import read_dataset

LINE = "1 0.3 0.5 0.4 0.5\n"
MUG = [("mug", 10, 20, 50, 60)]


@pytest.mark.parametrize(
    ("picture", "labels", "names_file", "names"),
    [
        ("images/a.jpg", "labels/a.txt", "classes.txt", "\ufeffcan\r\n\r\nmug \r\n"),
        ("images/a.jpg", "labels/a.txt", "labels/classes.txt", "can\nmug"),
        ("images/a.jpg", "images/a.txt", "images/classes.txt", "can\nmug"),
        ("a.jpg", "a.TXT", "classes.txt", "can\nmug"),
        ("obj_train_data/a.jpg", "obj_train_data/a.txt", "obj.names", "can\nmug"),
        ("images/a.jpg", "labels/a.txt", "data.yaml", "\ufeffnames:\r\n  0: can\r\n  1: mug\r\n"),
        (
            "images/train/a.jpg",
            "labels/train/a.txt",
            "data.yml",
            "path: /on/another/computer\ntrain: images\\train\nval:\nnames: [can, mug]",
        ),
        (
            "train/images/a.jpg",
            "train/labels/a.txt",
            "data.yaml",
            "train: ../train/images\ntest: ../test/images\nnames: [can, mug]",
        ),
    ],
)
def test_the_layouts_that_tools_export(
    write, contents, tmp_path, picture, labels, names_file, names
):
    path = write(picture)
    write(labels, LINE)
    write(names_file, names)
    write(".DS_Store", b"\0")
    assert contents(tmp_path, "teach") == [("a.jpg", MUG)]
    if "images" in picture:
        assert contents(path.parent) == [("a.jpg", MUG)]


@pytest.mark.parametrize(
    ("line", "more"),
    [
        ("\ufeff\r\n1.0\t0.3  .5 4e-1 0.5 \r\n\r\n", ""),
        ("1 0.1 0.25 0.5 0.25 0.3 0.75", ""),  # an outline
        ("1 0.3 0.5 0.4 0.5 0.2 0.3 2 0.4 0.6 1", "kpt_shape: [2, 3]"),
    ],
)
def test_the_lines_that_tools_write(write, contents, line, more):
    write("images/a.jpg")
    write("labels/a.txt", line)
    assert contents(write("data.yaml", f"names: [can, mug]\n{more}")) == [("a.jpg", MUG)]


def test_a_picture_with_no_label_file_holds_nothing(write, contents, tmp_path):
    for name in "abc":
        write(f"images/{name}.jpg")
    write("labels/a.txt", LINE)
    write("labels/b.txt", "")
    assert contents(tmp_path) == [("a.jpg", [("1", 10, 20, 50, 60)]), ("b.jpg", []), ("c.jpg", [])]


@pytest.mark.parametrize("name", ["no", "007", "1e3", "null"])
def test_names_stay_text(write, contents, name):
    write("a.jpg")
    write("a.txt", LINE)
    assert contents(write("data.yaml", f"names: [can, {name}]"))[0][1][0][0] == name


def test_train_is_taught_and_val_tested(write, contents, tmp_path):
    for name in "train/a", "val/b":
        write(f"images/{name}.jpg")
        write(f"labels/{name}.txt", LINE)
    write("val.txt", "./images/val/b.jpg\n")
    write("data.yaml", "train: [images/train]\nval: val.txt\nnames: [can, mug]")
    assert contents(tmp_path, "teach") == [("a.jpg", MUG)]
    assert contents(tmp_path, "test") == [("b.jpg", MUG)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 0.3 0.5 0.4", "not 4 values"),
        ("1 0.3 0.5 0.4 0.5 0.9", "not 6 values"),
        ("1 30 40 40 40", "from 0 to 1"),
        ("1 0,3 0,5 0,4 0,5", "must be a number.*0,3"),
        ("2 0.3 0.5 0.4 0.5", "class 2 has no name"),
        ("-1 0.3 0.5 0.4 0.5", "whole number"),
    ],
)
def test_a_bad_line_is_named(write, tmp_path, line, cause):
    write("a.jpg")
    write("a.txt", f"{LINE}\n{line}")
    write("classes.txt", "can\nmug")
    with pytest.raises(FewshotError, match=rf"a\.txt: line 3: .*{cause}"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("name", ["classes.txt", "data.yaml"])
def test_an_empty_list_of_classes_is_refused(write, tmp_path, name):
    write("a.jpg")
    write("a.txt", LINE)
    write(name, "")
    with pytest.raises(FewshotError, match=name):
        read_dataset(tmp_path)
