"""Runs the demo from start to end: starts the nodes, teaches, tests, and films their answers."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.demo import photographs
from fewshot_detection_ros.demo.film import write_film
from fewshot_detection_ros.demo.processes import keep_dds_on_loopback, ros_arguments, running
from fewshot_detection_ros.demo.scoring import LessonRecord, SceneRecord, Score
from fewshot_detection_ros.demo.staging import RATE_HZ, Scene, StagedLesson
from fewshot_detection_ros.nodes.demo_teacher import DemoTeacher, demo_teacher

TIMEOUT_S = 300.0  # for any one answer, on the slowest computer
SCENE_CUT_S = 1.0  # with no picture for this long, the detector knows that the scene has changed

logger = logging.getLogger(__name__)


def run_demo(folder: Path, parameters: Mapping[str, object], short: bool) -> Score:
    """Runs the demo, with `parameters` for the nodes. Writes demo.mp4, demo.jpg and nodes.log."""
    lesson_frames, scene_count, scene_s = (4, 1, 3) if short else (12, 3, 8)
    taught = photographs.taught_props()
    untaught = photographs.untaught_props()
    lessons = [StagedLesson(prop, photographs.workshop()) for prop in taught]
    scenes = [
        Scene(name, backdrop, [*taught, untaught[index % len(untaught)]], phase=0.4 + 1.9 * index)
        for index, (name, backdrop) in enumerate(photographs.backdrops().items())
    ][:scene_count]

    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "nodes.log"
    namespace = f"/demo_{os.getpid()}"
    rig = photographs.CAMERA, photographs.BASELINE_M, photographs.OFFSET_PX
    parameters = {**parameters, "source": "stereo"}
    keep_dds_on_loopback()
    with (
        TemporaryDirectory(prefix="fewshot_demo_") as memory,
        running("pipeline", namespace, {**parameters, "memory": memory}, log) as nodes,
        demo_teacher(ros_arguments(namespace), *rig) as teacher,
    ):
        runner = DemoRunner(teacher, nodes, log)
        logger.info("Starting the nodes. The first run downloads and prepares their networks.")
        runner.wait_for_nodes()
        lesson_records = []
        scene_records = []
        for lesson in lessons:
            logger.info("Showing the %s to the stereo camera", lesson.prop.label)
            lesson_records.append(runner.teach(lesson, lesson_frames))
        for scene in scenes:
            logger.info("Testing in a new scene: %s", scene.name)
            scene_records.append(runner.test(scene, scene_s * RATE_HZ))

    logger.info("Writing the video")
    return write_film(folder, lesson_records, scene_records)


class DemoRunner:
    """Plays lessons and scenes to the running nodes in real time, and collects their answers."""

    def __init__(self, teacher: DemoTeacher, nodes: "subprocess.Popen[bytes]", log: Path) -> None:
        self._teacher = teacher
        self._nodes = nodes
        self._log = log
        self._next_frame_s = time.monotonic()
        self._teacher_boxes = teacher.record("teacher_box")

    @cached_property
    def _detections(self) -> dict[int, Detections]:
        """Subscribes at first use, after the lessons: a detector with no listener stays idle."""
        return self._teacher.record("detections")

    def wait_for_nodes(self) -> None:
        """Relays the nodes' log until they are ready. No timeout: they may be downloading."""
        with self._log.open(encoding="utf-8", errors="replace", newline="") as log:
            while not self._teacher.nodes_are_ready():
                print(log.read(), end="", file=sys.stderr, flush=True)
                self._wait_one_frame()

    def teach(self, lesson: StagedLesson, frames: int) -> LessonRecord:
        """Shows the prop until the learner has its frames, and waits for the new model."""
        teacher = self._teacher
        label = lesson.prop.label
        response = teacher.teach(label, frames, TIMEOUT_S)
        stamps: list[int] = []

        def show() -> object:
            if teacher.watching:
                stamps.append(teacher.show(*lesson.pair(len(stamps))))
            return response()

        self._wait_for("the lesson to be learnt", show)
        if not response().success:
            raise FewshotError(f"teaching the {label} failed: {response().message}")
        logger.info("%s", response().message)
        self._wait_for("the new model", lambda: teacher.model_version == response().model_version)
        boxes = [self._teacher_boxes.get(stamp) for stamp in stamps]
        return LessonRecord(lesson, boxes, response().frames_used)

    def test(self, scene: Scene, frames: int) -> SceneRecord:
        """Holds the scene still until the detector first answers, then sets it moving."""
        answers = self._detections
        self._pause()
        first_rgb, _ = scene.view(0)
        still_stamps: list[int] = []

        def show_still() -> bool:
            still_stamps.append(self._teacher.show(first_rgb))
            return any(stamp in answers for stamp in still_stamps)

        self._wait_for("detections", show_still)
        stamps = []
        for frame in range(frames):
            stamps.append(self._teacher.show(scene.view(frame)[0]))
            self._wait_one_frame()
        self._pause()
        return SceneRecord(scene, [answers.get(stamp) for stamp in stamps])

    def _pause(self) -> None:
        for _ in range(round(SCENE_CUT_S * RATE_HZ)):
            self._wait_one_frame()

    def _wait_for(self, what: str, is_done: Callable[[], object]) -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while not is_done():
            if time.monotonic() > deadline:
                raise FewshotError(f"waited {TIMEOUT_S:.0f} s for {what}; see {self._log}")
            self._wait_one_frame()

    def _wait_one_frame(self) -> None:
        """Spins until the next frame is due. Like a camera, it never hurries to catch up."""
        self._next_frame_s = max(self._next_frame_s + 1 / RATE_HZ, time.monotonic())
        self._teacher.spin_until(self._next_frame_s)
        if self._nodes.poll() is not None:
            last_line = self._log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
            raise FewshotError(f"the nodes stopped: {last_line} (see {self._log})")
