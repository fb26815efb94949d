"""What a memory costs on disk, and how long the commands that show, edit and share it take."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import seconds, table
from benchmarks.suites import frames, networks
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.teach import Teach

LESSONS = (  # all 640×480
    ("clutter/teach.json",),
    ("atwork/teach.json", "handheld/teach.json", "handheld/test.json"),
    ("atwork/test.json", "clutter/test.json", "foam_rgbd/test.json", "ycb_scenes/test.json"),
)


def kilobytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1000


def sizes(memory: Memory):
    """Each frame is encoded afresh, as a camera's is."""
    learner = Learner(memory, networks())
    for names in LESSONS:
        for name in names:
            learner.apply(Teach(replace(frame, jpeg=b"") for frame in frames(name)))
        with memory.reading() as contents:
            stored = [frame for lesson in contents.history.lessons for frame in lesson.frames]
            pictures = sum(len(contents.jpeg(frame)) for frame in stored) / 1000
        cache, total = kilobytes(memory.folder / "cache"), kilobytes(memory.folder)
        parts = pictures, total - cache - pictures, cache, total
        yield [len(memory.objects()), len(stored), *(round(part / len(stored)) for part in parts)]


def times(memory: Memory, scratch: Path):
    def fewshot(*arguments: object) -> None:
        command = [sys.executable, "-m", "fewshot_detection_ros.cli", *map(str, arguments)]
        subprocess.run([*command, "--memory", memory.folder], check=True, capture_output=True)

    for arguments in (
        ["lessons"],
        ["show", "can", "--out", scratch / "sheet.jpg"],
        ["rename", "can", "tin"],
        ["remove", "--lesson", 3, "--frame", 0],
        ["undo"],
        ["backup", scratch / "backup"],
        ["restore", scratch / "backup"],
        ["export", scratch / "export"],
        ["forget", "tin"],
    ):
        yield [f"`{arguments[0]}`", seconds(fewshot, *arguments), kilobytes(memory.folder) / 1000]


def main() -> None:
    with TemporaryDirectory() as folder:
        memory = Memory(Path(folder, "memory"))
        header = ["Objects", "Frames", "Picture", "Model and tables", "Cache", "In all"]
        table("KB a frame", header, sizes(memory))
        table("Commands", ["", "Seconds", "MB after"], times(memory, Path(folder)))


if __name__ == "__main__":
    main()
