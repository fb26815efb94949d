"""`fewshot undo`"""

from fewshot_detection_ros.cli.learning import open_learner, taught_objects
from fewshot_detection_ros.settings import LearningSettings, NetworkSettings


def undo(learning: LearningSettings, networks: NetworkSettings) -> None:
    """Take back the last lesson or correction."""
    taught_objects(learning)
    print(open_learner(learning, networks).undo().message)
