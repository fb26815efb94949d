"""`ScoredBoxes`: one picture's detections at any score, and why each scored as it did."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewshot_detection_ros.core.boxes import Array, Detections, as_json

MIN_EXPLAINED_SCORE = 0.05


@dataclass(frozen=True, eq=False)
class ScoredBoxes:
    detections: Detections  # best first
    features: Array  # (N, channels) of their regions
    signals: dict[str, Array]  # each (N,)
    terms: dict[str, Array]  # what each signal adds to the log-odds, against a typical right box

    def revised(self, found: Detections, signal: str, values: Array) -> "ScoredBoxes":
        """With the labels and scores that one more signal has led to."""
        before, after = np.clip([self.detections.scores, found.scores], 1e-6, 1 - 1e-6)
        term = np.log(after / (1 - after)) - np.log(before / (1 - before))
        order = (-found.scores).argsort(kind="stable")
        return ScoredBoxes(
            found[order],
            self.features[order],
            {name: each[order] for name, each in (self.signals | {signal: values}).items()},
            {name: each[order] for name, each in (self.terms | {signal: term}).items()},
        )

    def explained(self, threshold_of: Callable[[str], float]) -> list[dict[str, Any]]:
        """Best first: what passed or came near, and for every object its best box."""
        found = self.detections
        seen = set()
        explained = []
        for row, (label, score) in enumerate(zip(found.labels, found.scores.tolist(), strict=True)):
            threshold = threshold_of(label)
            if score >= min(threshold, MIN_EXPLAINED_SCORE) or label not in seen:
                explained.append(
                    {
                        **as_json(label, score, found.boxes_xyxy[row]),
                        "threshold": threshold,
                        "passed": bool(found.scores[row] >= threshold),
                        "corrected": bool(self.signals["corrected"][row]),
                        "signals": self._signals_of(row),
                    }
                )
            seen.add(label)
        return explained

    def _signals_of(self, row: int) -> dict[str, dict[str, float]]:
        """Those that counted, the most damaging first."""
        counted = [name for name, terms in self.terms.items() if terms[row]]
        return {
            name: {
                "value": round(float(self.signals[name][row]), 3),
                "log_odds": round(float(self.terms[name][row]), 3),
            }
            for name in sorted(counted, key=lambda name: self.terms[name][row])
        }
