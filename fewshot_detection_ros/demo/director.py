"""Plays lessons and scenes to the running nodes, in real time."""

import logging
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.demo.scoring import LessonTake, SceneTake
from fewshot_detection_ros.demo.staging import RATE_HZ, Scene, StagedLesson
from fewshot_detection_ros.nodes.demo_teacher import DemoTeacher

PATIENCE_S = 300.0  # for any one answer, on the slowest computer
CUT_S = 1.0  # with no picture for this long, the detector knows that the scene has changed

logger = logging.getLogger(__name__)


class Director:
    def __init__(self, teacher: DemoTeacher, nodes: "subprocess.Popen[bytes]", log: Path) -> None:
        self._teacher = teacher
        self._nodes = nodes
        self._log = log
        self._due = time.monotonic()
        self._teacher_boxes = teacher.record("teacher_box")

    @cached_property
    def _detections(self) -> dict[int, Detections]:
        """Not recorded during lessons: with no listener, the detector leaves them the processor."""
        return self._teacher.record("detections")

    def wait_for_nodes(self) -> None:
        """Passes their log on meanwhile, with no time limit: they may be downloading networks."""
        with self._log.open(encoding="utf-8", errors="replace", newline="") as log:
            while not self._teacher.is_heard():
                print(log.read(), end="", file=sys.stderr, flush=True)
                self._tick()

    def teach(self, lesson: StagedLesson, frames: int) -> LessonTake:
        """Shows the prop until the learner has its frames, and waits for the new model."""
        teacher = self._teacher
        label = lesson.prop.label
        response = teacher.teach(label, frames, PATIENCE_S)
        stamps: list[int] = []

        def show() -> object:
            if teacher.watching:
                stamps.append(teacher.show(*lesson.pair(len(stamps))))
            return response()

        self._wait("the lesson to be learnt", show)
        if not response().success:
            raise FewshotError(f"teaching the {label} failed: {response().message}")
        logger.info("%s", response().message)
        self._wait("the new model", lambda: teacher.model_version == response().model_version)
        boxes = [self._teacher_boxes.get(stamp) for stamp in stamps]
        return LessonTake(lesson, boxes, response().frames_used)

    def test(self, scene: Scene, frames: int) -> SceneTake:
        """Holds the scene still until the detector first answers, then sets it moving."""
        answers = self._detections
        self._pause()
        first_rgb, _ = scene.view(0)
        held: list[int] = []

        def hold() -> bool:
            held.append(self._teacher.show(first_rgb))
            return any(stamp in answers for stamp in held)

        self._wait("detections", hold)
        stamps = [self._show(scene.view(frame)[0]) for frame in range(frames)]
        self._pause()
        return SceneTake(scene, [answers.get(stamp) for stamp in stamps])

    def _show(self, *pictures_rgb: Array) -> int:
        stamp = self._teacher.show(*pictures_rgb)
        self._tick()
        return stamp

    def _pause(self) -> None:
        for _ in range(round(CUT_S * RATE_HZ)):
            self._tick()

    def _wait(self, what: str, has_come: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not has_come():
            if time.monotonic() > deadline:
                raise FewshotError(f"waited {PATIENCE_S:.0f} s for {what}; see {self._log}")
            self._tick()

    def _tick(self) -> None:
        """Listens until the next frame is due. Like a camera, it never hurries to catch up."""
        self._due = max(self._due + 1 / RATE_HZ, time.monotonic())
        self._teacher.listen(self._due)
        if self._nodes.poll() is not None:
            last_words = self._log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
            raise FewshotError(f"the nodes stopped: {last_words} (see {self._log})")
