"""The console in real Chromium, with the real networks, through both ways in."""

import itertools
import shutil
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec

import cv2
import numpy as np
import pytest
from filmed import Film
from playwright.sync_api import expect

from benchmarks.browser import CHROMIUM, DESKTOP, chromium, publishing
from fewshot_detection_ros import ObjectDetector
from fewshot_detection_ros.console.cameras import RecordingCamera
from fewshot_detection_ros.console.local import standalone
from fewshot_detection_ros.console.server import Server
from fewshot_detection_ros.core import settings
from fewshot_detection_ros.sources.bags import BagTopics

expect.set_options(timeout=60_000)

# Headless Chromium has no voices. Of these two, the first would send its text elsewhere.
VOICES = """
window.spoken = [];
window.SpeechSynthesisUtterance = class { constructor(text) { this.text = text; } };
speechSynthesis.getVoices = () => [
  { name: "remote", lang: "en-GB", localService: false, default: true },
  { name: "local", lang: "en-US", localService: true },
];
speechSynthesis.speak = ({ voice, text }) => spoken.push(`${voice.name}: ${text}`);
"""

_numbers = itertools.count()


@pytest.fixture(scope="session")
def film(tmp_path_factory):
    return Film(tmp_path_factory.mktemp("film"))


@pytest.fixture(scope="session")
def taught(film, networks, segmenter, tmp_path_factory):
    """A memory of the patch alone."""
    folder = tmp_path_factory.mktemp("taught")
    ObjectDetector(folder).teach(film.pictures[::16], "patch", [film.boxes["patch"]] * 3)
    return folder


@pytest.fixture
def memory(taught, tmp_path):
    return shutil.copytree(taught, tmp_path / "memory")


@pytest.fixture
def api(memory):
    return ObjectDetector(memory)


@pytest.fixture(scope="session")
def microphone(tmp_path_factory):
    return tmp_path_factory.mktemp("microphone") / "said.wav"


@pytest.fixture(scope="session")
def webcam(film, tmp_path_factory):
    path = tmp_path_factory.mktemp("webcam") / "film.mjpeg"
    path.write_bytes(b"".join(cv2.imencode(".jpg", rgb[..., ::-1])[1] for rgb in film.pictures))
    return path


@pytest.fixture(scope="module")
def browser(webcam, microphone):
    if CHROMIUM is None:
        pytest.skip("needs Chromium")
    with chromium(webcam, microphone) as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a page. None may throw, or ask anything of another address."""
    faults, contexts = [], []

    def visit(url, device=DESKTOP, **options):
        contexts.append(browser.new_context(**device, **options))
        page, own = contexts[-1].new_page(), "/".join(url.partition("#")[0].split("/")[:3])
        page.set_default_timeout(60_000)
        page.add_init_script(VOICES)
        page.on("pageerror", faults.append)
        page.on("request", lambda request: own in request.url or faults.append(request.url))
        page.goto(url)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture(scope="module")
def context():
    if not find_spec("rclpy"):
        pytest.skip("needs ROS")
    from benchmarks.rig import ros_context

    with ros_context() as made:
        yield made


@pytest.fixture
def robot(context, memory):
    """`with robot.running(kind, ...) as nodes`, and `robot.client`."""
    from benchmarks.rig import Client, node_of
    from fewshot_detection_ros.nodes.running import spinning

    class Robot:
        namespace = f"/console_{next(_numbers)}"

        @contextmanager
        def running(self, *kinds, **parameters):
            given = {"memory": str(memory), "port": 0, "source": "colour", **parameters}
            nodes = [node_of(kind, context, self.namespace, given) for kind in kinds]
            with spinning(nodes):
                yield nodes

    with Client(context, Robot.namespace) as Robot.client:
        yield Robot()


@pytest.fixture
def alone(memory):
    """`with alone(camera) as server`: what `fewshot console` runs."""

    @contextmanager
    def alone(camera, token="", **given):
        with closing(Server(settings.ConsoleSettings(**{"port": 0, **given}))) as server:
            server._token = token  # which loopback would not ask for
            groups = (
                settings.LearningSettings(str(memory)),
                *(settings.NetworkSettings(), settings.MaskSettings(), settings.ReachSettings()),
                *(settings.DetectionSettings(), settings.ReviewSettings()),
            )
            with standalone(server, camera, *groups):
                yield server

    return alone


@pytest.fixture(params=["alone", "ros"])
def url(request, film, alone):
    with ExitStack() as stack:
        if request.param == "alone":
            yield stack.enter_context(alone(RecordingCamera(str(film.path), BagTopics()))).url
            return
        robot = request.getfixturevalue("robot")
        from fewshot_detection_ros.nodes.console import ConsoleNode
        from fewshot_detection_ros.nodes.detector import DetectorNode
        from fewshot_detection_ros.nodes.learner import LearnerNode

        *_, console = stack.enter_context(robot.running(LearnerNode, DetectorNode, ConsoleNode))
        stack.enter_context(publishing(robot.client, film.path))
        yield console.server.url


class Pointer:
    """Between a page's pixels and those of the 640x480 picture in an element."""

    def __init__(self, page, picture="#picture"):
        self.page, self.picture = page, picture

    def _frame(self):
        place = self.page.locator(self.picture).bounding_box()
        return np.tile([place["x"], place["y"]], 2), place["width"] / 640

    def click(self, box):
        corner, zoom = self._frame()
        self.page.mouse.click(*(corner + zoom * box).reshape(2, 2).mean(axis=0))

    def drag(self, box):
        corner, zoom = self._frame()
        start, end = (corner + zoom * np.array(box)).reshape(2, 2)
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=3)
        self.page.mouse.up()

    def box_of(self, locator):
        (corner, zoom), place = self._frame(), locator.bounding_box()
        x, y = place["x"], place["y"]
        return (np.array([x, y, x + place["width"], y + place["height"]]) - corner) / zoom


@pytest.fixture
def pointer():
    return Pointer
