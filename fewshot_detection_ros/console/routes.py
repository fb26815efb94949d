"""The console's HTTP interface: its addresses, and the actions that the page can ask for."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import AfterValidator, Field, TypeAdapter, ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles

from fewshot_detection_ros.console.browsers import Browsers, css_colour, thumbnail
from fewshot_detection_ros.console.hearing import Hearing
from fewshot_detection_ros.console.live import LiveLink
from fewshot_detection_ros.console.robot import Robot
from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import clean_label
from fewshot_detection_ros.core.settings import DetectionSettings, ReviewSettings
from fewshot_detection_ros.memory import jpeg
from fewshot_detection_ros.perception.tracking.following import Follower
from fewshot_detection_ros.service.edits import from_json
from fewshot_detection_ros.service.teach import NameBox, answer_to
from fewshot_detection_ros.streaming.live import NOTHING_TAUGHT

F = TypeVar("F", bound=Callable[..., Any])

Label = Annotated[str, AfterValidator(clean_label)]
Number = Annotated[int, Field(ge=0, lt=2**31)]
Pixel = Annotated[float, Field(gt=-1e6, lt=1e6)]
Box = tuple[Pixel, Pixel, Pixel, Pixel]
Sentence = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00]*$")]

SIGHTINGS_SHOWN = 20
SEARCHES = 10  # enough for a follower to go through the whole picture

ACTIONS: dict[str, Callable[..., Any]] = {}

PAGE = Path(__file__).resolve().parent / "page"

_ARGUMENTS = TypeAdapter(dict[str, Any])
_BOX = TypeAdapter[Box](Box)
_NUMBER = TypeAdapter[int](Number)


def action(method: F) -> F:
    ACTIONS[method.__name__] = validate_call(method)
    return method


class Actions:
    """A `shot` is a live picture's number. A change's result reaches every browser, as news."""

    def __init__(self, robot: Robot, browsers: Browsers) -> None:
        self._robot = robot
        self._browsers = browsers

    def refresh(self) -> None:
        report = self._robot.report()
        sightings = []
        if not report.has_learner:  # its lesson went with it
            self._browsers.update(lesson=None)
        if report.has_detector:
            with suppress(FewshotError):  # the detector's own warning says why
                sightings = self._robot.queue.sightings()
        shown = [
            {**each.as_json(), "colour": css_colour(each.label)}
            for each in sightings[:SIGHTINGS_SHOWN]
        ]
        warnings = [each for each in report.warnings if each != NOTHING_TAUGHT]  # the page shows it
        report = replace(report, warnings=warnings)
        self._browsers.update(report=asdict(report), sightings=shown, waiting=len(sightings))

    @action
    def set_threshold(self, threshold: float) -> None:
        self._robot.adjust("threshold", DetectionSettings(threshold).threshold)
        self.refresh()

    @action
    def keep_doubtful(self, most: int) -> None:
        self._robot.adjust("keep_doubtful", ReviewSettings(most).keep_doubtful)
        self.refresh()

    @action
    def show_masks(self, masks: bool) -> None:
        self._browsers.update(masks=masks)

    @action
    def pick(self, shot: Number, point: tuple[Pixel, Pixel]) -> list[float]:
        return list(self._robot.pick(self._browsers.shot(shot).read_rgb(), point).tolist())

    @action
    def teach(self, label: Label) -> None:
        self._robot.teach(label)

    @action
    def name_box(
        self,
        shot: Number,
        box: Box,
        label: Label | None = None,
        taken_for: Label | None = None,
        known: bool = False,
        follow: bool = False,
    ) -> None:
        """Says what a boxed thing is or is not. With `follow`, a whole lesson on it begins."""
        image_rgb = self._browsers.shot(shot).read_rgb()
        now_xyxy = self._found_again(image_rgb, box) if follow else None
        self._robot.apply(NameBox(image_rgb, box, label or "", taken_for or "", known, now_xyxy))

    @action
    def answer(self, sighting: Number, right: bool | None) -> None:
        """None drops it unanswered."""
        if right is not None:
            self._robot.apply(answer_to(self._robot.queue, sighting, right))
        self._robot.queue.remove(sighting)
        self.refresh()

    @action
    def instruct(self, sentence: Sentence) -> None:
        self._robot.instruct(sentence)

    @action
    def memory(self) -> dict[str, Any]:
        overview = self._robot.memory.overview()
        objects = [{**each, "colour": css_colour(each["label"])} for each in overview["objects"]]
        changes = self._robot.memory.changes()
        return {"objects": objects, "lessons": self._robot.memory.lessons(), **changes}

    @action
    def frames(self, lesson: Number) -> list[Any]:
        return self._robot.memory.frames(lesson)

    def _found_again(self, image_rgb: Array, box: Box) -> Array:
        """Where a boxed thing is now. It may have moved while the teacher typed its name."""
        follower = Follower(image_rgb, np.array(box))
        now_rgb = newest.read_rgb() if (newest := self._browsers.newest) else image_rgb
        for _ in range(SEARCHES):
            if (now_xyxy := follower.advance(now_rgb)) is not None:
                return now_xyxy
        raise FewshotError("it no longer looks as it did in that picture; point at it again")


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
        with browsers.without_detections():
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
