"""`fewshot retrain`"""

from fewshot_detection_ros.cli.learning import open_learner, taught_objects
from fewshot_detection_ros.settings import HeadSettings, LearningSettings, NetworkSettings


def retrain(
    learning: LearningSettings, head_settings: HeadSettings, networks: NetworkSettings
) -> None:
    """Change the memory's head or networks, training again from the frames that it keeps."""
    taught_objects(learning)
    print(open_learner(learning, networks, head_settings).retrain().message)
