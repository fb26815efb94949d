"""`LocalRobot` is called from the server's many threads."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

from painted import PaintedNetworks

from fewshot_detection_ros.console import local
from fewshot_detection_ros.console.browsers import Browsers
from fewshot_detection_ros.console.cameras import BrowserCamera
from fewshot_detection_ros.console.robot import Subscriptions
from fewshot_detection_ros.core.settings import DetectionSettings, MaskSettings, NetworkSettings
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.streaming.live import DetectOptions, LazyMasks


def test_settings_that_are_changed_at_once_all_hold(tmp_path, monkeypatch):
    def slow_replace(*arguments, **changes):
        changed = replace(*arguments, **changes)
        time.sleep(0.3 if "masks" in changes else 0.05)
        return changed

    networks = PaintedNetworks()
    networks.warnings, networks.description = [], "painted"
    learner, masks = (
        Learner(Memory(tmp_path), networks),
        LazyMasks(MaskSettings(), NetworkSettings()),
    )
    options = DetectOptions(DetectionSettings(), keep_doubtful=0, masks=False)
    monkeypatch.setattr(local, "replace", slow_replace)
    with closing(local.LocalRobot(Browsers(), BrowserCamera(), learner, masks, options)) as robot:
        with ThreadPoolExecutor() as threads:
            threads.submit(robot.provide, Subscriptions(masks=True))
            threads.submit(robot.adjust, "threshold", 0.8)
            threads.submit(robot.adjust, "keep_doubtful", 7)
        assert (robot.report().threshold, robot.report().keep_doubtful) == (0.8, 7)
