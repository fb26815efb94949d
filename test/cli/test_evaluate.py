import pytest

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.detection.scored_boxes import ScoredBoxes


def figures(run):
    (result,) = run.json
    assert result.pop("speed")["frames_per_s"] > 0
    return result


@pytest.mark.parametrize("how", [[], ["--track", "--detect-every=2"]])
def test_a_bag_gives_the_same_answer_twice(fewshot, stage, tmp_path, how):
    arguments = "--teach", stage.bag("lesson", 2, "this is a mug"), "--test", stage.bag(count=4)
    first, second = (
        figures(fewshot("evaluate", *arguments, *how, "--json", "--threshold=0")) for _ in range(2)
    )
    assert first == second
    assert (first["taught_frames"], first["test_frames"], first["also_taught"]) == (2, 4, 2)
    assert first["overall"]["false_alarms"] > 0
    assert not (tmp_path / "memory").exists()


def test_the_users_memory_is_tested_only_without_teach_and_never_changed(
    fewshot, stage, files, taught
):
    before, test = files("memory"), stage.coco("test", ["mug", "pen"], [5])

    def labels(*arguments):
        result = figures(fewshot("evaluate", "--test", test, "--json", *arguments))
        return [[each["label"] for each in result[kind]] for kind in ("objects", "untaught")]

    assert labels() == [["can", "mug"], ["pen"]]
    assert labels("--teach", stage.coco("other", ["pen"])) == [["pen"], ["mug"]]
    assert files("memory") == before
    assert labels("--head=reweighting") == [["can", "mug"], ["pen"]]
    assert before.items() <= files("memory").items()  # only the cache has grown


def test_the_figures_of_known_detections(fewshot, stage, taught, monkeypatch):
    script = iter([("mug", 0.9), ("mug", 0.3), ("mug", 0.8), ("can", 0.1)])  # on mug, mug, pen, pen

    def examine(*_):
        label, score = next(script)
        return ScoredBoxes(Detections.of(stage.box(5), [label], [score]), None, {}, {})

    monkeypatch.setattr(Detector, "examine", examine)
    run = fewshot("evaluate", "--test", stage.coco("test", ["mug", "pen"], [5, 5]))
    rows = [line.split() for line in run.out.splitlines()]
    assert run.out.startswith("At threshold 0.5: precision 50.0, recall 50.0, F1 50.0")
    assert ["mug", "2", "50.0", "50.0", "50.0", "1", "83.5", "83.5", "84.8"] in rows
    assert ["can", "0", "–", "–", "–", "0", "–", "–", "–"] in rows
    assert ["all", "objects", "2", "50.0", "50.0", "50.0", "1", "83.5", "83.5", "84.8"] in rows
    assert ["pen", "2", "1"] in rows


@pytest.mark.parametrize("head", ["falkon", "reweighting"])
def test_a_report_is_written(fewshot, stage, tmp_path, head):
    sources = "--teach", stage.coco("lesson"), "--test", stage.coco("test", indices=[5])
    assert fewshot("evaluate", *sources, "--head", head, "--report=new/report.html").status == 0
    assert ("t-SNE" in (tmp_path / "new/report.html").read_text()) == (head == "reweighting")
