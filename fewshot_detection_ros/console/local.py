"""The console with no ROS: a learner and a detector in the console's own process."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import cast

from fewshot_detection_ros.console.browsers import Browsers
from fewshot_detection_ros.console.cameras import CameraSource, FrameSink
from fewshot_detection_ros.console.hearing import Hearing
from fewshot_detection_ros.console.pictures import Shot
from fewshot_detection_ros.console.robot import MemoryReader, Report, Subscriptions
from fewshot_detection_ros.console.routes import console_app
from fewshot_detection_ros.console.server import Server
from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.errors import explained
from fewshot_detection_ros.core.limits import named
from fewshot_detection_ros.core.realtime import Rates
from fewshot_detection_ros.core.settings import (
    DetectionSettings,
    LearningSettings,
    MaskSettings,
    NetworkSettings,
    ReachSettings,
    ReviewSettings,
)
from fewshot_detection_ros.detection.picking import pick
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.edits import Outcome
from fewshot_detection_ros.memory.sightings import SightingQueue
from fewshot_detection_ros.perception.shared import shared_networks
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.streaming.live import DetectOptions, LiveDetector
from fewshot_detection_ros.streaming.masking import LazyMasks
from fewshot_detection_ros.streaming.scheduler import CameraFrame
from fewshot_detection_ros.teaching.clocks import Clock
from fewshot_detection_ros.teaching.commands import Command
from fewshot_detection_ros.teaching.feedback import Status
from fewshot_detection_ros.teaching.handler import RequestHandler
from fewshot_detection_ros.teaching.session import Request, Session
from fewshot_detection_ros.teaching.worker import Worker
from fewshot_detection_ros.training.learner import Learner

log = logging.getLogger(__name__)

REMEMBERED_S = 10.0  # how long an error shows


class LocalRobot:
    def __init__(
        self,
        browsers: Browsers,
        camera: CameraSource,
        learner: Learner,
        reach: ReachSettings,
        masks: LazyMasks,
        options: DetectOptions,
    ) -> None:
        self._browsers = browsers
        self._camera = camera
        self._options = options
        self._wanted = Subscriptions()
        self._rates = Rates()
        self._turn = threading.Lock()
        self._error = ""
        self._error_at = -REMEMBERED_S
        handler = RequestHandler(learner, reach, on_feedback=browsers.on_feedback)
        self.memory = handler.editor
        self.queue = SightingQueue(learner.memory.folder)
        self._live = LiveDetector(
            learner.networks, masks, self.queue, lambda: self._options, self._answer, self._complain
        )
        self._session = Session(Clock(), learner.memory.objects, colour_alone=camera.colour_alone)
        self._worker = Worker(handler, self._session, self._live.use, self._on_status, _explain)
        camera.start(FrameSink(self._session, self._turn, self._on_frame, self._complain))

    def dismiss(self) -> None:
        """A lesson that is not yet training stores nothing, and its teacher is told."""
        with self._turn:
            self._worker.dismiss("the console is stopping")

    def close(self) -> None:
        self.dismiss()
        self._camera.close()
        self._worker.close()
        self._live.close()

    def provide(self, wanted: Subscriptions) -> None:
        self._wanted = wanted
        self._options = replace(self._options, masks=wanted.masks)
        self._run_camera()

    def report(self) -> Report:
        self._worker.catch_up(self._complain)
        is_recent = time.monotonic() < self._error_at + REMEMBERED_S
        return Report(
            threshold=self._options.detection.threshold,
            keep_doubtful=self._options.keep_doubtful,
            values={**self._rates.since_last(self._live.counts()), **self._live.values()},
            warnings=self._live.problems() + ([self._error] if is_recent else []),
        )

    def adjust(self, name: str, value: float) -> None:
        if name == "threshold":
            detection = replace(self._options.detection, threshold=value)
            self._options = replace(self._options, detection=detection)
        else:
            self._options = replace(self._options, keep_doubtful=int(value))

    def pick(self, image_rgb: Array, point_xy: tuple[float, float]) -> Array:
        return pick(self._live.networks, image_rgb, point_xy)

    def demonstrate(self, label: str, first_box: Array | None) -> None:
        command = Command("teach", label)
        with self._turn:
            lesson = self._session.begin(command, first_box=first_box)
            done = self._worker.submit(Request(command, lesson))
        done.result()

    def instruct(self, sentence: str) -> None:
        with self._turn:
            self._worker.instruct(sentence, self._say_where)

    def carry_out(self, command: Command, frame: Frame | None = None) -> None:
        self._worker.submit(Request(command, [frame] if frame else ())).result()

    def change(self, edit: Callable[[MemoryReader], object]) -> None:
        self._worker.queue(lambda: cast(Outcome, edit(self.memory))).result()

    def _on_status(self, status: Status) -> None:
        self._browsers.on_status(status)
        self._run_camera()
        if status.message:
            log.info("%s", status.message)

    def _run_camera(self) -> None:
        self._camera.run(self._browsers.state["filming_wanted"])

    def _on_frame(self, frame: CameraFrame) -> None:
        if self._wanted.detections:
            self._live.add(frame)
        self._browsers.show(_shot(frame, Detections.empty()), answered=False)

    def _answer(self, frame: CameraFrame, found: Detections) -> None:
        self._browsers.show(_shot(frame, found), answered=True)

    def _say_where(self, label: str) -> None:
        """With no robot there is no place to name, only what the picture shows."""
        in_view = label in self._live.latest.labels
        self._worker.say(in_view, f"{named([label])} is {'' if in_view else 'not '}in view.")

    def _complain(self, error: Exception) -> None:
        self._error = _explain(error)
        self._error_at = time.monotonic()


def _shot(frame: CameraFrame, found: Detections) -> Shot:
    return Shot(lambda: frame.image_rgb, found, frame.header)


def _explain(error: Exception) -> str:
    return explained(error, log.error)


@contextmanager
def standalone(
    server: Server,
    camera: CameraSource,
    learning: LearningSettings,
    networks: NetworkSettings,
    masking: MaskSettings,
    reach: ReachSettings,
    detection: DetectionSettings,
    review: ReviewSettings,
) -> Iterator[None]:
    learner = Learner(Memory(learning.memory), shared_networks(networks), learning.head)
    browsers = Browsers()
    options = DetectOptions(detection, review.keep_doubtful, masks=False)
    robot = LocalRobot(browsers, camera, learner, reach, LazyMasks(masking, networks), options)
    hearing = Hearing(server.settings.speech_network, networks.device)
    with closing(robot), server.serving(console_app(robot, browsers, hearing, camera.upload)):
        try:
            yield
        finally:
            robot.dismiss()  # while its teacher can still be told
