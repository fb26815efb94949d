"""`fewshot undo`"""

from fewshot_detection_ros.cli.learning import open_learner
from fewshot_detection_ros.settings import LearningSettings, NetworkSettings


def undo(learning: LearningSettings, networks: NetworkSettings) -> None:
    """Take back the last lesson or correction."""
    print(open_learner(learning, networks).undo().message)
