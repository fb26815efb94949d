import json

import pytest

from fewshot_detection_ros.cli import main
from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.detection.scored_boxes import ScoredBoxes
from fewshot_detection_ros.sources import messages
from fewshot_detection_ros.sources.bags.reader import Bag
from fewshot_detection_ros.sources.pictures import read_picture
from fewshot_detection_ros.sources.videos import Video


def test_json_is_a_line_a_picture_under_the_name_given(fewshot, stage, taught):
    inputs = "./lesson/0/1.png", "./lesson/1/", stage.video(count=1), stage.bag(count=1)
    lines = fewshot("detect", *inputs, "--json", "--threshold=0").json
    names = ["./lesson/0/1.png", "./lesson/1/0.png", "./lesson/1/1.png", "clip.avi#0", "bag#0"]
    assert [line["image"] for line in lines] == names
    assert list(lines[0]) == ["image", "detections"]
    scores = [found["score"] for found in lines[0]["detections"]]
    assert 0 < len(scores) <= 100
    assert scores == sorted(scores, reverse=True)
    for found in lines[0]["detections"]:
        x1, y1, x2, y2 = found["box"]
        assert list(found) == ["label", "score", "box"]
        assert 0 <= x1 <= x2 <= 160
        assert 0 <= y1 <= y2 <= 120


def test_each_kind_of_input_is_written_annotated(fewshot, stage, taught, tmp_path):
    inputs = "lesson/0/1.png", "lesson", stage.video(count=2)
    assert fewshot("detect", *inputs, "--threshold=0", "--out=seen").status == 0
    for source, written in (
        ("lesson/0/1.png", "seen/1.png"),
        ("lesson/1/0.png", "seen/lesson/1/0.png"),
    ):
        assert (read_picture(written) != read_picture(source)).any()
    assert len(list(Video(tmp_path / "seen/clip.mp4"))) == 2

    assert fewshot("detect", "lesson/0/1.png", "--out=new/one.jpg").status == 0
    assert read_picture("new/one.jpg").shape == (120, 160, 3)
    assert fewshot("detect", stage.bag(), "--out=bag.mp4").status == 0
    assert [frame.stamp_ns for frame in Video(tmp_path / "bag.mp4")] == [0, 10**9, 2 * 10**9]


def test_a_bag_of_detections_holds_what_was_printed(fewshot, stage, taught):
    lines = fewshot("detect", stage.bag(), "--json", "--threshold=0", "--out=seen").json
    with Bag("seen") as bag:
        written = [bag.message(record) for record in bag.records(["/detections"])]
    for line, message in zip(lines, written, strict=True):
        assert messages.stamp_ns(message.header) == line["stamp_ns"]
        labels = [found["label"] for found in line["detections"]]
        assert messages.detections(message).labels.tolist() == labels
    assert "exists" in fewshot("detect", "bag", "--out=seen").error


@pytest.mark.parametrize("inputs", [["lesson/0"], ["lesson/0/0.png", "lesson/0/1.png"]])
def test_tracks_keep_their_numbers_between_network_passes(fewshot, taught, monkeypatch, inputs):
    passes = iter([Detections.of([30, 40, 78, 88], ["mug"])])
    monkeypatch.setattr(Detector, "examine", lambda *_: ScoredBoxes(next(passes), None, {}, {}))
    lines = fewshot("detect", *inputs, "--json", "--track").json
    (first,), (second,) = (line["detections"] for line in lines)
    assert second["track"] == first["track"]
    assert second["box"] == pytest.approx([33, 40, 81, 88], abs=1.5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("p/0.png --out=p/0.png", "overwrite"),
        ("p/0.png --out=p", "overwrite"),
        ("p --out=q/../p", "overwrite"),
        ("p --out=new/../p", "overwrite"),
        ("p --out=link", "overwrite"),
        ("p q --out=.", "overwrite"),
        ("clip.mp4 --out=clip.mp4", "overwrite"),
        ("clip.mp4 --out=.", "overwrite"),
        ("bag --out=bag", "overwrite"),
        ("p/0.png q/0.png --out=seen", "two inputs"),
        ("p --out=one.jpg", "one picture"),
        ("p q --out=seen.mp4", "one video"),
        ("p --out=seen.webm", "written as"),
        ("p --out=results.json", "--json"),
        ("bag --out=seen.mcap", "name a folder"),
    ],
)
def test_an_impossible_output_is_refused_before_any_work(fewshot, stage, files, arguments, cause):
    stage.frames("p"), stage.frames("q"), stage.video("clip.mp4"), stage.bag()
    (stage.folder / "link").symlink_to("p")
    before = files(".")
    assert cause in fewshot("detect", *arguments.split()).error
    assert files(".") == before


def test_the_real_networks_find_what_was_taught(data, tmp_path, capsys):
    test = json.loads((data / "handheld" / "test.json").read_text())
    x, y, width, height = test["annotations"][0]["bbox"]
    first, later = (str(data / "handheld" / test["images"][n]["file_name"]) for n in (0, 3))
    memory, box = f"--memory={tmp_path}", f"--box={x},{y},{x + width},{y + height}"
    assert main(["teach", first, "--label=can", box, memory]) == 0
    assert main(["detect", later, "--json", "--threshold=0", memory]) == 0
    best = json.loads(capsys.readouterr().out.splitlines()[-1])["detections"][0]
    x, y, width, height = test["annotations"][3]["bbox"]
    assert best["box"] == pytest.approx([x, y, x + width, y + height], abs=width / 3)


def test_each_object_may_have_its_own_threshold(fewshot, taught):
    detect = "detect", "lesson/0/1.png", "--json", "--threshold=1"
    (line,) = fewshot(*detect, "--object-thresholds=can=0").json
    assert {found["label"] for found in line["detections"]} == {"can"}
    assert "'cna', which is not taught" in fewshot(*detect, "--object-thresholds=cna=0").error


def test_explain_gives_the_same_boxes_and_each_object_s_best_refused_one(fewshot, taught):
    detect = "detect", "lesson/0/1.png", "--object-thresholds=can=0, mug=1"
    (plain,), (line,) = (
        fewshot(*detect, "--json").json,
        fewshot(*detect, "--json", "--explain").json,
    )
    assert line["detections"] == plain["detections"]
    verdicts = {(each["label"], each["passed"]) for each in line["candidates"]}
    assert verdicts == {("can", True), ("mug", False)}
    assert all("head" in each["signals"] for each in line["candidates"])
    assert "refused at 1" in fewshot(*detect, "--explain").out
    assert "leave out --track" in fewshot(*detect, "--explain", "--track").error
