"""Settings, declared once: ROS parameters, command options and the reference table follow."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, ClassVar, TypeVar

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import clean_label

T = TypeVar("T", bool, int, float, str)
S = TypeVar("S", bound="Settings")

_ACCEPTED_TYPES: dict[type, type] = {int: Integral, float: Real}
_LABEL_AND_THRESHOLD = re.compile(r"(.+?)[=:]\s*([0-9]*\.?[0-9]+(?:e-[0-9]+)?)\s*(?:[,;]\s*|$)")


def setting(
    default: T,
    description: str,
    *,
    between: tuple[T, T] | None = None,
    choices: tuple[str, ...] | None = None,
) -> T:
    """A dataclass field whose metadata holds `description`, `between` and `choices`."""
    metadata = {"description": description, "between": between, "choices": choices}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Settings:
    """A group of settings that refuses values outside their declared range or choices."""

    SUFFIX: ClassVar[str] = ""  # added to keywords that would not be clear outside their group
    __slots__ = ("_given",)

    def __new__(cls, *values: Any, **named: Any) -> Any:
        """Records which settings were given: passing the default differs from leaving it out."""
        settings = super().__new__(cls)
        names = [each.name for each in fields(cls)[: len(values)]]
        object.__setattr__(settings, "_given", (*names, *named))
        return settings

    @property
    def given(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self._given}  # type: ignore[attr-defined]

    @classmethod
    def take_from(cls: type[S], keywords: dict[str, Any]) -> S:
        """Builds the group from a command's or function's keywords, and removes those it uses."""
        names = [each.name for each in fields(cls) if each.name + cls.SUFFIX in keywords]
        return cls(**{name: _to_primitive(keywords.pop(name + cls.SUFFIX)) for name in names})

    def keywords(self) -> dict[str, Any]:
        return {name + self.SUFFIX: value for name, value in self.given.items()}

    def __post_init__(self) -> None:
        for declared in fields(self):
            name = declared.name
            value: Any = getattr(self, name)
            kind: type = type(declared.default)
            if not isinstance(value, _ACCEPTED_TYPES.get(kind, kind)):
                raise FewshotError(f"{name} must be of type {kind.__name__}, not {value!r}")
            if between := declared.metadata["between"]:
                low, high = between
                if not low <= value <= high:
                    raise FewshotError(f"{name} must lie between {low} and {high}, not {value}")
            choices = declared.metadata["choices"]
            if choices and value not in choices:
                raise FewshotError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def _to_primitive(value: Any) -> Any:
    """Converts a value to text or a plain number, which JSON and ROS parameters can hold."""
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={each}" for key, each in value.items())
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


@dataclass(frozen=True)
class DeviceSettings(Settings):
    device: str = setting("auto", "Where networks and training run: auto, cpu, cuda or cuda:N.")


@dataclass(frozen=True)
class NetworkSettings(DeviceSettings):
    precision: str = setting(
        "auto",
        "The networks' arithmetic; auto is int8 on a CPU and fp16 on a GPU.",
        choices=("auto", "int8", "fp16", "fp32"),
    )
    region_network: str = setting(
        "google/owlvit-base-patch32", "An OWL-ViT checkpoint, by name or as a folder."
    )
    detail_network: str = setting(
        "facebook/dinov2-small", "A DINOv2 checkpoint, by name or as a folder."
    )


@dataclass(frozen=True)
class MaskSettings(Settings):
    mask_network: str = setting(
        "facebook/sam2.1-hiera-tiny", "A SAM 2 checkpoint for masks, by name or as a folder."
    )


@dataclass(frozen=True)
class MemorySettings(Settings):
    memory: str = setting("~/.ros/fewshot_memory", "The folder that keeps what was taught.")


@dataclass(frozen=True)
class LearningSettings(MemorySettings):
    head: str = setting(
        "auto",
        "The head to train; auto keeps the memory's own, and starts a new memory with falkon.",
        choices=("auto", "falkon", "reweighting"),
    )


@dataclass(frozen=True)
class ReachSettings(Settings):
    min_distance: float = setting(
        0.1,
        "Nearer things, such as the robot's own body, are ignored (metres).",
        between=(0.0, 20.0),
    )
    max_distance: float = setting(
        2.0, "Farther things are not being shown (metres).", between=(0.1, 20.0)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_distance >= self.max_distance:
            raise FewshotError("min_distance must be less than max_distance")


@dataclass(frozen=True)
class SpeechSettings(Settings):
    wake_word: str = setting(
        "", "A name that every spoken command must begin with; empty for none."
    )


@dataclass(frozen=True)
class DetectionSettings(Settings):
    threshold: float = setting(0.5, "The lowest score that is reported.", between=(0.0, 1.0))
    object_thresholds: str = setting(
        "", "Thresholds for single objects, in place of that one: `mug=0.7, red can=0.3`."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.by_label()  # refuses malformed text

    def threshold_of(self, label: str) -> float:
        return self.by_label().get(label, self.threshold)

    def untaught(self, taught: Collection[str]) -> str:
        """A warning if a threshold names no taught object, most likely a typo; otherwise empty."""
        unknown = [label for label in self.by_label() if label not in taught]
        return f"object_thresholds names {unknown[0]!r}, which is not taught" if unknown else ""

    def by_label(self) -> dict[str, float]:
        return _parse_thresholds(self.object_thresholds).copy()  # the original is cached


@lru_cache(maxsize=8)  # `threshold_of` is called for every box
def _parse_thresholds(text: str) -> dict[str, float]:
    thresholds = {}
    rest = text.strip()
    while rest:
        pair = _LABEL_AND_THRESHOLD.match(rest)
        if pair is None or float(pair[2]) > 1:
            raise FewshotError(
                "object_thresholds takes pairs such as mug=0.7, with numbers from 0 to 1, "
                f"not {text!r}"
            )
        thresholds[clean_label(pair[1])] = float(pair[2])
        rest = rest[pair.end() :]
    return thresholds


@dataclass(frozen=True)
class ReviewSettings(Settings):
    keep_doubtful: int = setting(
        0,
        "How many doubtful sightings to keep, with their pictures, for review.",
        between=(0, 1000),
    )


@dataclass(frozen=True)
class ConsoleSettings(Settings):
    host: str = setting(
        "127.0.0.1", "The address to listen on; any but loopback needs the token that is printed."
    )
    port: int = setting(8731, "The port to listen on; 0 takes a free one.", between=(0, 65535))
    certificate: str = setting(
        "", "A PEM file with a certificate and its key, for HTTPS; empty for HTTP."
    )
    speech_network: str = setting(
        "openai/whisper-base", "A Whisper checkpoint for speech, by name or as a folder."
    )


@dataclass(frozen=True)
class TrackingSettings(Settings):
    track: bool = setting(False, "Treat the frames as consecutive, and track boxes through them.")
    detect_every: int = setting(
        5, "With --track, the networks see one frame in this many.", between=(1, 1000)
    )


@dataclass(frozen=True)
class HeadSettings(Settings):
    negatives: str = setting(
        "mini_bootstrap",
        "How FALKON chooses its negatives.",
        choices=("mini_bootstrap", "full_bootstrap", "random"),
    )
    centres: int = setting(800, "FALKON's Nyström centres, M.", between=(10, 10_000))
    hold_out: bool = setting(False, "Choose FALKON's σ and λ on held-out views, which is slower.")
    base_weights: str = setting(
        "", "Reweighting's weights from `fewshot train-base`; empty for those that are shipped."
    )
    calibration: str = setting(
        "", "A folder from `fewshot calibrate`; empty for the one that is shipped."
    )
