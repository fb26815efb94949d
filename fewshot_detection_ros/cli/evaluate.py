"""`fewshot evaluate`: prints accuracy and speed, and can write the report."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from fewshot_detection_ros.cli.options import AsJson
from fewshot_detection_ros.cli.terminal import print_json, print_table, progress
from fewshot_detection_ros.core import settings
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.evaluation.results import Evaluation, Row, percent
from fewshot_detection_ros.sources.bags import BagTopics
from fewshot_detection_ros.sources.datasets.annotated import DatasetSettings

HEADINGS = ("object", "boxes", "precision", "recall", "F1", "false alarms", "AP", "AP50", "VOC07")

log = logging.getLogger(__name__)


def evaluate(
    *,
    teach: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE",
            help="A data set or bag, taught to a scratch memory. Without it, --memory is tested.",
        ),
    ] = None,
    test: Annotated[
        str, typer.Option(metavar="SOURCE", help="A data set, or a bag with labelled boxes.")
    ],
    label: Annotated[
        str | None, typer.Option(help="The object's name, where --teach does not give one.")
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Write a page with curves and the worst mistakes."),
    ] = None,
    masks: Annotated[
        bool, typer.Option("--masks", help="Score masks too, against the data set's own.")
    ] = False,
    as_json: AsJson = False,
    detection: settings.DetectionSettings,
    tracking: settings.TrackingSettings,
    learning: settings.LearningSettings,
    head_settings: settings.HeadSettings,
    networks: settings.NetworkSettings,
    masking: settings.MaskSettings,
    topics: BagTopics,
    datasets: DatasetSettings,
) -> None:
    """Measure accuracy and speed, on data sets or bags."""
    if report is not None:
        if report.suffix.lower() not in (".html", ".htm") or report.is_dir():
            raise FewshotError(f"{report}: the report is a file whose name ends in .html")
        report.parent.mkdir(parents=True, exist_ok=True)

    from fewshot_detection_ros.evaluation import run
    from fewshot_detection_ros.evaluation.report import render

    evaluation = run.evaluate(
        test,
        teach,
        label=label,
        networks=networks,
        learning=learning,
        head_settings=head_settings,
        detection=detection,
        tracking=tracking,
        topics=topics,
        datasets=datasets,
        masks=masking if masks else None,
        progress=progress,
    )
    if as_json:
        print_json(evaluation.as_json())
    else:
        _print_summary(evaluation)
    if report is not None:
        page = render(evaluation, teach or learning.memory, test)
        report.write_text(page, "utf-8", "backslashreplace")
        log.info("wrote %s", report)


def _print_summary(evaluation: Evaluation) -> None:
    pooled = evaluation.at_threshold
    own = "".join(f", {label} {value:g}" for label, value in evaluation.object_thresholds.items())
    print(
        f"At threshold {evaluation.threshold:g}{own}: precision {percent(pooled.precision)}, "
        f"recall {percent(pooled.recall)}, F1 {percent(pooled.f1)}\n"
    )
    print_table(HEADINGS, map(_cells, (*evaluation.rows, evaluation.overall)))
    if untaught := evaluation.untaught:
        print()
        rows = [(each.label, each.boxes, each.named) for each in untaught]
        print_table(("not taught", "boxes", "wrongly named"), rows)
    print()
    if masks := evaluation.masks:
        print(
            f"Masks, on the {masks.pictures} pictures that have true ones: AP {percent(masks.ap)}, "
            f"AP50 {percent(masks.ap50)}, IoU of those found {percent(masks.iou_of_found)}."
        )
    if evaluation.teaching_s is not None:
        print(f"Taught {evaluation.taught_frames} frames in {evaluation.teaching_s:.1f} s.")
    print(f"Tested {evaluation.test_frames} frames at {evaluation.frames_per_s:.1f} a second.")


def _cells(row: Row) -> list[object]:
    decisions = map(percent, (row.precision, row.recall, row.f1))
    rankings = map(percent, (row.ap, row.ap50, row.voc07))
    return [row.label, row.boxes, *decisions, row.false_alarms, *rankings]
