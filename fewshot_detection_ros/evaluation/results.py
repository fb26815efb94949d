"""`Evaluation`: everything that one run measured, and the figures that follow from it."""

from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.evaluation.masks import MaskFigures
from fewshot_detection_ros.evaluation.metrics import AveragePrecisions
from fewshot_detection_ros.evaluation.mistakes import WorstMistakes
from fewshot_detection_ros.evaluation.tally import Decisions, Reliability, Tally


@dataclass(frozen=True)
class Row:
    """The figures of one object, or of all. Shares lie in [0, 1], and are None with no true box."""

    label: str
    boxes: int
    ap: float | None
    ap50: float | None
    voc07: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    false_alarms: int


@dataclass(frozen=True)
class Untaught:
    """An object in the test pictures about which the detector should have said nothing."""

    label: str
    boxes: int
    named: int  # how many of the boxes were wrongly given a taught label


@dataclass(frozen=True, eq=False)
class Evaluation:
    labels: tuple[str, ...]  # those taught
    head: str
    networks: str
    class_vectors: Array | None  # (labels, channels), for reweighting
    threshold: float
    object_thresholds: dict[str, float]  # of the objects that have their own
    detect_every: int | None  # None without tracking
    taught_frames: int | None  # None, as is the time, for a memory that was taught earlier
    teaching_s: float | None
    test_frames: int
    also_taught: int  # test frames whose pixels were in a lesson
    detecting_s: float
    precisions: AveragePrecisions
    tally: Tally
    reliability: Reliability
    mistakes: WorstMistakes
    masks: MaskFigures | None = None  # if they were asked for

    @property
    def frames_per_s(self) -> float:
        return self.test_frames / self.detecting_s

    @property
    def at_threshold(self) -> Decisions:
        """Precision, recall and F1, pooled over the boxes of all the taught objects."""
        return self.tally.decisions(*self.labels)

    @property
    def rows(self) -> list[Row]:
        return [
            Row(
                label,
                self.tally.boxes[label],
                self.precisions.ap.get(label),
                self.precisions.ap50.get(label),
                self.precisions.voc07.get(label),
                false_alarms=self.tally.false_alarms[label],
                **asdict(self.tally.decisions(label)),
            )
            for label in sorted(self.labels)
        ]

    @property
    def overall(self) -> Row:
        """All objects in one row: counts summed, shares averaged over those with a true box."""
        rows = self.rows

        def mean(figure: str) -> float | None:
            values = [getattr(row, figure) for row in rows if row.boxes]
            values = [value for value in values if value is not None]
            return fmean(values) if values else None

        boxes = sum(row.boxes for row in rows)
        false_alarms = sum(row.false_alarms for row in rows)
        shares = {name: mean(name) for name in ("ap", "ap50", "voc07", "precision", "recall", "f1")}
        return Row("all objects", boxes, false_alarms=false_alarms, **shares)

    @property
    def untaught(self) -> list[Untaught]:
        return [
            Untaught(label, boxes, boxes - self.tally.confusion[label, None])
            for label, boxes in sorted(self.tally.boxes.items())
            if label not in self.labels
        ]

    def as_json(self) -> dict[str, Any]:
        overall = asdict(self.overall)
        del overall["label"]
        return {
            "at_threshold": asdict(self.at_threshold),
            "calibration": [asdict(each) for each in self.reliability.bins()],
            "head": self.head,
            "threshold": self.threshold,
            "object_thresholds": self.object_thresholds,
            "detect_every": self.detect_every,
            "taught_frames": self.taught_frames,
            "test_frames": self.test_frames,
            "also_taught": self.also_taught,
            "overall": overall,
            "objects": [asdict(row) for row in self.rows],
            "untaught": [asdict(each) for each in self.untaught],
            **({"masks": asdict(self.masks)} if self.masks else {}),
            "speed": {
                "teaching_s": self.teaching_s,
                "frames_per_s": self.frames_per_s,
                "networks": self.networks,
            },
        }


def percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.1f}"
