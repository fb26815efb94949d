"""Verification: is this the taught object, or only the nearest thing to it?

A head has seen nothing but the lessons' rooms, and its features move with an object's size and
surroundings. So the likely regions are looked at again as crops, by a classifier that has seen the
object pasted elsewhere and a bank of ordinary things, and are compared with the taught views.
"""

from dataclasses import dataclass, fields
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from fewshot_detection_ros.core.tensors import Rows, dots
from fewshot_detection_ros.detection.calibration import Signals
from fewshot_detection_ros.heads.falkon.metric import Metric
from fewshot_detection_ros.heads.falkon.solver import KernelModel
from fewshot_detection_ros.perception.regions import pack, unpack

R = TypeVar("R", bound=Rows)

OTHER_ROOM = 0.8  # the cosine between two scenes
SAME_ROOM = 0.95
OTHER_SHAPE = 0.85  # the cosine between two shape features
SAME_SHAPE = 0.95
OTHER_LIGHT = 0.25  # the distance between two tints; daylight and a lamp lie about so far apart
COLOUR_NOISE = 0.03  # the mismatch that is left between two pictures of one surface
SAME_COLOUR = 0.7  # of the usual match: what is left of it in any ordinary light
RELATED = 0.55  # the cosine between two crops, under which a correction says nothing


@dataclass(frozen=True, eq=False, kw_only=True)
class Appearances(Rows):
    """Regions, each taken as one class, and how they look."""

    classes: Tensor
    crops: Tensor  # (N, channels) the features of their crops
    colours: Tensor  # (N, bins)
    tints: Tensor  # (N, 3) of their pictures
    forms: Tensor  # (N, channels) shape features: the last block of the regions' own
    scenes: Tensor  # (N, channels)


@dataclass(frozen=True, eq=False, kw_only=True)
class Corrected(Rows):
    """Crops that a teacher said are not of their class."""

    classes: Tensor
    crops: Tensor


@dataclass(frozen=True, eq=False, kw_only=True)
class Objects(Rows):
    """A row for each class."""

    views: Tensor  # how many it was trained on
    specificities: Tensor  # 1 for one object, and 0 for a category, of which a crop says little
    colour_matches: Tensor  # how well a view's colours match those of the others
    sizes: Tensor  # relative to the taught pictures
    framings: Tensor  # (classes, 4) offsets from a refined box to the part of it that was taught


@dataclass(frozen=True, eq=False, kw_only=True)
class Verifier:
    """The crops of `taught` and `corrected` have been through `metric`."""

    metric: Metric
    classifier: KernelModel
    taught: Appearances
    corrected: Corrected
    objects: Objects
    with_bank: Tensor  # () without a bank, crops serve only for corrections

    def applies(self, classes: Tensor, shape_features: Tensor) -> Tensor:
        """(N, names) whether a crop of each of N regions could change the answer on each name."""
        was_corrected = (classes[..., None] == self.corrected.classes).any(dim=2)
        return was_corrected | (
            self._crop_weight(classes, self._nearest_view(classes, shape_features)) > 0
        )

    def look_alikes(self) -> Tensor:
        """(classes, classes) whether most views of one have the other's shape and colours."""
        taught = self.taught
        count = len(self.objects.views)
        members = functional.one_hot(taught.classes, count).float()
        least_match = SAME_COLOUR * self.objects.colour_matches[taught.classes, None]
        same_shape = taught.forms @ taught.forms.T > OTHER_SHAPE
        same = same_shape & (taught.colours @ taught.colours.T > least_match)
        matched = members.T @ (same.float() @ members > 0).float()
        return matched > members.sum(dim=0)[:, None] / 2

    def _nearest_view(self, classes: Tensor, shape_features: Tensor) -> Tensor:
        """(N, names) the cosine of each region to the nearest taught view of each class."""
        cosines = dots(shape_features, self.taught.forms)[:, None]
        return _largest(cosines, classes[..., None] == self.taught.classes)

    def _crop_weight(self, classes: Tensor, nearest_view: Tensor) -> Tensor:
        """The crop's weight. For a category it counts only on the very things that were taught."""
        same_thing = ramp(nearest_view, OTHER_SHAPE, SAME_SHAPE)
        return self.objects.specificities[classes].maximum(same_thing) * self.with_bank

    def signals(self, seen: Appearances) -> Signals:
        taught = self.taught
        classes = seen.classes
        crops = self.metric(seen.crops)

        def nearest_taught(similarities: Tensor) -> Tensor:
            return _largest(similarities, classes[:, None] == taught.classes)

        nearest_view = self._nearest_view(classes[:, None], seen.forms)[:, 0]
        same_room = nearest_taught(dots(seen.scenes, taught.scenes))
        same_light = nearest_taught(1 - torch.cdist(seen.tints, taught.tints) / OTHER_LIGHT)
        match = nearest_taught(seen.colours @ taught.colours.T)
        usual_match = self.objects.colour_matches[classes]
        mismatch = 1 + COLOUR_NOISE - match
        usual_mismatch = 1 + COLOUR_NOISE - usual_match
        # In another room or another light, any colour may look a little different.
        comparable = ramp(same_room, OTHER_ROOM, SAME_ROOM) * same_light
        colour_change = comparable * (mismatch / usual_mismatch).log()

        to_taught = nearest_taught(dots(crops, taught.crops)).clamp(min=RELATED)
        corrected = self.corrected
        to_corrected = _largest(crops @ corrected.crops.T, classes[:, None] == corrected.classes)
        return {
            "looked_again": self._crop_weight(classes, nearest_view),
            "crop": self.classifier(crops).gather(1, classes[:, None])[:, 0],
            "nearest_view": nearest_view,
            "same_room": same_room,
            "colour_change": colour_change,
            "other_colour": (SAME_COLOUR * usual_match - match).clamp(min=0),
            "corrected": (to_corrected > to_taught).float(),
        }

    def tensors(self) -> dict[str, Tensor]:
        stored = {**vars(self.metric), **self.classifier.tensors(), "with_bank": self.with_bank}
        for table in ("taught", "corrected", "objects"):
            stored |= {f"{table}.{name}": each for name, each in vars(vars(self)[table]).items()}
        return {name: pack(each) if _is_packed(name) else each for name, each in stored.items()}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "Verifier":
        stored = {name: unpack(t) if _is_packed(name) else t for name, t in tensors.items()}

        def table(kind: type[R], name: str) -> R:
            return kind(**{each.name: stored[f"{name}.{each.name}"] for each in fields(kind)})

        return cls(
            metric=Metric.from_tensors(stored),
            classifier=KernelModel.from_tensors(stored),
            taught=table(Appearances, "taught"),
            corrected=table(Corrected, "corrected"),
            objects=table(Objects, "objects"),
            with_bank=stored["with_bank"].view(()),
        )


def ramp(values: Tensor, start: float, end: float) -> Tensor:
    """0 up to `start`, rising to 1 at `end`."""
    return ((values - start) / (end - start)).clamp(0, 1)


def _largest(similarities: Tensor, among: Tensor) -> Tensor:
    """The largest in each row of those that `among` marks, or 0 with none."""
    return functional.pad(similarities * among, (0, 1)).amax(dim=-1)


def _is_packed(name: str) -> bool:
    return name.endswith(("centres", "crops", "colours", "forms", "scenes"))
