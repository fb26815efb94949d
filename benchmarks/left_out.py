"""For each suite, the shipped calibration as it would be had that suite never been seen."""

import hashlib
from dataclasses import replace
from pathlib import Path

from benchmarks.common import ROOT
from benchmarks.suites import SUITES, networks, suite
from fewshot_detection_ros.core.settings import HeadSettings
from fewshot_detection_ros.evaluation.calibrating import fit_calibrators
from fewshot_detection_ros.evaluation.trials import Trial, run_trials
from fewshot_detection_ros.training.calibration import CALIBRATORS, SHIPPED, Calibration


def without(name: str) -> HeadSettings:
    """All are fitted at the first call, and again whenever the shipped one has changed."""
    if not _folder(name).exists():
        shipped = Calibration.read(SHIPPED)
        fit_each({each: list(run_trials(suite(each), networks(), shipped)) for each in SUITES})
    return HeadSettings(calibration=str(_folder(name)))


def fit_each(trials: dict[str, list[Trial]]) -> None:
    for name in trials:
        others = [trial for other in trials if other != name for trial in trials[other]]
        replace(Calibration.read(SHIPPED), calibrators=fit_calibrators(others)).write(_folder(name))


def _folder(name: str) -> Path:
    digest = hashlib.sha256((SHIPPED / CALIBRATORS).read_bytes()).hexdigest()[:16]
    return ROOT / ".cache" / "left_out" / digest / name
