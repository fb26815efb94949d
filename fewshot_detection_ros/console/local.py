"""The console with no ROS: a learner and a detector in the console's own process."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from fewshot_detection_ros.console.browsers import Browsers, Shot
from fewshot_detection_ros.console.cameras import CameraSource, FrameSink
from fewshot_detection_ros.console.hearing import Hearing
from fewshot_detection_ros.console.robot import Report, Subscriptions
from fewshot_detection_ros.console.routes import console_app
from fewshot_detection_ros.console.server import Server
from fewshot_detection_ros.core import settings
from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.errors import explained
from fewshot_detection_ros.core.limits import named
from fewshot_detection_ros.core.realtime import Rates
from fewshot_detection_ros.detection.picking import pick
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.service.change import Change
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.live import LiveLearner
from fewshot_detection_ros.service.reader import MemoryReader
from fewshot_detection_ros.streaming.live import DetectOptions, LazyMasks, LiveDetector
from fewshot_detection_ros.streaming.scheduler import CameraFrame
from fewshot_detection_ros.teaching.feedback import Status
from fewshot_detection_ros.teaching.lesson import Clock
from fewshot_detection_ros.teaching.session import Session

log = logging.getLogger(__name__)

ERROR_SHOWN_S = 10.0


class LocalRobot:
    """The console's `Robot`. Any thread may call it: `_lock` guards all that it changes."""

    def __init__(
        self,
        browsers: Browsers,
        camera: CameraSource,
        learner: Learner,
        masks: LazyMasks,
        options: DetectOptions,
    ) -> None:
        self.memory = MemoryReader(learner)
        self.queue = learner.queue
        self._browsers = browsers
        self._camera = camera
        self._lock = threading.Lock()
        self._options = options
        self._wanted = Subscriptions()
        self._rates = Rates()
        self._error = "", -ERROR_SHOWN_S  # with its time
        self._detector = LiveDetector(
            learner.networks, masks, self.queue, lambda: self._options, self._answer, self.complain
        )
        self.on_model = self._detector.use
        self.on_feedback = browsers.on_feedback
        self._learner = LiveLearner(learner, Session(Clock(), camera.colour_alone), self)
        camera.start(FrameSink(self._learner.session, self._on_frame, self.complain))

    def dismiss(self) -> None:
        """A lesson that is not yet training stores nothing, and its teacher is told."""
        self._learner.dismiss("the console is stopping")

    def close(self) -> None:
        self.dismiss()
        self._camera.close()
        self._learner.close()
        self._detector.close()

    def provide(self, wanted: Subscriptions) -> None:
        with self._lock:
            self._wanted = wanted
            self._options = replace(self._options, masks=wanted.masks)
        self._run_camera()

    def report(self) -> Report:
        self._learner.catch_up()
        error, failed_at = self._error
        errors = [error] if time.monotonic() < failed_at + ERROR_SHOWN_S else []
        with self._lock:
            return Report(
                threshold=self._options.detection.threshold,
                keep_doubtful=self._options.keep_doubtful,
                values={
                    **self._rates.since_last(self._detector.counts()),
                    **self._detector.values(),
                },
                warnings=self._detector.problems() + errors,
            )

    def adjust(self, name: str, value: float) -> None:
        with self._lock:
            if name == "threshold":
                detection = replace(self._options.detection, threshold=value)
                self._options = replace(self._options, detection=detection)
            else:
                self._options = replace(self._options, keep_doubtful=int(value))

    def pick(self, image_rgb: Array, point_xy: tuple[float, float]) -> Array:
        return pick(self._detector.networks, image_rgb, point_xy)

    def teach(self, label: str) -> None:
        _, outcome = self._learner.watch(label)
        outcome.result()

    def instruct(self, sentence: str) -> None:
        self._learner.hear(sentence, called=True)

    def apply(self, change: Change) -> None:
        self._learner.submit(change).result()

    def on_status(self, status: Status) -> None:
        self._browsers.on_status(status)
        self._run_camera()
        if status.message:
            log.info("%s", status.message)

    def on_question(self, label: str) -> None:
        """With no robot there is no place to name, only what the picture shows."""
        in_view = label in self._detector.latest.labels
        self._learner.say(in_view, f"{named([label])} is {'' if in_view else 'not '}in view.")

    def explain(self, error: BaseException) -> str:
        return explained(error, log.error)

    def complain(self, error: Exception) -> None:
        self._error = self.explain(error), time.monotonic()

    def _run_camera(self) -> None:
        with self._lock:
            self._camera.run(self._browsers.state["filming_wanted"])

    def _on_frame(self, frame: CameraFrame) -> None:
        if self._wanted.detections:
            self._detector.add(frame)
        self._answer(frame, Detections.empty(), answered=False)

    def _answer(self, frame: CameraFrame, found: Detections, answered: bool = True) -> None:
        self._browsers.show(Shot(lambda: frame.image_rgb, found, frame.header), answered)


@contextmanager
def standalone(
    server: Server,
    camera: CameraSource,
    learning: settings.LearningSettings,
    networks: settings.NetworkSettings,
    masking: settings.MaskSettings,
    reach: settings.ReachSettings,
    detection: settings.DetectionSettings,
    review: settings.ReviewSettings,
) -> Iterator[None]:
    learner = Learner(Memory(learning.memory), networks, learning.head, reach=reach)
    browsers = Browsers()
    options = DetectOptions(detection, review.keep_doubtful, masks=False)
    robot = LocalRobot(browsers, camera, learner, LazyMasks(masking, networks), options)
    hearing = Hearing(server.settings.speech_network, networks.device)
    with closing(robot), server.serving(console_app(robot, browsers, hearing, camera.upload)):
        try:
            yield
        finally:
            robot.dismiss()  # while its teacher can still be told
