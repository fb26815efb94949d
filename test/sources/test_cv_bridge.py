"""Our conversions against cv_bridge's, which runs under the system's Python and NumPy 1."""

import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from fewshot_detection_ros.sources.encodings import depth_m, image_rgb

SYSTEM_PYTHON = "/usr/bin/python3"
RANDOM = np.random.default_rng(0)
CHANNELS = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "mono": 1}
CHANNELS |= {f"bayer_{cell}": 1 for cell in ("rggb", "bggr", "gbrg", "grbg")}
PICTURES = {
    f"{name}{bits}": RANDOM.integers(0, 2**bits, (10, 12, channels), f"uint{bits}").squeeze()
    for name, channels in CHANNELS.items()
    for bits in (8, 16)
} | {"yuv422": RANDOM.integers(0, 256, (10, 12, 2), np.uint8)}
DEPTHS = {
    "16UC1": RANDOM.integers(1, 2**16, (10, 12), np.uint16),
    "32FC1": RANDOM.uniform(0.1, 10, (10, 12)).astype(np.float32),
}


def bridge(requests):
    """Each request has a message for cv_bridge to read, or pixels for it to write and read."""
    script = Path(__file__).with_name("cv_bridge_reference.py")
    if not Path(SYSTEM_PYTHON).exists():
        pytest.skip(f"there is no {SYSTEM_PYTHON} to run cv_bridge")
    command = [SYSTEM_PYTHON, "-I", str(script)]
    ran = subprocess.run(
        command, input=json.dumps(requests), text=True, capture_output=True, env={}
    )
    if "ModuleNotFoundError" in ran.stderr:
        pytest.skip("needs Debian's python3-cv-bridge and python3-sensor-msgs")
    assert ran.returncode == 0, ran.stderr
    answers = json.loads(ran.stdout)
    return {
        name: (SimpleNamespace(**fields | {"data": bytes(fields["data"])}), np.array(pixels))
        for name, (fields, pixels) in answers.items()
    }


@pytest.fixture(scope="module")
def written():
    def request(pixels, encoding, target, **more):
        return dict(
            pixels=pixels.tolist(), dtype=pixels.dtype.str, encoding=encoding, to=target, **more
        )

    requests = {name: request(pixels, name, "rgb8") for name, pixels in PICTURES.items()}
    requests |= {name: request(pixels, name, "passthrough") for name, pixels in DEPTHS.items()}
    requests["big-endian"] = request(PICTURES["bgr16"], "bgr16", "rgb8", swapped=True)
    for codec in ("png", "jpg", "tiff"):
        requests[codec] = request(PICTURES["bgr8"], codec, "rgb8", compressed=True)
    return bridge(requests)


@pytest.mark.parametrize("name", [*PICTURES, "big-endian", "png", "jpg", "tiff"])
def test_we_read_what_cv_bridge_writes_as_it_does(written, name):
    message, expected = written[name]
    assert np.array_equal(image_rgb(message), expected)


@pytest.mark.parametrize(("name", "unit_m"), [("16UC1", 0.001), ("32FC1", 1.0)])
def test_depth_too(written, name, unit_m):
    message, expected = written[name]
    np.testing.assert_allclose(depth_m(message), expected * unit_m, rtol=1e-6)


def test_cv_bridge_reads_what_we_write():
    header = pytest.importorskip("std_msgs.msg").Header()
    from fewshot_detection_ros.nodes.conversions import image_message

    ours = image_message(header, PICTURES["rgb8"])
    names = "height", "width", "step", "encoding", "is_bigendian"
    fields = {name: getattr(ours, name) for name in names} | {"data": list(ours.data)}
    _, bgr = bridge({"ours": {"message": fields, "to": "bgr8"}})["ours"]
    assert np.array_equal(bgr[..., ::-1], PICTURES["rgb8"])
