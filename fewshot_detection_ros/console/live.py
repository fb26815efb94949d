"""`LiveLink`: each browser's WebSocket. It is sent the state as text, and pictures as bytes.

It says "next" for each picture that it has drawn, "watch" or "rest", "film" to become the
camera, whose pictures it then sends as JPEG, and "cut" to stop.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from uuid import uuid4

from starlette.websockets import WebSocket, WebSocketDisconnect

from fewshot_detection_ros.console.browsers import Browsers, Viewer
from fewshot_detection_ros.core.errors import FewshotError

log = logging.getLogger(__name__)

REFRESH_S = 1.0  # the page also takes the new state for a sign of life


class LiveLink:
    """`on_upload` is None if the robot has a camera of its own."""

    def __init__(
        self,
        browsers: Browsers,
        refresh: Callable[[], None],
        on_upload: Callable[[bytes], None] | None,
    ) -> None:
        self._browsers = browsers
        self._refresh = refresh
        self._on_upload = on_upload
        self._refreshing: asyncio.Task[None] | None = None
        browsers.update(takes_camera=on_upload is not None, filming=None)

    async def serve(self, socket: WebSocket) -> None:
        await socket.accept()
        name = uuid4().hex
        woken = asyncio.Event()
        loop = asyncio.get_running_loop()
        viewer = Viewer(lambda: loop.call_soon_threadsafe(woken.set))
        self._browsers.join(viewer)
        if self._refreshing is None or self._refreshing.done():
            self._refreshing = asyncio.create_task(self._keep_fresh())
        sending = asyncio.create_task(self._send(socket, viewer, name, woken))
        try:
            await self._receive(socket, viewer, name)
        finally:
            sending.cancel()
            self._browsers.leave(viewer)
            self._stop_filming(name)

    async def _send(
        self, socket: WebSocket, viewer: Viewer, name: str, woken: asyncio.Event
    ) -> None:
        state = None
        with suppress(WebSocketDisconnect, RuntimeError):  # it has gone, as `_receive` will see
            while await woken.wait():
                woken.clear()
                if state is not self._browsers.state:
                    state = self._browsers.state
                    await socket.send_json({**state, "you": name})
                if shot := self._browsers.next_for(viewer):
                    with suppress(FewshotError):  # the detector's own warning names a bad image
                        packet = await asyncio.to_thread(shot.packet)
                        viewer.in_flight += 1
                        await socket.send_bytes(packet)

    async def _receive(self, socket: WebSocket, viewer: Viewer, name: str) -> None:
        browsers = self._browsers
        while (message := await socket.receive())["type"] == "websocket.receive":
            match message.get("text"):
                case "next":
                    viewer.in_flight = max(viewer.in_flight - 1, 0)
                    viewer.wake()
                case "watch" | "rest" as word:
                    viewer.watching = word == "watch"
                    browsers.update()
                case "film":
                    browsers.update(filming=name)
                case "cut":
                    self._stop_filming(name)
                case None if self._on_upload and browsers.state["filming"] == name:
                    self._on_upload(message["bytes"])

    def _stop_filming(self, name: str) -> None:
        if self._browsers.state["filming"] == name:
            self._browsers.update(filming=None)

    async def _keep_fresh(self) -> None:
        while self._browsers.viewers:
            refreshed = asyncio.create_task(asyncio.to_thread(self._refresh))
            while not (await asyncio.wait([refreshed], timeout=REFRESH_S))[0]:
                self._browsers.update()
            if error := refreshed.exception():
                log.warning("%s", error)
                self._browsers.update()
            await asyncio.sleep(REFRESH_S)
