import json

import pytest

from fewshot_detection_ros.cli import main
from fewshot_detection_ros.evaluation import calibrating, matching
from fewshot_detection_ros.heads.reweighting import episodes
from fewshot_detection_ros.training import verifier


def signals(fewshot):
    (line,) = fewshot("detect", "lesson/0/1.png", "--explain", "--json").json
    return set(line["candidates"][0]["signals"])


def test_other_networks_get_a_notice_and_then_a_fit_of_their_own(
    fewshot, stage, tiny_settings, monkeypatch, capsys, tmp_path
):
    monkeypatch.setattr(episodes, "FINE_TUNING", episodes.Phase(5, 2, 1e-3, 1e-3))
    monkeypatch.setattr(verifier, "SAME_KIND", 1)  # to random networks all things look the same
    monkeypatch.setattr(calibrating, "MIN_IOU", 0.2)  # and they box nothing well
    monkeypatch.setattr(matching, "MIN_IOU", 0.2)
    lesson, test = stage.coco("lesson"), stage.coco("test", indices=range(2, 6))
    assert "calibration is for other networks" in fewshot("teach", lesson).err
    assert "crop" not in signals(fewshot)

    tiny = [f"--{name.replace('_', '-')}={value}" for name, value in vars(tiny_settings).items()]
    command = ["calibrate", "--bank", stage.coco("things", ("cow", "hat")), "--out=own", *tiny]
    assert main([*command, lesson]) == 1
    assert "no data set to test on" in capsys.readouterr().err
    assert main([*command, lesson, test]) == 0
    assert main([*command, lesson, test]) == 1
    assert "already exists" in capsys.readouterr().err

    assert "other networks" not in fewshot("retrain", "--calibration=own").err
    assert "crop" in signals(fewshot)

    path = tmp_path / "own/calibrators.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"networks": "others"}))
    assert "fitted for other networks" in fewshot("retrain").error


@pytest.mark.parametrize("text", [None, "", "[]", "{}", '{"falkon": 3}', "[" * 100_000])
def test_what_is_not_a_calibration_is_named(fewshot, stage, tmp_path, text):
    (tmp_path / "own").mkdir()
    if text is not None:
        (tmp_path / "own/calibrators.json").write_text(text)
    assert (
        "own is not a calibration" in fewshot("teach", stage.coco("a"), "--calibration=own").error
    )
