"""`fewshot detect`"""

from typing import Annotated, Any

import typer

from fewshot_detection_ros.cli.options import AsJson, open_detector
from fewshot_detection_ros.cli.outputs import plan_outputs
from fewshot_detection_ros.cli.terminal import print_json, progress
from fewshot_detection_ros.core import boxes
from fewshot_detection_ros.core.boxes import NO_TRACK, Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import (
    DetectionSettings,
    LearningSettings,
    MaskSettings,
    NetworkSettings,
    ReviewSettings,
    TrackingSettings,
)
from fewshot_detection_ros.sources.bags import BagTopics
from fewshot_detection_ros.sources.footage import open_footage
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.sources.pictures import is_picture

SLIGHT = 0.2  # log-odds; only --json gives the signals that count for less


def detect(
    inputs: Annotated[list[str], typer.Argument(help="Pictures, folders of them, videos or bags.")],
    *,
    as_json: AsJson = False,
    out: Annotated[
        str | None,
        typer.Option(
            metavar="PATH",
            help="Where to write the inputs annotated: a folder, or one picture or video. "
            "For a bag, a new bag of detections, unless PATH names a video.",
        ),
    ] = None,
    explain: Annotated[
        bool,
        typer.Option("--explain", help="Give the signals behind each score, refused boxes too."),
    ] = False,
    masks: Annotated[bool, typer.Option("--masks", help="Find each object's pixels too.")] = False,
    detection: DetectionSettings,
    review: ReviewSettings,
    tracking: TrackingSettings,
    learning: LearningSettings,
    networks: NetworkSettings,
    masking: MaskSettings,
    topics: BagTopics,
) -> None:
    """Find the taught objects."""
    if explain and (tracking.track or masks):
        raise FewshotError("--explain is for the networks' boxes: leave out --track and --masks")
    footages = [open_footage(given, topics) for given in inputs]
    outputs = plan_outputs(footages, out)
    detector = open_detector(learning, networks, masking, detection, review, tracking)
    loose_pictures = detector.sequence(masks)  # frames/*.png is one sequence, as frames/ is
    for footage, output in zip(footages, outputs, strict=True):
        sequence = loose_pictures if is_picture(footage.path) else detector.sequence(masks)
        with output as write:
            for frame in progress(footage, "Detecting"):
                if explain:
                    candidates = detector.explain(frame.image_rgb, frame.depth)
                    detections = _passed(candidates)
                    result = _as_json(frame, detections) | {"candidates": candidates}
                else:
                    detections = sequence.detect(frame.image_rgb, frame.depth)
                    result = _as_json(frame, detections)
                write(frame, detections)
                if as_json:
                    print_json(result)
                else:
                    print(_as_text(result), flush=True)


def _passed(candidates: list[dict[str, Any]]) -> Detections:
    passed = [each for each in candidates if each["passed"]]
    return Detections.of(*([each[key] for each in passed] for key in ("box", "label", "score")))


def _as_json(frame: Frame, detections: Detections) -> dict[str, Any]:
    found = []
    for row, label in enumerate(detections.labels):
        found.append(boxes.as_json(label, detections.scores[row], detections.boxes_xyxy[row]))
        if detections.track_ids[row] != NO_TRACK:
            found[-1]["track"] = int(detections.track_ids[row])
        if mask := detections.mask(row):
            found[-1]["mask"] = mask.as_coco(detections.picture_shape)
    stamp = {} if frame.stamp_ns is None else {"stamp_ns": frame.stamp_ns}
    return {"image": frame.name, **stamp, "detections": found}


def _as_text(result: dict[str, Any]) -> str:
    listed = result.get("candidates", result["detections"])
    lines = [f"{result['image']}:" if listed else f"{result['image']}: nothing"]
    for found in listed:
        box = ",".join(f"{corner:.0f}" for corner in found["box"])
        track = f"  (track {found['track']})" if "track" in found else ""
        lines.append(f"  {found['score']:.2f}  {box:<19}  {found['label']}{track}")
        if "signals" in found:
            lines += _reasons(found)
    return "\n".join(lines)


def _reasons(candidate: dict[str, Any]) -> list[str]:
    verdict = "passed" if candidate["passed"] else "refused"
    lines = [f"{verdict} at {candidate['threshold']:g}"]
    if candidate["corrected"]:
        lines.append("it is more like a correction than like any taught view")
    for name, signal in candidate["signals"].items():
        if abs(signal["log_odds"]) >= SLIGHT:
            lines.append(f"{signal['log_odds']:+5.1f}  {name:<13} {signal['value']:5.2f}")
    return [f"        {line}" for line in lines]
