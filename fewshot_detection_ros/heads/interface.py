"""What a head is given and what it must do, with the box offsets that every head predicts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeVar

import torch
from torch import Tensor

from fewshot_detection_ros.core.settings import HeadSettings
from fewshot_detection_ros.core.tensors import Rows
from fewshot_detection_ros.perception.regions import Layout

R = TypeVar("R", bound="RankedRegions")


@dataclass(frozen=True, eq=False, kw_only=True)
class RankedRegions(Rows):
    """Training regions, with the order in which to take them where there is room for only some."""

    features: Tensor  # (N, channels)
    objectness: Tensor  # (N,)
    frames: Tensor  # (N,) numbers that rise with the time of teaching
    ranks: Tensor  # (N,) the lowest goes first

    def by_rank(self) -> Tensor:
        return self.ranks.argsort(stable=True)

    def top(self: R, count: int) -> R:
        return self[self.by_rank()[:count]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Positives(RankedRegions):
    """Regions on taught objects. The top ones are a varied sample, even across the classes."""

    classes: Tensor  # (N,)
    weights: Tensor  # (N,) each one's weight in the loss


@dataclass(frozen=True, eq=False, kw_only=True)
class Negatives(RankedRegions):
    """Regions known not to show certain classes. The top ones are a random sample."""

    against: Tensor  # (N, classes) True where it is known not to be that class


@dataclass(frozen=True, eq=False)
class Refinements(Rows):
    """Regions that overlap a taught box, and the offsets from each to that box."""

    features: Tensor  # (R, channels)
    classes: Tensor  # (R,)
    offsets: Tensor  # (R, 4)
    weights: Tensor  # (R,) 1 on average, and more for a region that detection is likely to keep


@dataclass(frozen=True, eq=False)
class Supports(Rows):
    """Taught pictures, each as a set of regions with the object's mask over them."""

    features: Tensor  # (S, regions, channels)
    objectness: Tensor  # (S, regions)
    masks: Tensor  # (S, regions) IoU with the object
    classes: Tensor  # (S,)


@dataclass(frozen=True, eq=False, kw_only=True)
class Examples:
    classes: int  # how many there are
    exemplars: Positives  # the teacher boxed these
    pseudo_labelled: Positives  # these were found in taught pictures without a box
    negatives: Negatives
    refinements: Refinements
    supports: Supports  # one for each exemplar
    layout: Layout
    networks: str  # the identity of the networks that made the features

    @cached_property
    def positives(self) -> Positives:
        return Positives.join([self.exemplars, self.pseudo_labelled])


class Head(Protocol):
    @classmethod
    def train(cls, examples: Examples, settings: HeadSettings) -> "Head": ...

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "Head": ...

    def tensors(self) -> dict[str, Tensor]: ...

    def scores(self, features: Tensor, objectness: Tensor) -> Tensor:
        """(N, classes) in [0, 1]."""

    def offsets(self, features: Tensor, classes: Tensor) -> Tensor:
        """(N, 4) corrections to N regions' boxes, each taken as its given class."""


def offsets_between(boxes_xyxy: Tensor, targets_xyxy: Tensor) -> Tensor:
    centres, sizes = _centres_and_sizes(boxes_xyxy)
    target_centres, target_sizes = _centres_and_sizes(targets_xyxy)
    return torch.cat([(target_centres - centres) / sizes, (target_sizes / sizes).log()], dim=-1)


def apply_offsets(boxes_xyxy: Tensor, offsets: Tensor) -> Tensor:
    centres, sizes = _centres_and_sizes(boxes_xyxy)
    centres = centres + offsets[..., :2] * sizes
    sizes = sizes * offsets[..., 2:].clamp(-3, 1).exp()
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)


def _centres_and_sizes(boxes_xyxy: Tensor) -> tuple[Tensor, Tensor]:
    starts = boxes_xyxy[..., :2]
    ends = boxes_xyxy[..., 2:]
    return (starts + ends) / 2, (ends - starts).clamp(min=1e-3)
