"""The page says what is missing, and comes back by itself. Unwatched, the console rests."""

import json
import signal
import subprocess
import sys
from contextlib import ExitStack

from playwright.sync_api import expect
from websockets.sync.client import connect

from benchmarks.browser import publishing
from benchmarks.common import until
from fewshot_detection_ros.console.browsers import IN_FLIGHT
from fewshot_detection_ros.console.cameras import BrowserCamera, RecordingCamera
from fewshot_detection_ros.sources.bags import BagTopics


def test_the_command_uses_a_browser_s_camera_and_the_page_outlives_it(visit, memory, alone):
    command = [sys.executable, "-m", "fewshot_detection_ros.cli", "console", "--port", "0"]
    with subprocess.Popen([*command, "--memory", memory], stdout=subprocess.PIPE) as process:
        try:
            url = process.stdout.readline().split()[-1].decode()
            first, second = visit(url), visit(url)
            first.get_by_label("Masks").uncheck()
            expect(second.locator("#no-camera")).to_contain_text("No camera")
            first.get_by_role("button", name="Use this device's camera").click()
            expect(second.locator("#found .box")).to_contain_text("patch")
            second.close()
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()
    expect(first.locator("#trouble")).to_contain_text("No connection")
    with alone(BrowserCamera(), port=int(url.rpartition(":")[2])):
        expect(first.locator("#trouble")).to_be_hidden()
        expect(first.locator("#no-camera")).to_be_hidden()
        first.get_by_role("button", name="Stop camera").click()
        expect(first.locator("#no-camera")).to_be_visible()


def test_the_node_waits_for_the_others_and_listens_only_for_a_browser(robot, visit, film):
    from fewshot_detection_ros.nodes.console import ConsoleNode
    from fewshot_detection_ros.nodes.detector import DetectorNode
    from fewshot_detection_ros.nodes.learner import LearnerNode

    with ExitStack() as stack:
        (console,) = stack.enter_context(robot.running(ConsoleNode))

        def topics():
            return {each.topic.rpartition("/")[2] for each in console.inputs}

        page = visit(console.server.url)
        expect(page.locator("#trouble")).to_contain_text("No learner")
        expect(page.locator("#no-camera")).to_contain_text("nothing publishes it")
        stack.enter_context(publishing(robot.client, film.path))
        expect(page.locator("#no-camera")).to_be_hidden()
        with robot.running(LearnerNode, DetectorNode, object_thresholds="mug=0.3"):
            expect(page.locator("#found .box")).to_contain_text("patch")
            expect(page.locator("#trouble")).to_be_hidden()
            expect(page.locator("#warnings")).to_contain_text("'mug', which is not taught")
        expect(page.locator("#trouble")).to_contain_text("No learner")
        expect(page.locator("#found .box")).to_have_count(0)

        assert {"image", "detections", "masks"} < topics()
        page.get_by_role("link", name="Objects").click()
        until(lambda: not topics() & {"image", "detections", "masks"})
        page.close()
        until(lambda: topics() == {"learner_status"})


def pictures(socket, count):
    """The numbers of the next so many."""
    numbers = []
    while len(numbers) < count:
        if isinstance(packet := socket.recv(60), bytes):
            length = int.from_bytes(packet[:4], "big")
            numbers.append(json.loads(packet[4 : 4 + length])["number"])
    return numbers


def test_a_slow_browser_misses_frames_and_holds_nobody_up(url):
    address = f"{url.replace('http', 'ws')}/live"
    with connect(address, proxy=None) as slow, connect(address, proxy=None) as quick:
        for socket in (slow, quick):
            socket.send("watch")
        pictures(slow, IN_FLIGHT)
        for _ in range(15):
            (latest,) = pictures(quick, 1)
            quick.send("next")
        slow.send("next")
        assert pictures(slow, 1)[0] >= latest


def test_a_bag_plays_with_its_depth_and_only_while_it_is_watched(alone, recording):
    path = recording.images(range(10)).depth(range(10)).info().save()
    camera = RecordingCamera(str(path), BagTopics())
    assert not camera.colour_alone
    with alone(camera) as server:
        with connect(f"{server.url.replace('http', 'ws')}/live", proxy=None) as socket:
            socket.send("watch")
            for _ in range(12):  # it loops
                pictures(socket, 1)
                socket.send("next")
        until(lambda: not camera._wanted.is_set())
