"""`fewshot replay`."""

from typing import Annotated

import typer

from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.nodes.replay_settings import ReplaySettings


def replay(
    bag: Annotated[
        str, typer.Argument(help="A ROS 2 bag's folder, or a .mcap, .db3 or .bag file.")
    ],
    settings: ReplaySettings,
) -> None:
    """Publish a bag and /clock on the ROS graph, where `ros2 bag play` is not installed."""
    try:
        from fewshot_detection_ros.nodes import replay as node
    except ModuleNotFoundError as error:
        raise FewshotError(f"replay needs ROS 2, and {error.name} is not installed") from error
    node.replay(lambda _: (bag, settings), [])
