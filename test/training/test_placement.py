"""Training keeps each tensor where it belongs, on a stand-in for a GPU."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from painted import cell, picture
from second_device import DEVICE, SecondDevice

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.settings import HeadSettings
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.perception.networks.runtime import Runtime
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.training import train


def test_the_stand_in_refuses_what_a_gpu_does():
    with SecondDevice():
        here = torch.ones(3)
        there = here.to(DEVICE) * torch.tensor(2)
        assert (there[here > 0].cpu() + here).numpy().tolist() == [3, 3, 3]
        for mistake in (there.numpy, lambda: here + there, lambda: here[there > 0]):
            with pytest.raises((RuntimeError, TypeError)):
                mistake()


@pytest.mark.parametrize("head", ["falkon", "reweighting"])
def test_teaching_correcting_and_detecting(head, tiny_settings, calibrated, tmp_path, monkeypatch):
    def shown(name, label, count):
        boxes = Detections.of(cell(7), [label]) if label else Detections.empty()
        return [Frame(picture(n, **{name: 7}), boxes) for n in range(count)]

    monkeypatch.setattr(Runtime, "choose", lambda _: Runtime(DEVICE, "fp32"))
    on_it = partial(ThreadPoolExecutor, initializer=lambda: SecondDevice().__enter__())
    monkeypatch.setattr(train, "ThreadPoolExecutor", on_it)
    with SecondDevice():
        networks = Networks.load(tiny_settings)
        settings = HeadSettings(calibration=calibrated, hold_out=True)
        learner = Learner(Memory(tmp_path), networks, head, settings)
        learner.apply(Teach(shown("mug", "mug", 6) + shown("ball", "ball", 6)))
        learner.apply(Teach(shown("book", "mug", 1) + shown("stranger", "", 1), correction=True))
        found = Detector(networks, learner.model()).detect(picture(9, mug=7), threshold=0)
    assert set(found.labels) == {"mug", "ball"}
