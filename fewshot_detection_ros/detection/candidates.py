"""`Candidates`: boxes that may be taught objects, with the signals that they are scored by."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fewshot_detection_ros.detection.calibration import Calibrator, Signals
from fewshot_detection_ros.detection.postprocessing import overlap_signals, suppress

NEVER = -1000.0  # log-odds
CORRECTED = 0.05  # what is left of the score of a thing that a teacher has refused


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidates:
    boxes_xyxy: Tensor  # (N, 4) refined, and inside the picture
    classes: Tensor
    features: Tensor  # (N, channels) of their regions
    real: Tensor  # False for rows that only keep the count fixed
    signals: Signals

    def __getitem__(self, rows: Tensor) -> "Candidates":
        return self._mapped(lambda column: column[rows])

    def to(self, device: torch.device) -> "Candidates":
        return self._mapped(lambda column: column.to(device))

    def distinct(self, calibrator: Calibrator) -> "Candidates":
        """One box for each object and class, with the signals of how they overlap."""
        alone = calibrator.alone(self.signals)
        rows, outlast = suppress(self.boxes_xyxy, self.classes, alone.where(self.real, NEVER))
        kept = replace(self[rows], real=self.real[rows] & outlast)
        corrected, log_odds = kept.signals["corrected"] > 0, alone[rows].where(kept.real, NEVER)
        kept.signals.update(overlap_signals(kept.boxes_xyxy, kept.classes, log_odds, corrected))
        return kept

    def scores(self, calibrator: Calibrator) -> Tensor:
        """For distinct candidates, the probability that each is right."""
        scores = calibrator.overlaps(self.signals).sigmoid()
        return torch.where(self.signals["corrected"] > 0, CORRECTED * scores, scores)

    def _mapped(self, change: Callable[[Tensor], Tensor]) -> "Candidates":
        return Candidates(
            boxes_xyxy=change(self.boxes_xyxy),
            classes=change(self.classes),
            features=change(self.features),
            real=change(self.real),
            signals={name: change(values) for name, values in self.signals.items()},
        )
