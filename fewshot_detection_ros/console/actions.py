"""`Actions`: what the page can ask for. Each is `POST /api/NAME`, with its arguments as JSON."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import AfterValidator, Field, validate_call

from fewshot_detection_ros.console.browsers import Browsers
from fewshot_detection_ros.console.pictures import css_colour
from fewshot_detection_ros.console.robot import Robot
from fewshot_detection_ros.core.boxes import Array, Detections, in_picture
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import clean_label
from fewshot_detection_ros.core.settings import DetectionSettings, ReviewSettings
from fewshot_detection_ros.memory import jpeg
from fewshot_detection_ros.perception.tracking.following import Follower
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.streaming.live import NOTHING_TAUGHT
from fewshot_detection_ros.teaching.commands import Command

F = TypeVar("F", bound=Callable[..., Any])

Label = Annotated[str, AfterValidator(clean_label)]
Number = Annotated[int, Field(ge=0, lt=2**31)]
Pixel = Annotated[float, Field(gt=-1e6, lt=1e6)]
Box = tuple[Pixel, Pixel, Pixel, Pixel]
Sentence = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00]*$")]

SIGHTINGS_SHOWN = 20
SEARCHES = 10  # enough for a follower to go through the whole picture

ACTIONS: dict[str, Callable[..., Any]] = {}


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
        warnings = [each for each in report.warnings if each != NOTHING_TAUGHT]  # plain to see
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
        self._robot.demonstrate(label, None)

    @action
    def follow(self, label: Label, shot: Number, box: Box, taken_for: Label | None = None) -> None:
        """A lesson on the boxed thing, which may have moved while the teacher typed its name."""
        image_rgb = self._browsers.shot(shot).read_rgb()
        follower = Follower(image_rgb, np.array(box))
        self._take_back(taken_for, label, image_rgb, box)
        now_rgb = newest.read_rgb() if (newest := self._browsers.newest) else image_rgb
        for _ in range(SEARCHES):
            if (now_xyxy := follower.advance(now_rgb)) is not None:
                self._robot.demonstrate(label, now_xyxy)
                return
        raise FewshotError("it no longer looks as it did in that picture; point at it again")

    @action
    def judge(
        self, label: Label, right: bool, shot: Number, box: Box, taken_for: Label | None = None
    ) -> None:
        """In this one picture, the boxed thing is that object, or is not."""
        image_rgb = self._browsers.shot(shot).read_rgb()
        if right:
            self._take_back(taken_for, label, image_rgb, box)
        self._judge(label, right, image_rgb, box)

    @action
    def answer(self, sighting: Number, right: bool | None) -> None:
        """None drops it unanswered."""
        queue = self._robot.queue
        asked = next((each for each in queue.sightings() if each.id == sighting), None)
        if asked is None:
            raise FewshotError("that sighting has been answered already")
        if right is not None:
            known = [each["label"] for each in self._robot.memory.overview()["objects"]]
            label = Command("not", asked.label).resolve(known).label
            self._judge(label, right, jpeg.decode(queue.jpeg(sighting)), asked.box_xyxy)
        queue.remove(sighting)
        self.refresh()

    @action
    def instruct(self, sentence: Sentence) -> None:
        self._robot.instruct(sentence)

    @action
    def step(self, way: Literal["undo", "redo"]) -> None:
        self._robot.carry_out(Command(way))

    @action
    def memory(self) -> dict[str, Any]:
        overview = self._robot.memory.overview()
        objects = [{**each, "colour": css_colour(each["label"])} for each in overview["objects"]]
        return {**overview, "objects": objects, "lessons": self._robot.memory.lessons()}

    @action
    def frames(self, lesson: Number) -> list[Any]:
        return self._robot.memory.frames(lesson)

    @action
    def forget(self, label: Label) -> None:
        self._robot.carry_out(Command("forget", label))

    @action
    def rename(self, old: Label, new: Label, merge: bool = False) -> None:
        self._robot.change(lambda memory: memory.rename(old, new, merge))

    @action
    def remove(self, lesson: Number, frame: Number | None = None) -> None:
        self._robot.change(lambda memory: memory.remove(lesson, frame))

    @action
    def rebox(self, lesson: Number, frame: Number, which: Number, box: Box) -> None:
        self._robot.change(lambda memory: memory.rebox(lesson, frame, box, which=which))

    def _take_back(self, taken_for: str | None, label: str, image_rgb: Array, box: Box) -> None:
        """To give a detection another name is also to say that it is not what it was taken for."""
        if taken_for and taken_for != label:
            self._judge(taken_for, False, image_rgb, box)

    def _judge(self, label: str, right: bool, image_rgb: Array, box: Box) -> None:
        boxes_xyxy = in_picture(np.array([box], np.float32), *image_rgb.shape[1::-1])
        frame = Frame(image_rgb, Detections.of(boxes_xyxy, [label]))
        self._robot.carry_out(Command("teach" if right else "not", label), frame)
