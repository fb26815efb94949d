"""The console's addresses."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles

from fewshot_detection_ros.console.actions import ACTIONS, Actions, Box, Number
from fewshot_detection_ros.console.browsers import Browsers
from fewshot_detection_ros.console.hearing import Hearing
from fewshot_detection_ros.console.live import LiveLink
from fewshot_detection_ros.console.pictures import thumbnail
from fewshot_detection_ros.console.robot import Robot
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.memory import jpeg
from fewshot_detection_ros.service.edits import from_json

PAGE = Path(__file__).resolve().parent / "page"

_ARGUMENTS = TypeAdapter(dict[str, Any])
_BOX = TypeAdapter[Box](Box)
_NUMBER = TypeAdapter[int](Number)


def console_app(
    robot: Robot,
    browsers: Browsers,
    hearing: Hearing,
    on_upload: Callable[[bytes], None] | None = None,
) -> Starlette:
    """Endpoints that are not `async` get a thread each, so they may wait for the robot."""
    actions = Actions(robot, browsers)
    browsers.on_wanted = robot.provide

    async def act(request: Request) -> Response:
        if (method := ACTIONS.get(request.path_params["name"])) is None:
            return PlainTextResponse("There is no such action.", 404)
        arguments = _ARGUMENTS.validate_json(await request.body())
        return JSONResponse(await run_in_threadpool(partial(method, actions, **arguments)))

    async def edit(request: Request) -> Response:
        await run_in_threadpool(robot.apply, from_json(await request.body()))
        return JSONResponse(None)

    async def hear(request: Request) -> Response:
        overview = await run_in_threadpool(robot.memory.overview)
        labels = [each["label"] for each in overview["objects"]]
        recording = await request.body()
        with browsers.urgently():
            return JSONResponse(await run_in_threadpool(hearing.hear, recording, labels))

    def taught(request: Request) -> Response:
        return _picture(request, robot.memory.picture(request.path_params["name"]))

    def sighting(request: Request) -> Response:
        return _picture(request, robot.queue.jpeg(_number(request)))

    def view(request: Request) -> Response:
        return _picture(request, browsers.view(_number(request)))

    def download(request: Request) -> Response:
        file = robot.memory.pack(request.path_params["format"])
        length = {"Content-Length": str(os.fstat(file.fileno()).st_size)}
        pieces = iter(partial(file.read, 1 << 20), b"")
        return StreamingResponse(pieces, headers=length, media_type="application/octet-stream")

    routes = [
        WebSocketRoute("/live", LiveLink(browsers, actions.refresh, on_upload).serve),
        Route("/api/edit", edit, methods=["POST"]),
        Route("/api/{name}", act, methods=["POST"]),
        Route("/hear", hear, methods=["POST"]),
        Route("/download/{format}", download, methods=["POST"]),
        Route("/pictures/taught/{name}", taught),
        Route("/pictures/sighting/{number}", sighting),
        Route("/pictures/view/{number}", view),
        Mount("/", StaticFiles(directory=PAGE, html=True)),
    ]
    refusals = dict.fromkeys([FewshotError, OSError, ValidationError], _refusal)
    return Starlette(routes=routes, exception_handlers=refusals)


def _number(request: Request) -> int:
    return _NUMBER.validate_python(request.path_params["number"])


def _picture(request: Request, data: bytes) -> Response:
    """`?round=x1,y1,x2,y2` asks for a thumbnail of that box, and `?round=` for one of it all."""
    if (corners := request.query_params.get("round")) is not None:
        box_xyxy = _BOX.validate_python(corners.split(",")) if corners else None
        data = thumbnail(jpeg.decode(data), box_xyxy)
    return Response(data, media_type="image/jpeg")


def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return PlainTextResponse(" ".join(map(str, (*first["loc"], first["msg"]))), 400)
    return PlainTextResponse(str(error), 400)
