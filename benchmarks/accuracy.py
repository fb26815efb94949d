"""The accuracy gate: what `fewshot evaluate` gives on every suite, at the default threshold.

Each suite is scored with a calibrator that was fitted without it. The first run takes the networks'
time and fits those. Later ones read both from `.cache/`.
Run it with --save FILE before a change, and with --compare FILE after it.
"""

import argparse
import json
import sys
from dataclasses import astuple
from pathlib import Path
from statistics import fmean

from benchmarks.common import DATA, table
from benchmarks.left_out import without
from benchmarks.suites import OTHER_SCENES, SUITES, lesson_of, networks
from fewshot_detection_ros.core.settings import LearningSettings
from fewshot_detection_ros.evaluation.results import Evaluation
from fewshot_detection_ros.evaluation.run import evaluate
from fewshot_detection_ros.evaluation.tally import Reliability

FIGURES = ("mAP50", "Precision", "Recall", "F1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)}; all by default")
    parser.add_argument("--head", default="falkon", choices=("falkon", "reweighting"))
    parser.add_argument("--save", type=Path, metavar="FILE", help="write the figures as JSON")
    parser.add_argument("--compare", type=Path, metavar="FILE", help="fail if any figure moved")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite called {', '.join(sorted(unknown))}")
    before = json.loads(arguments.compare.read_text()) if arguments.compare else {}

    figures: dict[str, list[float]] = {}
    pooled = Reliability()

    def rows():
        for name in arguments.suites or SUITES:
            evaluation = score(name, arguments.head)
            shares = evaluation.overall.ap50, *astuple(evaluation.at_threshold)
            figures[name] = [round(100 * (share or 0), 2) for share in shares]
            pooled.scores += evaluation.reliability.scores
            pooled.hits += evaluation.reliability.hits
            tested_in = "another scene" if name in OTHER_SCENES else "the same scene"
            yield [name, tested_in, *_cells(figures[name], before.get(name))]
        yield ["Mean", "", *map(fmean, zip(*figures.values(), strict=True))]

    table(f"Accuracy with {arguments.head}, at IoU 0.5", ["Suite", "Tested in", *FIGURES], rows())
    table(
        "All of their boxes, by score (%)",
        ["Mean score", "Right", "Boxes"],
        ([100 * each.score, 100 * each.right, each.boxes] for each in pooled.bins()),
    )
    if arguments.save:
        arguments.save.write_text(json.dumps(figures))
    if arguments.compare and (moved := [n for n in figures if figures[n] != before.get(n)]):
        sys.exit(f"The figures moved on {', '.join(moved)}.")


def score(name: str, head: str) -> Evaluation:
    return evaluate(
        str(DATA / name / "test.json"),
        str(DATA / lesson_of(name)),
        networks=networks(),
        learning=LearningSettings(head=head),
        head_settings=without(name),
    )


def _cells(now: list[float], before: list[float] | None) -> list[str]:
    pairs = zip(now, before or now, strict=True)
    return [f"{new:.1f}" + (f" ({new - old:+.2f})" if new != old else "") for new, old in pairs]


if __name__ == "__main__":
    main()
