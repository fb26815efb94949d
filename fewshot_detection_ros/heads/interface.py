"""What a head is given, and what it must do. Tensors in, tensors out."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import ClassVar, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from fewshot_detection_ros.perception.regions import Layout
from fewshot_detection_ros.settings import HeadSettings

R = TypeVar("R", bound="Rows")


@dataclass(frozen=True, eq=False)
class Rows:
    """Parallel tensors that are selected and joined together."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self: R, rows: Tensor | slice) -> R:
        return replace(self, **{name: column[rows] for name, column in vars(self).items()})

    def to(self: R, device: torch.device) -> R:
        return replace(self, **{name: column.to(device) for name, column in vars(self).items()})

    @classmethod
    def join(cls: type[R], parts: Sequence[R]) -> R:
        if len(parts) == 1:
            return parts[0]
        return cls(**{n: torch.cat([vars(part)[n] for part in parts]) for n in vars(parts[0])})


@dataclass(frozen=True, eq=False)
class Positives(Rows):
    """Regions on taught objects. Any first rows are a varied sample, even across the classes."""

    features: Tensor  # (P, channels)
    objectness: Tensor  # (P,)
    classes: Tensor  # (P,)
    weights: Tensor  # (P,) 1 for a taught box, less for an object that was found unboxed
    pictures: Tensor  # (P,) numbers that rise with the time of teaching


@dataclass(frozen=True, eq=False)
class Negatives(Rows):
    """Regions that are known not to be some of the classes. Any first rows are a random sample."""

    features: Tensor  # (N, channels)
    objectness: Tensor  # (N,)
    against: Tensor  # (N, classes) 1 where it is not that class, more if a teacher said so, else 0
    pictures: Tensor  # (N,)


@dataclass(frozen=True, eq=False)
class Refinements(Rows):
    """Regions that overlap a taught box, and the way from each to that box."""

    features: Tensor  # (R, channels)
    classes: Tensor  # (R,)
    offsets: Tensor  # (R, 4)


@dataclass(frozen=True, eq=False)
class Supports(Rows):
    """Taught pictures, each as some of its regions, with the object's mask over those."""

    features: Tensor  # (S, regions, channels)
    objectness: Tensor  # (S, regions)
    masks: Tensor  # (S, regions) IoU with the object
    classes: Tensor  # (S,)


@dataclass(frozen=True, eq=False)
class Examples:
    classes: int
    positives: Positives
    negatives: Negatives
    refinements: Refinements
    supports: Supports
    layout: Layout
    networks: str  # the identity of the networks that made the features

    @property
    def views(self) -> Positives:
        """The positives that were taught, which come first, and one for each support."""
        return self.positives[: len(self.supports)]


class Levels(NamedTuple):
    """Marks on a head's own scale of scores, between which each object's bar is set."""

    floor: float  # unrelated things score less than this
    one_view: float  # the bar of an object with a single view, which cannot be rehearsed
    ceiling: float  # no bar is higher: a lesson of near copies flatters its object


class Head(Protocol):
    levels: ClassVar[Levels]

    @classmethod
    def train(cls, examples: Examples, settings: HeadSettings) -> "Head": ...

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "Head": ...

    def tensors(self) -> dict[str, Tensor]: ...

    def scores(self, features: Tensor, objectness: Tensor) -> Tensor:
        """(N, classes) in [0, 1]."""

    def offsets(self, features: Tensor, classes: Tensor) -> Tensor:
        """(N, 4) corrections to N regions' boxes, each taken as its given class."""
