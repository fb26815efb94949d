"""`ObjectDetector`s on networks that see painted squares."""

from types import SimpleNamespace

import pytest
from painted import PaintedNetworks, cell, picture

from fewshot_detection_ros import ObjectDetector


@pytest.fixture
def painted(monkeypatch):
    """Each `region_network` names networks of its own."""
    made = {}

    def networks(settings):
        name = settings.region_network
        return made.setdefault(name, PaintedNetworks(name))

    monkeypatch.setattr("fewshot_detection_ros.service.learner.shared_networks", networks)
    return made


@pytest.fixture
def open_memory(painted, tmp_path):
    return lambda name="memory", **settings: ObjectDetector(tmp_path / name, **settings)


@pytest.fixture
def detector(open_memory):
    return open_memory()


@pytest.fixture
def act():
    """What a teacher does with a detector, and what it then finds."""

    def teach(detector, paint, seeds=range(3), label=None):
        pictures = [picture(seed, **{paint: 7}) for seed in seeds]
        return detector.teach(pictures, label or paint, [cell(7)] * len(pictures))

    def found(detector):
        return sorted(detector.detect(picture(999, mug=1, ball=2, book=3)).labels)

    return SimpleNamespace(teach=teach, found=found)


@pytest.fixture
def on_disk(tmp_path):
    """Every byte in the memory's folder."""
    folder = tmp_path / "memory"
    return lambda: b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
