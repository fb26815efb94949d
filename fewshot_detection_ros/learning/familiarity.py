"""Is this the taught object, or only the nearest thing to it?

A head has never seen what was not taught, so it ranks a lemon as a fine tennis ball. But the
rehearsal shows what each object scores in an unseen view, and a region that falls short of that, or
has another colour, is something else. Features drift with their surroundings, so that bar holds in
the room of the lesson, and drops towards the head's floor as the scene grows unfamiliar.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from fewshot_detection_ros.boxes import Array
from fewshot_detection_ros.heads.interface import Examples, Levels
from fewshot_detection_ros.learning.candidates import Candidates
from fewshot_detection_ros.learning.recall import Sight
from fewshot_detection_ros.perception.appearance import colour_match, colours, light
from fewshot_detection_ros.perception.regions import pack, unpack

LOW_QUANTILE, MARGIN = 0.25, 0.94  # the bar lies just under an object's poorer held-out scores
SAME_ROOM = (
    0.85  # the cosine between two scenes, or more for a lesson whose own scene hardly moved:
)
ROOM_SLACK = 0.07  # this much under the cosine between its frames
OTHER_ROOM = 0.13  # how far below that it is another room altogether
SAME_LIGHT, OTHER_LIGHT = 0.12, 0.25  # log ratios of a colour channel's mean to the lesson's
DARK = 30.0  # added to those means, so that the noise of a dim picture is not a change
RELIT = 0.3  # how much less at home an object is under another light
COLOUR_POWER = (0.7, 4.0)  # in another room, where the light may differ, and in the same
CATEGORY, ONE_OBJECT = 0.68, 0.76  # cosines between a view and its nearest fellow
UNRELATED = 0.37  # cosine to the nearest taught view


@dataclass(frozen=True, eq=False)
class Familiarity:
    views: Tensor  # (V, channels)
    scenes: Tensor  # (V, channels)
    lights: Tensor  # (V, 3)
    colours: Tensor  # (V, 2, bins)
    classes: Tensor  # (V,)
    denied: Tensor  # (D, channels) views that a teacher said are not...
    denied_classes: Tensor  # (D,) ...these
    floor: Tensor  # ()
    bars: Tensor  # (classes,)
    typical: Tensor  # (classes,)
    homes: Tensor  # (classes,) the least cosine of a scene in the same room
    particular: Tensor  # (classes,) 1 for one object, 0 for a category, which has no home or colour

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
        scenes = unpack(torch.stack([sight.scene for sight in sights])).to(own.device)
        return cls(
            views.features,
            scenes,
            torch.stack([sight.light for sight in sights]),
            torch.stack([sight.colour for sight in sights]).float(),
            views.classes,
            negatives.features[denied],
            denied_classes,
            torch.tensor(levels.floor),
            bars,
            scores.nanmedian(dim=0).values.fmax(bars),
            (_closeness(scenes, own) - ROOM_SLACK).nan_to_num(0).clamp(min=SAME_ROOM),
            _ramp(_closeness(views.features, own).nan_to_num(1), CATEGORY, ONE_OBJECT),
        )

    def scores(self, likely: Candidates, image_rgb: Array, scene: Tensor) -> Tensor:
        """Above 0.5 for the taught object and below it for anything else, ranked by the head.

        A typical view of any object scores about 0.85.
        """
        ranks = 0.999 * (likely.merits / self.typical[likely.classes]).tanh()
        return (ranks + (likely.unrivalled & self._accepts(likely, image_rgb, scene))) / 2

    def _accepts(self, likely: Candidates, image_rgb: Array, scene: Tensor) -> Tensor:
        def nearest(similarities: Tensor, among: Tensor = self.classes) -> Tensor:
            own = similarities * (likely.classes[:, None] == among)
            return torch.nn.functional.pad(own, (0, 1)).amax(dim=1)

        same_room = _ramp(self.scenes @ scene - self.homes[self.classes], -OTHER_ROOM, 0)
        change = ((light(image_rgb) + DARK) / (self.lights + DARK)).log().abs().amax(dim=1)
        same_light = 1 - RELIT * _ramp(change, SAME_LIGHT, OTHER_LIGHT)
        at_home = nearest(same_room * same_light) * self.particular[likely.classes]
        seen = colours(image_rgb, likely.regions_xyxy.numpy())
        power = COLOUR_POWER[0] + (COLOUR_POWER[1] - COLOUR_POWER[0]) * at_home
        evidence = likely.scores * nearest(colour_match(seen, self.colours)) ** power
        bars = self.floor + (self.bars[likely.classes] - self.floor) * at_home
        rivals = nearest(likely.features @ self.denied.T, self.denied_classes).clamp(min=UNRELATED)
        return (evidence >= bars) & (nearest(likely.features @ self.views.T) > rivals)

    def tensors(self) -> dict[str, Tensor]:
        return vars(self) | {name: pack(getattr(self, name)) for name in _PACKED}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "Familiarity":
        return cls(**tensors | {name: unpack(tensors[name]) for name in _PACKED})


def _ramp(values: Tensor, start: float, end: float) -> Tensor:
    return ((values - start) / (end - start)).clamp(0, 1)


def _closeness(vectors: Tensor, own: Tensor) -> Tensor:
    """(classes,) the median cosine of a view to its nearest fellow; NaN where it has none."""
    peers = (own.float() @ own.float().T).fill_diagonal_(0) > 0
    nearest = (vectors @ vectors.T * peers).amax(dim=1, keepdim=True)
    return nearest.where(own & peers.any(dim=1, keepdim=True), torch.nan).nanmedian(dim=0).values


_PACKED = ("views", "scenes", "denied")
