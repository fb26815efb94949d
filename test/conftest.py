import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from fewshot_detection_ros.core.settings import MaskSettings, NetworkSettings
from fewshot_detection_ros.demo.processes import keep_dds_on_loopback
from fewshot_detection_ros.perception.shared import shared_networks, shared_segmenter

pytest_plugins = ["staged_bags"]

ROOT = Path(__file__).parents[1]

if find_spec("rclpy"):
    keep_dds_on_loopback()  # before the first rclpy.init(); child processes inherit it
else:  # PyPI has ROS for Linux on x86_64 only
    collect_ignore_glob = ["nodes/*", "demo/*"]
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"  # otherwise an int in a float field goes out as garbage


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("FEWSHOT_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"the benchmark data is not at {folder}")
    return folder


@pytest.fixture(scope="session")
def tiny_settings(tmp_path_factory):
    from benchmarks.random_networks import write_checkpoints

    regions, detail = write_checkpoints(tmp_path_factory.mktemp("networks"), tiny=True)
    return NetworkSettings(device="cpu", region_network=str(regions), detail_network=str(detail))


@pytest.fixture(scope="session")
def tiny_networks(tiny_settings):
    from fewshot_detection_ros.perception.networks import Networks

    return Networks.load(tiny_settings)


@pytest.fixture(scope="session")
def calibrated(tiny_networks, tmp_path_factory):
    """A calibration's folder for the tiny networks. With none, they would look at no crop."""
    from fewshot_detection_ros.training.calibration import SHIPPED, Calibration

    shipped, folder = Calibration.read(SHIPPED), tmp_path_factory.mktemp("calibration")
    bank = shipped.bank[:, : tiny_networks.describe_crops([]).shape[1]]
    Calibration(tiny_networks.identity, bank, shipped.calibrators).write(folder)
    return str(folder)


@pytest.fixture(scope="session")
def networks():
    """The real ones. While this holds them, nodes and `ObjectDetector`s share the same copy."""
    return shared_networks(NetworkSettings())


@pytest.fixture(scope="session")
def segmenter():
    """The real one, shared in the same way with all that run on the tiny networks' device."""
    return shared_segmenter(MaskSettings(), NetworkSettings(device="cpu"))
