"""The `console` node: serves the browser console, as a client of the learner and the detector."""

from typing import Any

from fewshot_detection_ros.console.browsers import Browsers
from fewshot_detection_ros.console.hearing import Hearing
from fewshot_detection_ros.console.routes import console_app
from fewshot_detection_ros.console.server import Server
from fewshot_detection_ros.core.settings import ConsoleSettings, DeviceSettings
from fewshot_detection_ros.nodes.managed import ManagedNode
from fewshot_detection_ros.nodes.parameters import declare
from fewshot_detection_ros.nodes.remote.robot import RemoteRobot
from fewshot_detection_ros.nodes.running import run


class ConsoleNode(ManagedNode):
    def __init__(self, **options: Any) -> None:
        super().__init__("console", **options)
        self._console = declare(self, ConsoleSettings)
        self._device = declare(self, DeviceSettings).device

    def configure(self) -> None:
        self.server = Server(self._console)
        self.resources.callback(self.server.close)
        browsers = Browsers()
        hearing = Hearing(self._console.speech_network, self._device)
        app = console_app(RemoteRobot(self, browsers), browsers, hearing)
        self.resources.enter_context(self.server.serving(app))
        # Not logged: /rosout would hand the token to the whole network, and keep it on disk.
        print(self.server.invitation(), flush=True)

    def tick(self) -> None:
        self.health.report([], self.counts(), {})


def main() -> None:
    run(ConsoleNode)
