"""The settings that only nodes have. This needs no ROS, so `fewshot --help` can list them."""

from dataclasses import dataclass

from fewshot_detection_ros.core.settings import Settings, setting


@dataclass(frozen=True)
class NodeSettings(Settings):
    autostart: bool = setting(True, "Configure and activate at once, with no lifecycle manager.")
    image_transport: str = setting(
        "raw", "How `image` and `right/image` are sent.", choices=("raw", "compressed", "zstd")
    )


@dataclass(frozen=True)
class DepthSettings(Settings):
    depth_transport: str = setting(
        "raw", "How `depth` is sent.", choices=("raw", "compressedDepth", "zstd")
    )
    source: str = setting(
        "depth",
        "Where distance comes from; stereo matches `image` with `right/image`, "
        "and colour does without.",
        choices=("depth", "disparity", "stereo", "colour"),
    )


@dataclass(frozen=True)
class KeepingSettings(Settings):
    keep_lessons: bool = setting(
        True, "If false, the learner works on a copy of the memory, which goes when it stops."
    )


@dataclass(frozen=True)
class DetectorSettings(Settings):
    more_cameras: str = setting(
        "", "Further detectors on the same networks, by their namespaces: `rear, left`."
    )
    tracking: bool = setting(True, "Answer every frame, by tracking between network passes.")
    target_frame: str = setting(
        "", "The TF frame of 3D detections, whose z is up; empty keeps the camera's."
    )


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
