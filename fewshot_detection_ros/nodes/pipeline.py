"""`pipeline`: the three nodes in one process, with one copy of the networks."""

from fewshot_detection_ros.nodes.detector import DetectorNode
from fewshot_detection_ros.nodes.learner import LearnerNode
from fewshot_detection_ros.nodes.running import run
from fewshot_detection_ros.nodes.stereo_box import StereoBoxNode


def main() -> None:
    run(LearnerNode, DetectorNode, StereoBoxNode)  # no topic appears until the networks are loaded
