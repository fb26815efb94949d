"""Where `detect --out` writes each input. The whole plan is checked before anything is written."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.bags import DetectionsWriter, is_bag
from fewshot_detection_ros.sources.footage import Footage, Pictures, Recording
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.sources.pictures import is_picture, write_picture
from fewshot_detection_ros.sources.videos import DEFAULT_RATE_HZ, Video, VideoWriter, is_video

Write = Callable[[Frame, Detections], None]
Output = AbstractContextManager[Write]


def plan_outputs(footages: Sequence[Footage], out: str | None) -> list[Output]:
    """An output for each input, which creates its files only once it is entered."""
    if out is None:
        return [nullcontext(lambda frame, detections: None) for _ in footages]
    path = Path(out).expanduser()
    targets = [_targets(footage, path, alone=len(footages) == 1) for footage in footages]
    _check(footages, [target for each in targets for target in each])
    return [_output(footage, each) for footage, each in zip(footages, targets, strict=True)]


def _targets(footage: Footage, out: Path, alone: bool) -> list[Path]:
    """One path for each picture, or one for the whole input."""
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
        return [
            out if alone and not _is_plain_folder(out) else out / f"{footage.path.stem}_detections"
        ]
    if out.exists() and not out.is_dir():
        raise FewshotError(f"{out}: it is a file, but not a picture or a video")
    if isinstance(footage, Video):
        return [out / f"{footage.path.stem}.mp4"]
    if not footage.path.is_dir():
        name = footage.path.name
        return [out / (name if is_picture(footage.path) else f"{name}.jpg")]
    folder = out if alone else out / footage.path.resolve().name
    return [folder / path.relative_to(footage.path) for path in footage.names]


def _is_plain_folder(path: Path) -> bool:
    return path.is_dir() and not is_bag(path)


def _check(footages: Sequence[Footage], targets: list[Path]) -> None:
    inputs = {_identity(footage.path) for footage in footages}
    inputs |= {_identity(p) for each in footages if isinstance(each, Pictures) for p in each.names}
    seen = set()
    for target in targets:
        resolved = target.resolve()  # new/../photos leads nowhere only until `new` is made
        if resolved.exists() and _identity(resolved) in inputs:
            raise FewshotError(f"{target}: --out would overwrite an input")
        if target in seen:
            raise FewshotError(f"{target}: two inputs have this name; detect them separately")
        seen.add(target)


def _identity(path: Path) -> tuple[int, int]:
    """The same for one file under any name, through links too."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _output(footage: Footage, targets: list[Path]) -> Output:
    if is_video(targets[0]):
        rate_hz = DEFAULT_RATE_HZ if isinstance(footage, Pictures) else footage.rate_hz
        return _to_video(VideoWriter(targets[0], rate_hz), targets[0].parent)
    if isinstance(footage, Recording):
        return _to_bag(DetectionsWriter(targets[0]))
    return _to_pictures(iter(targets))


@contextmanager
def _to_pictures(targets: Iterator[Path]) -> Iterator[Write]:
    from fewshot_detection_ros.core.drawing import annotate

    def write(frame: Frame, detections: Detections) -> None:
        target = next(targets)
        target.parent.mkdir(parents=True, exist_ok=True)
        write_picture(target, annotate(frame.image_rgb, detections))

    yield write


@contextmanager
def _to_video(writer: VideoWriter, folder: Path) -> Iterator[Write]:
    from fewshot_detection_ros.core.drawing import annotate

    folder.mkdir(parents=True, exist_ok=True)
    with closing(writer):
        yield lambda frame, detections: writer.write(annotate(frame.image_rgb, detections))


@contextmanager
def _to_bag(writer: DetectionsWriter) -> Iterator[Write]:
    with writer:
        yield writer.write
