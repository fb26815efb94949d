import os
from pathlib import Path

import pytest

from fewshot_detection_ros.settings import NetworkSettings

ROOT = Path(__file__).parents[1]

# Before the first rclpy.init(): keep DDS on this machine. Child processes inherit it.
PROFILE = ROOT / "config" / "fastdds_loopback.xml"
os.environ.update(
    ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST",
    FASTDDS_DEFAULT_PROFILES_FILE=str(PROFILE),
    FASTRTPS_DEFAULT_PROFILES_FILE=str(PROFILE),
    RMW_IMPLEMENTATION="rmw_fastrtps_cpp",
    ROS_PYTHON_CHECK_FIELDS="1",  # otherwise an int in a float field goes out as garbage
    ROS_DOMAIN_ID=str(20 + os.getpid() % 80),
)
for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
    os.environ.pop(name, None)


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

    return Networks(tiny_settings)


@pytest.fixture(scope="session")
def networks():
    from fewshot_detection_ros.perception.networks import Networks

    return Networks(NetworkSettings())
