"""The same work through each way in, on a small memory and a large one with synthetic features."""

import json
import subprocess
import sys
from itertools import count
from pathlib import Path
from statistics import median
from urllib.request import ProxyHandler, build_opener

from fewshot_detection_ros.srv import Detect, ListLessons, Pack, Rename

from benchmarks.common import DATA, seconds, table
from benchmarks.console import serving
from benchmarks.rig import Client, command_line, ros_context, started
from benchmarks.scale import filled
from benchmarks.suites import scratch_learner
from fewshot_detection_ros import ObjectDetector
from fewshot_detection_ros.core.settings import NetworkSettings
from fewshot_detection_ros.demo.processes import keep_dds_on_loopback
from fewshot_detection_ros.nodes.conversions import image_message
from fewshot_detection_ros.perception.shared import shared_networks
from fewshot_detection_ros.sources.pictures import pictures_in, read_picture

SIZES = 10, 100
REPEATS = 3


def run(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def ms(work):
    return work and round(1000 * median(seconds(work) for _ in range(REPEATS)))


def rows(memory, client, url):
    api, backup, numbers = ObjectDetector(memory), memory.parent / f"{memory.name}.backup", count()

    def command(*words):
        run("-m", "fewshot_detection_ros.cli", *words, "--memory", memory)

    def post(path, **values):
        build_opener(ProxyHandler({})).open(url + path, json.dumps(values).encode()).read()

    def call(kind, name, **fields):
        answer = client.call(kind, name, **fields)
        assert answer.success, answer.message
        return answer

    def pack():
        piece = call(Pack, "pack", format="backup")
        while piece.ticket:
            piece = call(Pack, "pack", ticket=piece.ticket)

    def names():
        number = next(numbers)
        return f"object 0{'x' * number}", f"object 0{'x' * (number + 1)}"

    def detecting(suite):
        path = pictures_in(DATA / suite / "images")[0]
        image_rgb = read_picture(path)
        image = image_message(client.header(), image_rgb)
        return (
            lambda: command("detect", path),
            lambda: api.detect(image_rgb),
            lambda: call(Detect, "detect", image=image),
            None,
        )

    yield "Detect, 640×480", detecting("clutter")
    yield "Detect, 1920×1080", detecting("bolts_1080p")
    yield (
        "List the lessons",
        (
            lambda: command("lessons"),
            api.lessons,
            lambda: call(ListLessons, "list_lessons"),
            lambda: post("/api/memory"),
        ),
    )
    yield (
        "Back up",
        (
            lambda: command("backup", backup),
            lambda: api.backup(backup),
            pack,
            lambda: post("/download/backup"),
        ),
    )
    backup.unlink()
    yield (
        "Rename",
        (
            lambda: command("rename", *names()),
            lambda: api.rename(*names()),
            lambda: call(
                Rename, "rename", **dict(zip(("old_label", "new_label"), names(), strict=True))
            ),
            lambda: post(
                "/api/edit", kind="rename", **dict(zip(("old", "new"), names(), strict=True))
            ),
        ),
    )


def measured(context, objects):
    namespace = f"/interfaces_{objects}"
    with scratch_learner(on=shared_networks(NetworkSettings())) as learner:
        filled(learner, objects)
        memory = Path(learner.memory.folder)
        with (
            started(command_line("pipeline", namespace, memory=memory)),
            serving(command_line("console", namespace, port=0)) as (_, url),
            Client(context, namespace) as client,
        ):
            client.wait_for_model(1)
            for name, ways in rows(memory, client, url):
                yield [name, objects, *(ms(way) or "" for way in ways)]
            yield [
                "Importing torch, and no more",
                "",
                ms(lambda: run("-c", "import torch")),
                "",
                "",
                "",
            ]


def main():
    keep_dds_on_loopback()
    with ros_context() as context:
        table(
            "Each way in (ms)",
            ["", "Objects", "A cold command", "Python", "Service", "Console node"],
            (row for objects in SIZES for row in measured(context, objects)),
        )


if __name__ == "__main__":
    main()
