"""The replay node's settings, apart from it so that `fewshot --help` needs no ROS."""

from dataclasses import dataclass

from fewshot_detection_ros.settings import Settings, setting


@dataclass(frozen=True)
class ReplaySettings(Settings):
    rate: float = setting(
        1.0, "The speed, as a multiple of the recording's.", between=(0.01, 1000.0)
    )
    loop: bool = setting(False, "Start again at the end.")
    wait: float = setting(
        10.0,
        "The most seconds to wait for subscribers to the pictures and commands before starting.",
        between=(0.0, 3600.0),
    )
