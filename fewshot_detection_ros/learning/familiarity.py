"""Is this the taught object, or only the nearest thing to it?

A head has never seen what was not taught, so it ranks a lemon as a fine tennis ball. But the
rehearsal shows what each object scores in an unseen view, and a region that falls short of that, or
has another colour, is something else. Features drift with their surroundings, so that bar holds in
the room of the lesson, and drops towards the head's floor as the scene grows unfamiliar.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from fewshot_detection_ros.heads.interface import Examples, Levels
from fewshot_detection_ros.learning.recall import Sight
from fewshot_detection_ros.perception.appearance import colour_match
from fewshot_detection_ros.perception.regions import Regions, pack, unpack

LOW_QUANTILE, MARGIN = 0.25, 0.92  # the bar lies just under an object's poorer held-out scores
OTHER_ROOM, SAME_ROOM = 0.55, 0.85  # cosines between scenes
COLOUR_POWER = (1.0, 4.0)  # in another room, where the light may differ, and in the same
UNRELATED = 0.4  # cosine to the nearest taught view


@dataclass(frozen=True, eq=False)
class Familiarity:
    views: Tensor  # (V, channels)
    scenes: Tensor  # (V, channels)
    colours: Tensor  # (V, 2, bins)
    classes: Tensor  # (V,)
    denied: Tensor  # (D, channels) views that a teacher said are not...
    denied_classes: Tensor  # (D,) ...these
    floor: Tensor  # ()
    bars: Tensor  # (classes,)
    typical: Tensor  # (classes,)

    @classmethod
    def fit(
        cls, examples: Examples, sights: list[Sight], rehearsed: Tensor, levels: Levels
    ) -> "Familiarity":
        views, negatives = examples.views, examples.negatives
        own = torch.nn.functional.one_hot(views.classes, examples.classes).bool()
        scores = rehearsed.where(own, torch.nan)
        bars = (MARGIN * scores.nanquantile(LOW_QUANTILE, dim=0)).nan_to_num(levels.one_view)
        bars = bars.clamp(levels.floor, levels.ceiling)
        denied, denied_classes = torch.where(negatives.against > 1)
        return cls(
            views.features,
            unpack(torch.stack([sight.scene for sight in sights])),
            torch.stack([sight.colour for sight in sights]).float(),
            views.classes,
            negatives.features[denied],
            denied_classes,
            torch.tensor(levels.floor),
            bars,
            scores.nanmedian(dim=0).values.fmax(bars),
        )

    def accepts(
        self, regions: Regions, colours: Tensor, scene: Tensor, classes: Tensor, scores: Tensor
    ) -> Tensor:
        """(N,) whether each region, with its score from the head, is its class's object."""

        def nearest(similarities: Tensor, among: Tensor = self.classes) -> Tensor:
            own = similarities * (classes[:, None] == among)
            return torch.nn.functional.pad(own, (0, 1)).amax(dim=1)

        at_home = (nearest(self.scenes @ scene) - OTHER_ROOM) / (SAME_ROOM - OTHER_ROOM)
        at_home = at_home.clamp(0, 1)
        power = COLOUR_POWER[0] + (COLOUR_POWER[1] - COLOUR_POWER[0]) * at_home
        evidence = scores * nearest(colour_match(colours, self.colours)) ** power
        bars = self.floor + (self.bars[classes] - self.floor) * at_home
        rivals = nearest(regions.features @ self.denied.T, self.denied_classes).clamp(min=UNRELATED)
        return (evidence >= bars) & (nearest(regions.features @ self.views.T) > rivals)

    def on_one_scale(self, merits: Tensor, classes: Tensor, accepted: Tensor) -> Tensor:
        """Above 0.5 if accepted and below it if not; within each half, as for a typical view."""
        return (0.999 * (merits / self.typical[classes]).tanh() + accepted) / 2

    def tensors(self) -> dict[str, Tensor]:
        return vars(self) | {name: pack(getattr(self, name)) for name in _PACKED}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "Familiarity":
        return cls(**tensors | {name: unpack(tensors[name]) for name in _PACKED})


_PACKED = ("views", "scenes", "denied")
