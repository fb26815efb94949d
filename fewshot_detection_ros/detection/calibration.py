"""Calibration: from signals to the log-odds that a box is right, in three logistic steps.

Each step is   log-odds = bias + Σ weight × (signal − typical),   where `typical` is the signal's
mean over right boxes. So a term says how much a signal counts for or against a box.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

Signals = dict[str, Tensor]  # each (N,)

STEPS = {
    "first_look": ("head", "objectness", "views"),
    "second_look": (
        "head",
        "objectness",
        "crop",
        "nearest_view",
        "same_room",
        "colour_change",
        "other_colour",
    ),
    "overlaps": ("alone", "part", "whole", "other_name"),
}
_NOISE = 0.05  # a classifier's scores mean little below this


def design_matrix(step: str, signals: Signals) -> Tensor:
    """(N, the step's signals), each on the scale on which it is linear in the log-odds."""
    return torch.stack([_scaled(name, signals[name]) for name in STEPS[step]], dim=-1)


def _scaled(name: str, values: Tensor) -> Tensor:
    if name in ("head", "crop"):  # from 0.1 to 0.2 matters as much as from 0.4 to 0.8
        return (values.clamp(min=0) + _NOISE).log()
    if name == "views":  # a second view changes much, and a twentieth nothing
        return 1 / values.clamp(min=1)
    return values


@dataclass(frozen=True, eq=False)
class Logistic:
    step: str
    weights: Tensor
    typical: Tensor
    bias: Tensor

    def __call__(self, signals: Signals) -> Tensor:
        return self.bias + self.terms(signals).sum(dim=-1)

    def terms(self, signals: Signals) -> Tensor:
        return self.weights * (design_matrix(self.step, signals) - self.typical)


@dataclass(frozen=True, eq=False)
class Calibrator:
    first_look: Logistic  # at the whole picture
    second_look: Logistic  # at the crop too
    overlaps: Logistic  # at the likelier boxes nearby, given the log-odds of this one `alone`

    def alone(self, signals: Signals) -> Tensor:
        """The second look counts as far as `looked_again` says, from 0 to 1."""
        return self.first_look(signals).lerp(self.second_look(signals), signals["looked_again"])

    def terms(self, signals: Signals) -> Signals:
        """What each signal adds to the final log-odds, against a typical right box."""
        gain = self.overlaps.weights[0]
        second = signals["looked_again"]
        terms: Signals = {}
        for logistic, share in (
            (self.first_look, gain * (1 - second)),
            (self.second_look, gain * second),
            (self.overlaps, 1),
        ):
            for name, term in zip(STEPS[logistic.step], logistic.terms(signals).T, strict=True):
                terms[name] = terms.get(name, 0) + share * term
        del terms["alone"]
        return terms

    def tensors(self) -> dict[str, Tensor]:
        parts = "weights", "typical", "bias"
        steps: dict[str, Logistic] = vars(self)
        return {f"{step}.{part}": getattr(steps[step], part) for step in STEPS for part in parts}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "Calibrator":
        def logistic(step: str) -> Logistic:
            weights, typical = (
                tensors[f"{step}.{part}"].view(len(STEPS[step])) for part in ("weights", "typical")
            )
            return Logistic(step, weights, typical, tensors[f"{step}.bias"].view(()))

        return cls(*map(logistic, STEPS))
