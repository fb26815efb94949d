"""Speed on whatever device `auto` picks. It needs no download and no data.

Random weights of the default networks' shapes take as long as the real ones.
"""

import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.common import seconds, table
from benchmarks.random_networks import write_checkpoints
from benchmarks.suites import scratch_learner
from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.settings import HeadSettings, NetworkSettings
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.training.calibration import SHIPPED, Calibration

OBJECTS = 10
FRAMES = {"cpu": 3, "cuda": 100}  # of each object
LESSON = 20
BOX_XYXY = [240, 160, 400, 320]


def picture(seed: int) -> np.ndarray:
    blocks = np.random.default_rng(seed).integers(0, 256, (30, 40, 3), np.uint8)
    return blocks.repeat(16, axis=0).repeat(16, axis=1)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        regions, detail = map(str, write_checkpoints(Path(folder)))
        networks = Networks.load(NetworkSettings(region_network=regions, detail_network=detail))
        # With no calibration for these networks, no crop would be looked at.
        replace(Calibration.read(SHIPPED), networks=networks.identity).write(Path(folder))
        count = OBJECTS * FRAMES[networks.device.type]
        with scratch_learner(settings=HeadSettings(calibration=folder), on=networks) as learner:
            data_set = teach(learner, {i: f"object {i % OBJECTS}" for i in range(count)})
            lesson = teach(learner, dict.fromkeys(range(count, count + LESSON), "one more"))
            detector = Detector(networks, learner.model())
    pictures = [picture(seed) for seed in range(min(count // 3, 200))]
    first_look = median(seconds(lambda x: networks(x).features.cpu(), x) for x in pictures)
    detecting = median(seconds(detector.detect, x) for x in pictures)
    table(
        f"On {networks.description.rpartition(' on ')[2]}",
        ["", "Measured"],
        [
            ["The first look (ms)", 1000 * first_look],
            ["`detect` (ms)", 1000 * detecting],
            [f"Teaching {OBJECTS} objects from {count} frames (s)", data_set],
            [f"One more from {LESSON} frames (s)", lesson],
        ],
    )


def teach(learner: Learner, labels: dict[int, str]) -> float:
    """The seconds that it takes. `labels` are by their picture's seed."""
    frames = [Frame(picture(seed), Detections.of(BOX_XYXY, [x])) for seed, x in labels.items()]
    return seconds(learner.apply, Teach(frames))


if __name__ == "__main__":
    main()
