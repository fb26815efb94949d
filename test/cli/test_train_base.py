from dataclasses import replace

from fewshot_detection_ros.cli import main
from fewshot_detection_ros.heads.reweighting import episodes


def test_base_weights_from_a_data_set_are_taught_with(
    fewshot, stage, objects, tiny_settings, monkeypatch, capsys
):
    for phase in ("BASE_TRAINING", "FINE_TUNING"):
        monkeypatch.setattr(episodes, phase, replace(getattr(episodes, phase), episodes=5))
    source = stage.coco("base", ("mug", "can", "cow"))
    tiny = [f"--{name.replace('_', '-')}={value}" for name, value in vars(tiny_settings).items()]
    command = ["train-base", source, "--out", "base.safetensors", *tiny]

    assert main([*command, "--novel", "sofa"]) == 1
    assert "no class 'sofa'" in capsys.readouterr().err
    assert main([*command, "--novel", "cow"]) == 0
    assert "of 2 classes" in capsys.readouterr().out
    assert main(command) == 1
    assert "already exists" in capsys.readouterr().err

    teach = "teach", source, "--head=reweighting"
    assert "not a file of base weights" in fewshot(*teach, f"--base-weights={source}").error
    assert fewshot(*teach, "--base-weights=base.safetensors").status == 0
    monkeypatch.chdir("base")  # the weights are found again from another folder
    assert main(["rename", "cow", "ox", "--memory=../memory", *tiny]) == 0
    assert "Renamed" in capsys.readouterr().out
    monkeypatch.chdir("..")
    assert objects() == {"can": 2, "mug": 2, "ox": 2}
