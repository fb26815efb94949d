"""`fewshot detect`: prints what is found, and writes the annotated inputs where `--out` says."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from fewshot_detection_ros.cli.options import AsJson, open_detector
from fewshot_detection_ros.cli.terminal import print_json, progress
from fewshot_detection_ros.core import boxes, settings
from fewshot_detection_ros.core.boxes import NO_TRACK, Detections
from fewshot_detection_ros.core.drawing import annotate
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.bags import BagTopics, DetectionsWriter, is_bag
from fewshot_detection_ros.sources.footage import Footage, Pictures, Recording, open_footage
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.sources.pictures import is_picture, write_picture
from fewshot_detection_ros.sources.videos import DEFAULT_RATE_HZ, Video, VideoWriter, is_video

MIN_PRINTED_LOG_ODDS = 0.2  # only --json gives the weaker signals
Write = Callable[[Frame, Detections], None]
Output = AbstractContextManager[Write]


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
    detection: settings.DetectionSettings,
    review: settings.ReviewSettings,
    tracking: settings.TrackingSettings,
    learning: settings.LearningSettings,
    networks: settings.NetworkSettings,
    masking: settings.MaskSettings,
    topics: BagTopics,
) -> None:
    """Find the taught objects."""
    if explain and (tracking.track or masks):
        raise FewshotError("--explain is for the networks' boxes: leave out --track and --masks")
    footages = [open_footage(given, topics) for given in inputs]
    outputs = _plan_outputs(footages, out)
    detector = open_detector(learning, networks, masking, detection, review, tracking)
    loose_pictures = detector.sequence(masks)  # frames/*.png is one sequence, as frames/ is
    for footage, output in zip(footages, outputs, strict=True):
        sequence = loose_pictures if is_picture(footage.path) else detector.sequence(masks)
        with output as write:
            for frame in progress(footage, "Detecting"):
                if explain:
                    candidates = detector.explain(frame.image_rgb, frame.depth)
                    detections = _passed_detections(candidates)
                    result = _as_json(frame, detections) | {"candidates": candidates}
                else:
                    detections = sequence.detect(frame.image_rgb, frame.depth)
                    result = _as_json(frame, detections)
                write(frame, detections)
                if as_json:
                    print_json(result)
                else:
                    print(_as_text(result), flush=True)


def _passed_detections(candidates: list[dict[str, Any]]) -> Detections:
    passed = [each for each in candidates if each["passed"]]
    return Detections.of(*([each[key] for each in passed] for key in ("box", "label", "score")))


def _as_json(frame: Frame, detections: Detections) -> dict[str, Any]:
    found = []
    for row, label in enumerate(detections.labels):
        entry = boxes.as_json(label, detections.scores[row], detections.boxes_xyxy[row])
        if detections.track_ids[row] != NO_TRACK:
            entry["track"] = int(detections.track_ids[row])
        if mask := detections.mask(row):
            entry["mask"] = mask.as_coco(detections.picture_shape)
        found.append(entry)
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
            lines += _explanation_lines(found)
    return "\n".join(lines)


def _explanation_lines(candidate: dict[str, Any]) -> list[str]:
    verdict = "passed" if candidate["passed"] else "refused"
    lines = [f"{verdict} at {candidate['threshold']:g}"]
    if candidate["corrected"]:
        lines.append("it is more like a correction than like any taught view")
    for name, signal in candidate["signals"].items():
        if abs(signal["log_odds"]) >= MIN_PRINTED_LOG_ODDS:
            lines.append(f"{signal['log_odds']:+5.1f}  {name:<13} {signal['value']:5.2f}")
    return [f"        {line}" for line in lines]


def _plan_outputs(footages: Sequence[Footage], out: str | None) -> list[Output]:
    """Plans and checks an output for each input. None creates a file until it is entered."""
    if out is None:
        return [nullcontext(lambda frame, detections: None) for _ in footages]
    path = Path(out).expanduser()
    targets = [_target_paths(footage, path, alone=len(footages) == 1) for footage in footages]
    _refuse_overwrites(footages, [target for each in targets for target in each])
    return [_output(footage, each) for footage, each in zip(footages, targets, strict=True)]


def _target_paths(footage: Footage, out: Path, alone: bool) -> list[Path]:
    """Returns a path for each picture, or one for the whole input. `alone`: the only input."""
    if out.suffix.lower() in (".json", ".jsonl", ".txt", ".csv"):
        raise FewshotError(f"{out}: --out writes pictures; for text, redirect --json to a file")
    if is_video(out):
        if not alone:
            raise FewshotError(f"{out}: one video takes one input; for several, give a folder")
        return [out]
    if is_picture(out) and not out.is_dir():
        if not (alone and isinstance(footage, Pictures) and len(footage) == 1):
            raise FewshotError(f"{out}: one picture cannot hold several; give a folder or a video")
        return [out]
    if isinstance(footage, Recording):
        if alone and out.suffix in (".bag", ".mcap", ".db3"):
            raise FewshotError(f"{out}: detections are written as a ROS 2 bag, so name a folder")
        is_parent = not alone or (out.is_dir() and not is_bag(out))
        return [out / f"{footage.path.stem}_detections" if is_parent else out]
    if out.exists() and not out.is_dir():
        raise FewshotError(f"{out}: it is a file, but not a picture or a video")
    if isinstance(footage, Video):
        return [out / f"{footage.path.stem}.mp4"]
    if not footage.path.is_dir():
        name = footage.path.name
        return [out / (name if is_picture(footage.path) else f"{name}.jpg")]
    folder = out if alone else out / footage.path.resolve().name
    return [folder / path.relative_to(footage.path) for path in footage.names]


def _refuse_overwrites(footages: Sequence[Footage], targets: list[Path]) -> None:
    inputs = {_inode(footage.path) for footage in footages}
    inputs |= {_inode(p) for each in footages if isinstance(each, Pictures) for p in each.names}
    seen = set()
    for target in targets:
        resolved = target.resolve()  # new/../photos leads nowhere only until `new` is made
        if resolved.exists() and _inode(resolved) in inputs:
            raise FewshotError(f"{target}: --out would overwrite an input")
        if target in seen:
            raise FewshotError(f"{target}: two inputs have this name; detect them separately")
        seen.add(target)


def _inode(path: Path) -> tuple[int, int]:
    """Identifies a file under any of its names, through links too."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _output(footage: Footage, targets: list[Path]) -> Output:
    if is_video(targets[0]):
        rate_hz = DEFAULT_RATE_HZ if isinstance(footage, Pictures) else footage.rate_hz
        return _to_video(VideoWriter(targets[0], rate_hz), targets[0].parent)
    if isinstance(footage, Recording):
        return _to_bag(DetectionsWriter(targets[0]))
    return nullcontext(partial(_write_next_picture, iter(targets)))


def _write_next_picture(targets: Iterator[Path], frame: Frame, detections: Detections) -> None:
    target = next(targets)
    target.parent.mkdir(parents=True, exist_ok=True)
    write_picture(target, annotate(frame.image_rgb, detections))


@contextmanager
def _to_video(writer: VideoWriter, folder: Path) -> Iterator[Write]:
    folder.mkdir(parents=True, exist_ok=True)
    with closing(writer):
        yield lambda frame, detections: writer.write(annotate(frame.image_rgb, detections))


@contextmanager
def _to_bag(writer: DetectionsWriter) -> Iterator[Write]:
    with writer:
        yield writer.write
