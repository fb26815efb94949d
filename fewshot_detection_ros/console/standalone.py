"""The console with no ROS, put together from its settings."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from fewshot_detection_ros.console.audience import Audience
from fewshot_detection_ros.console.cameras import Camera
from fewshot_detection_ros.console.hearing import Hearing
from fewshot_detection_ros.console.local import LocalRobot
from fewshot_detection_ros.console.routes import console_app
from fewshot_detection_ros.console.server import Server
from fewshot_detection_ros.detection.live import Wishes
from fewshot_detection_ros.detection.masking import LazyMasks
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.perception.shared import shared_networks
from fewshot_detection_ros.settings import (
    DetectionSettings,
    LearningSettings,
    MaskSettings,
    NetworkSettings,
    ReachSettings,
    ReviewSettings,
)
from fewshot_detection_ros.training.learner import Learner


@contextmanager
def standalone(
    server: Server,
    camera: Camera,
    learning: LearningSettings,
    networks: NetworkSettings,
    masking: MaskSettings,
    reach: ReachSettings,
    detection: DetectionSettings,
    review: ReviewSettings,
) -> Iterator[None]:
    learner = Learner(Memory(learning.memory), shared_networks(networks), learning.head)
    audience, wishes = Audience(), Wishes(detection, review.keep_doubtful, masks=False)
    robot = LocalRobot(audience, camera, learner, reach, LazyMasks(masking, networks), wishes)
    hearing = Hearing(server.settings.speech_network, networks.device)
    with closing(robot), server.serving(console_app(robot, audience, hearing, camera.upload)):
        try:
            yield
        finally:
            robot.dismiss()  # while its teacher can still be told
