"""`fewshot console`"""

import signal
from contextlib import closing, suppress
from typing import Annotated

import typer

from fewshot_detection_ros.core import realtime, settings
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.sources.bags import BagTopics


def console(
    recording: Annotated[
        str | None, typer.Argument(help="A video or a bag, in place of the browser's camera.")
    ] = None,
    *,
    serving: settings.ConsoleSettings,
    learning: settings.LearningSettings,
    detection: settings.DetectionSettings,
    review: settings.ReviewSettings,
    reach: settings.ReachSettings,
    networks: settings.NetworkSettings,
    masking: settings.MaskSettings,
    topics: BagTopics,
) -> None:
    """Teach, correct and look into the memory in a browser. It needs no ROS."""
    from fewshot_detection_ros.console.cameras import BrowserCamera, RecordingCamera
    from fewshot_detection_ros.console.server import Server

    realtime.limit_openmp_spinning()
    Memory(learning.memory).history()  # bad input is refused before the networks load
    camera = RecordingCamera(recording, topics) if recording else BrowserCamera()
    with closing(Server(serving)) as server:
        from fewshot_detection_ros.console.local import standalone

        for number in (signal.SIGINT, signal.SIGTERM):  # a script's background job ignores SIGINT
            signal.signal(number, signal.default_int_handler)
        with (
            standalone(server, camera, learning, networks, masking, reach, detection, review),
            suppress(KeyboardInterrupt),
        ):
            realtime.freeze_garbage_collection()
            print(server.invitation(), flush=True)
            realtime.wait_for_a_signal()
