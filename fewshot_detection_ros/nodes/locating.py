"""`Locator`: the detector's `locate` service."""

import time
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import clean_label, named
from fewshot_detection_ros.nodes import solids
from fewshot_detection_ros.nodes.conversions import header_message
from fewshot_detection_ros.nodes.inputs import Input
from fewshot_detection_ros.nodes.managed import ManagedNode
from fewshot_detection_ros.nodes.spatial import SpatialOutput
from fewshot_detection_ros.sources import messages
from fewshot_detection_ros.srv import Locate
from fewshot_detection_ros.streaming.last_seen import Located, describe_place
from fewshot_detection_ros.streaming.scheduler import CameraFrame
from fewshot_detection_ros.teaching.commands import taught_label

TF_TIMEOUT_S = 2.0  # at the first request, TF has only just been subscribed to


@dataclass(eq=False)
class Locator:
    """Answers where objects are, from the latest picture or from when they were last seen."""

    node: ManagedNode
    spatial: SpatialOutput
    images: Input
    executor: Executor  # on which `detect_with_masks` runs
    taught_labels: Callable[[], tuple[str, ...]]
    detect_with_masks: Callable[[Any], tuple[CameraFrame, Detections]]  # from an image message
    was_asked: bool = False

    def __post_init__(self) -> None:
        self._transforms = self.spatial.depth.rig.transforms
        self.node.service(Locate, "locate", self._on_request)

    async def _on_request(self, request: Locate.Request) -> dict[str, Any]:
        if not request.max_age >= 0:
            raise FewshotError(f"max_age must be 0 or more seconds, not {request.max_age}")
        labels = self.taught_labels()
        if request.label.strip():
            labels = (taught_label(clean_label(request.label), labels),)
        self.was_asked = True
        self.spatial.depth.follow_tf()
        image = None if self.images.silent else self.spatial.depth.rig.image
        if image is None and not request.max_age:
            raise FewshotError(self.images.why_silent())
        frame_id = request.frame_id.lstrip("/") or self.spatial.target_frame
        work = self.executor.submit(self._answer, image, labels, frame_id, request.max_age)
        return await self.node.result_of(work)

    def _answer(
        self, image: Any, labels: tuple[str, ...], frame_id: str, max_age_s: float
    ) -> dict[str, Any]:
        frame_id = frame_id or self.spatial.optical_frame()
        objects, without_depth = self._locate(image, labels, frame_id) if image else ([], {})
        ages_s = {}
        for label in set(labels) - {each.label for each in objects}:
            age_s, earlier = self.spatial.last_seen.last_seen(label, self.spatial.now_s())
            if earlier and max_age_s and age_s <= max_age_s and label not in without_depth:
                ages_s[label] = age_s
                objects += [self._in_frame_now(frame_id, each) for each in earlier]
        objects.sort(key=lambda each: (each.label in ages_s, -each.score))
        sentences = [self._describe(each, ages_s.get(each.label)) for each in objects]
        sentences += [f"{named([x])} is in view, but {why}." for x, why in without_depth.items()]
        return {
            "success": bool(objects),
            "message": " ".join(sentences) or _not_found(labels, max_age_s),
            "objects": list(map(solids.detection_3d, objects)),
            "points": [
                solids.point_cloud(header_message(each.stamp_ns, frame_id), [each])
                for each in objects
            ],
        }

    def _locate(
        self, image: Any, labels: tuple[str, ...], frame_id: str
    ) -> tuple[list[Located], dict[str, str]]:
        """Returns the objects that were located, and why each other label in view was not."""
        frame, found = self.detect_with_masks(image)
        self._await_tf(frame_id, frame)
        try:
            located = self.spatial.locate(frame, found, frame_id)
            why = "it has no valid depth"
        except FewshotError as error:
            located = []
            why = str(error)
        unlocated = set(found.labels).intersection(labels) - {each.label for each in located}
        return [each for each in located if each.label in labels], dict.fromkeys(unlocated, why)

    def _await_tf(self, frame_id: str, frame: CameraFrame) -> None:
        optical_frame = self.spatial.optical_frame(frame)
        stamp = messages.stamp_ns(frame.header)
        deadline = time.monotonic() + TF_TIMEOUT_S
        while time.monotonic() < deadline:
            with suppress(FewshotError):
                self._transforms.lookup(frame_id, optical_frame, stamp)
                return
            time.sleep(0.02)

    def _in_frame_now(self, frame_id: str, located: Located) -> Located:
        return located.moved_to(frame_id, self._transforms.lookup(frame_id, located.frame_id, 0))

    def _describe(self, located: Located, age_s: float | None) -> str:
        optical_frame = self.spatial.optical_frame()
        stamp = located.stamp_ns if age_s is None else 0
        matrix = self._transforms.lookup(optical_frame, located.frame_id, stamp)
        centre_m = matrix[:3] @ np.append(located.solid.box.centre_m, 1)
        return describe_place(located.label, centre_m, age_s)


def _not_found(labels: tuple[str, ...], max_age_s: float) -> str:
    subject = f"{named(labels)} is not" if len(labels) == 1 else "No taught object is"
    if not max_age_s:
        return f"{subject} in view."
    lately = f" in the last {max_age_s:g} s" if max_age_s < np.inf else ""
    return f"{subject} in view, and none has been seen{lately}."
