"""`fewshot review`"""

import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from rich.prompt import Prompt
from rich.text import Text

from fewshot_detection_ros.api import ObjectDetector
from fewshot_detection_ros.cli.options import AsJson, open_detector
from fewshot_detection_ros.cli.terminal import print_json, print_picture, print_table
from fewshot_detection_ros.core.drawing import annotate, close_up, colour_of
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import LearningSettings, NetworkSettings
from fewshot_detection_ros.memory.sightings import Sighting
from fewshot_detection_ros.sources.pictures import write_picture

log = logging.getLogger(__name__)

Ids = list[int] | None


def review(
    *,
    yes: Annotated[Ids, typer.Option(metavar="ID", help="This one is right. Repeatable.")] = None,
    no: Annotated[Ids, typer.Option(metavar="ID", help="This one is wrong. Repeatable.")] = None,
    drop: Annotated[Ids, typer.Option(metavar="ID", help="Learn nothing from this one.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each sighting as ID.jpg.")
    ] = None,
    as_json: AsJson = False,
    learning: LearningSettings,
    networks: NetworkSettings,
) -> None:
    """Answer yes or no to the sightings that the detector was least sure of."""
    detector = open_detector(learning, networks)
    answers = [
        (n, right) for ids, right in ((yes, True), (no, False), (drop, None)) for n in ids or ()
    ]
    if answers:
        _answer(detector, answers)
    elif sys.stdin.isatty() and sys.stdout.isatty() and not (as_json or out):
        _ask(detector)
    else:
        _list(detector, out, as_json)
    if not detector.sightings():
        log.info("no sighting is waiting; a detector keeps them if keep_doubtful is set")


def _answer(detector: ObjectDetector, answers: list[tuple[int, bool | None]]) -> None:
    """Every number is checked before anything is learnt."""
    waiting = {sighting.id: sighting for sighting in detector.sightings()}
    numbers = [number for number, _ in answers]
    for number in numbers:
        if number not in waiting:
            raise FewshotError(f"there is no sighting {number}; `review --json` lists them")
        if numbers.count(number) > 1:
            raise FewshotError(f"sighting {number} is answered twice")
    for number, right in answers:
        detector.answer(waiting[number], right)


def _ask(detector: ObjectDetector) -> None:
    with TemporaryDirectory(prefix="fewshot_") as folder:
        while waiting := detector.sightings():
            sighting = waiting[0]
            outline = sighting.box_xyxy, colour_of(sighting.label)
            print_picture(close_up(detector.picture_of(sighting), [outline]))
            print(f"The whole picture: {_written(detector, sighting, Path(folder))}")
            question = f'{len(waiting)} left. Is this "{sighting.label}"? Yes, no, drop or quit'
            said = Prompt.ask(Text(question), choices=list("yndq"), case_sensitive=False)
            if said == "q":
                return
            detector.answer(sighting, {"y": True, "n": False, "d": None}[said])


def _list(detector: ObjectDetector, out: Path | None, as_json: bool) -> None:
    waiting = detector.sightings()
    if out:
        out.expanduser().mkdir(parents=True, exist_ok=True)
        for sighting in waiting:
            _written(detector, sighting, out.expanduser())
    if as_json:
        print_json([sighting.as_json() for sighting in waiting])
    elif waiting:
        rows = [(each.label, each.id, f"{each.score:.2f}", each.time) for each in waiting]
        print_table(("object", "ID", "score", "seen"), rows)


def _written(detector: ObjectDetector, sighting: Sighting, folder: Path) -> Path:
    path = folder / f"{sighting.id}.jpg"
    write_picture(path, annotate(detector.picture_of(sighting), sighting.detections()))
    return path
