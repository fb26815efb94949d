"""`fewshot teach` and `correct`"""

from typing import Annotated

import typer

from fewshot_detection_ros.cli.options import BoxText, FrameCount, open_detector, parse_box
from fewshot_detection_ros.core import settings
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.bags import BagTopics
from fewshot_detection_ros.sources.datasets.annotated import DatasetSettings
from fewshot_detection_ros.teaching.sampling import DEFAULT_FRAMES


def teach(
    source: Annotated[
        str,
        typer.Argument(
            help="A COCO file; a VOC, YOLO, labelme or iCubWorld folder; a folder per object; "
            "or a bag. With --label, also a picture, a folder of pictures or a video."
        ),
    ],
    *,
    label: Annotated[
        str | None, typer.Option(help="The object's name, where the source does not give one.")
    ] = None,
    box: BoxText = None,
    frames: FrameCount = DEFAULT_FRAMES,
    learning: settings.LearningSettings,
    head_settings: settings.HeadSettings,
    networks: settings.NetworkSettings,
    topics: BagTopics,
    datasets: DatasetSettings,
    reach: settings.ReachSettings,
    speech: settings.SpeechSettings,
) -> None:
    """Add labelled pictures to the memory, and train."""
    if box is not None and label is None:
        raise FewshotError("--box needs --label, to say what is in the box")
    detector = open_detector(learning, head_settings, networks, topics, datasets, reach, speech)
    detector.teach(source, label, parse_box(box), frames)


def correct(
    source: Annotated[str, typer.Argument(help="A picture, a folder of them, a video or a bag.")],
    *,
    is_not: Annotated[
        str | None,
        typer.Option(
            "--not",
            metavar="LABEL",
            help="What is in --box, is held up, or fills the picture is not this.",
        ),
    ] = None,
    none: Annotated[
        bool, typer.Option("--none", help="None of the taught objects is in view.")
    ] = False,
    box: BoxText = None,
    frames: FrameCount = DEFAULT_FRAMES,
    learning: settings.LearningSettings,
    networks: settings.NetworkSettings,
    topics: BagTopics,
    reach: settings.ReachSettings,
) -> None:
    """Say "that is not the mug", or "none of these are mine", and train."""
    if none == (is_not is not None) or (none and box is not None):
        raise FewshotError("give either --not LABEL, perhaps with --box, or --none")
    open_detector(learning, networks, topics, reach).correct(source, is_not, parse_box(box), frames)
