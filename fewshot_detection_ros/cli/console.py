"""`fewshot console`"""

import signal
import time
from contextlib import closing, suppress
from typing import Annotated

import typer

from fewshot_detection_ros.settings import (
    ConsoleSettings,
    DetectionSettings,
    LearningSettings,
    MaskSettings,
    NetworkSettings,
    ReachSettings,
    ReviewSettings,
)
from fewshot_detection_ros.sources.bags import BagTopics


def console(
    recording: Annotated[
        str | None, typer.Argument(help="A video or a bag, in place of the browser's camera.")
    ] = None,
    *,
    settings: ConsoleSettings,
    learning: LearningSettings,
    detection: DetectionSettings,
    review: ReviewSettings,
    reach: ReachSettings,
    networks: NetworkSettings,
    masking: MaskSettings,
    topics: BagTopics,
) -> None:
    """Teach, correct and look into the memory in a browser. It needs no ROS."""
    from fewshot_detection_ros.console.audience import Audience
    from fewshot_detection_ros.console.cameras import BrowserCamera, RecordingCamera
    from fewshot_detection_ros.console.hearing import Hearing
    from fewshot_detection_ros.console.routes import console_app
    from fewshot_detection_ros.console.server import Server
    from fewshot_detection_ros.detection.live import Wishes
    from fewshot_detection_ros.detection.masking import LazyMasks
    from fewshot_detection_ros.memory.database import Memory
    from fewshot_detection_ros.perception.shared import shared_networks

    memory = Memory(learning.memory)
    memory.history()  # bad input is refused before the networks load
    camera = RecordingCamera(recording, topics) if recording else BrowserCamera()
    with closing(Server(settings)) as server:
        from fewshot_detection_ros.console.local import LocalRobot
        from fewshot_detection_ros.training.learner import Learner

        learner = Learner(memory, shared_networks(networks), learning.head)
        audience, wishes = Audience(), Wishes(detection, review.keep_doubtful, masks=False)
        robot = LocalRobot(audience, camera, learner, reach, LazyMasks(masking, networks), wishes)
        hearing = Hearing(settings.speech_network, networks.device)
        app = console_app(robot, audience, hearing, camera.upload)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        with closing(robot), server.serving(app):
            with suppress(KeyboardInterrupt):
                print(server.invitation(), flush=True)
                while True:
                    time.sleep(0.5)  # Python handles a signal only when this thread wakes
            robot.dismiss()
