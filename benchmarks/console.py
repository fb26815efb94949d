"""The console in Chromium through both ways in, with `handheld` as a 30 Hz camera."""

import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import psutil

from benchmarks.browser import DESKTOP, chromium, publishing
from benchmarks.common import DATA, cpu_share, seconds, table
from benchmarks.rig import Client, command_line, ros_context, started
from fewshot_detection_ros import ObjectDetector
from fewshot_detection_ros.demo.processes import keep_dds_on_loopback
from fewshot_detection_ros.sources.datasets import read_dataset
from fewshot_detection_ros.sources.videos import VideoWriter

WATCHED_S, IDLE_S = 10, 5
COUNT_FRAMES = """async (ms) => {
  let frames = 0;
  (await import("/link.js")).on("shot", () => frames++);
  await new Promise((done) => setTimeout(done, ms));
  return frames;
}"""


@contextmanager
def serving(command):
    with started(command, stdout=subprocess.PIPE, text=True) as process:
        yield psutil.Process(process.pid), process.stdout.readline().split()[-1]


def alone(memory, *recording):
    command = [sys.executable, "-m", "fewshot_detection_ros.cli", "console", *recording]
    return serving([*command, "--memory", memory, "--port", "0"])


@contextmanager
def on_ros(memory, video):
    keep_dds_on_loopback()
    with ExitStack() as stack:
        stack.enter_context(started(command_line("pipeline", "/b", memory=memory, source="colour")))
        client = stack.enter_context(Client(stack.enter_context(ros_context()), "/b"))
        stack.enter_context(publishing(client, video))
        yield stack.enter_context(serving(command_line("console", "/b", port=0)))


def measure(browser, way, sentence):
    with way as (process, url):
        page = browser.new_page(**DESKTOP)
        page.goto(url)
        page.wait_for_selector("#kept .tile")
        if page.locator("#start-camera").is_visible():
            page.click("#start-camera")
        page.wait_for_selector("#found .box")
        frames = page.evaluate(COUNT_FRAMES, 1000 * WATCHED_S)

        def hear():
            assert page.request.post(f"{url}/hear", data=sentence).json()["kind"] == "teach"

        def point():
            page.mouse.click(200, 600)
            page.wait_for_selector("#selection")

        times_s = [seconds(hear), seconds(hear), seconds(point)]
        page.close()
        time.sleep(2)
        idle = cpu_share(process, lambda: time.sleep(IDLE_S))
    return [frames / WATCHED_S, *times_s, f"{idle:.1%}"]


def main():
    pictures = [frame.image_rgb for frame in read_dataset(DATA / "handheld/test.json")]
    pictures += pictures[::-1]
    with TemporaryDirectory() as folder:
        memory, video, webcam, said = (Path(folder, n) for n in ("m", "a.mp4", "a.mjpeg", "a.wav"))
        ObjectDetector(memory).teach(DATA / "handheld/teach.json")
        webcam.write_bytes(b"".join(cv2.imencode(".jpg", rgb[..., ::-1])[1] for rgb in pictures))
        with closing(VideoWriter(video, 30)) as writer:
            for picture in pictures:
                writer.write(picture)
        subprocess.run(["espeak-ng", "-s", "140", "-w", said, "this is a tennis ball"], check=True)
        ways = {
            "`fewshot console`, the browser's camera": alone(memory),
            "`fewshot console`, a video": alone(memory, video),
            "The `console` node": on_ros(memory, video),
        }
        header = ["", "Frames a second", "First sentence (s)", "Next (s)"]
        with chromium(camera=webcam) as browser:
            table(
                "The console, while detecting with masks",
                [*header, "Click to box (s)", "CPU with no browser"],
                ([name, *measure(browser, way, said.read_bytes())] for name, way in ways.items()),
            )


if __name__ == "__main__":
    main()
