"""A detector's own sightings, which a learner on another computer cannot reach."""

from contextlib import closing

from painted import PaintedNetworks, lesson, picture, teach

from fewshot_detection_ros.core.settings import DetectionSettings
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.sightings import SightingQueue
from fewshot_detection_ros.service.edits import Forget
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.streaming.live import DetectOptions, LiveDetector


def test_a_forgotten_object_leaves_no_sighting_even_from_a_pass_under_way(tmp_path):
    def look(detector):
        for level in range(140, 200, 10):
            live.found_by(detector, picture(0, mug=1).clip(0, level), options.detection)
        return {each.label for each in queue.sightings()}

    learner = Learner(Memory(tmp_path / "learner"), PaintedNetworks())
    teach(learner, lesson("mug"))
    queue, errors = SightingQueue(tmp_path / "detector"), []
    options = DetectOptions(DetectionSettings(), keep_doubtful=9, masks=False)
    live = LiveDetector(learner.networks, None, queue, lambda: options, None, errors.append)
    with closing(live):
        before = live.use(learner.model())
        assert look(before) == {"mug"}
        learner.apply(Forget("mug", erase=True))
        live.use(learner.model())
        assert (look(before), errors) == (set(), [])
