"""`Locator`: the detector's `locate` service."""

import time
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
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
from fewshot_detection_ros.streaming.last_seen import Located, in_words
from fewshot_detection_ros.streaming.scheduler import CameraFrame
from fewshot_detection_ros.teaching.commands import taught_label

TF_PATIENCE_S = 2.0  # at the first request, TF has only just been subscribed to


class Locator:
    """`look` gives the networks' answer to an image message, with masks. It runs on `thread`."""

    def __init__(
        self,
        node: ManagedNode,
        spatial: SpatialOutput,
        images: Input,
        thread: Executor,
        labels: Callable[[], tuple[str, ...]],
        look: Callable[[Any], tuple[CameraFrame, Detections]],
    ) -> None:
        self.was_asked = False
        self._node = node
        self._spatial = spatial
        self._images = images
        self._thread = thread
        self._labels = labels
        self._look = look
        self._transforms = spatial.depth.rig.transforms
        node.service(Locate, "locate", self._on_request)

    async def _on_request(self, request: Locate.Request) -> dict[str, Any]:
        if not request.max_age >= 0:
            raise FewshotError(f"max_age must be 0 or more seconds, not {request.max_age}")
        labels = self._labels()
        if request.label.strip():
            labels = (taught_label(clean_label(request.label), labels),)
        self.was_asked = True
        self._spatial.depth.follow_tf()
        image = None if self._images.silent else self._spatial.depth.rig.image
        if image is None and not request.max_age:
            raise FewshotError(self._images.why_silent())
        frame_id = request.frame_id.lstrip("/") or self._spatial.target_frame
        work = self._thread.submit(self._answer, image, labels, frame_id, request.max_age)
        return await self._node.result_of(work)

    def _answer(
        self, image: Any, labels: tuple[str, ...], frame_id: str, max_age_s: float
    ) -> dict[str, Any]:
        frame_id = frame_id or self._spatial.optical_frame()
        objects, without_depth = self._in_view(image, labels, frame_id) if image else ([], {})
        ages_s = {}
        for label in set(labels) - {each.label for each in objects}:
            age_s, earlier = self._spatial.last_seen.last_seen(label, self._spatial.now_s())
            if earlier and max_age_s and age_s <= max_age_s and label not in without_depth:
                ages_s[label] = age_s
                objects += [self._now_in(frame_id, each) for each in earlier]
        objects.sort(key=lambda each: (each.label in ages_s, -each.score))
        sentences = [self._in_words(each, ages_s.get(each.label)) for each in objects]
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

    def _in_view(
        self, image: Any, labels: tuple[str, ...], frame_id: str
    ) -> tuple[list[Located], dict[str, str]]:
        """What could be placed, and why each other label that is in view could not."""
        frame, found = self._look(image)
        self._await_tf(frame_id, frame)
        try:
            located = self._spatial.locate(frame, found, frame_id)
            why = "it has no valid depth"
        except FewshotError as error:
            located = []
            why = str(error)
        unplaced = set(found.labels).intersection(labels) - {each.label for each in located}
        return [each for each in located if each.label in labels], dict.fromkeys(unplaced, why)

    def _await_tf(self, frame_id: str, frame: CameraFrame) -> None:
        optical = self._spatial.optical_frame(frame)
        stamp = messages.stamp_ns(frame.header)
        deadline = time.monotonic() + TF_PATIENCE_S
        while time.monotonic() < deadline:
            with suppress(FewshotError):
                self._transforms.lookup(frame_id, optical, stamp)
                return
            time.sleep(0.02)

    def _now_in(self, frame_id: str, located: Located) -> Located:
        return located.moved_to(frame_id, self._transforms.lookup(frame_id, located.frame_id, 0))

    def _in_words(self, located: Located, age_s: float | None) -> str:
        optical = self._spatial.optical_frame()
        stamp = located.stamp_ns if age_s is None else 0
        matrix = self._transforms.lookup(optical, located.frame_id, stamp)
        return in_words(located.label, matrix[:3] @ np.append(located.solid.box.centre_m, 1), age_s)


def _not_found(labels: tuple[str, ...], max_age_s: float) -> str:
    subject = f"{named(labels)} is not" if len(labels) == 1 else "No taught object is"
    if not max_age_s:
        return f"{subject} in view."
    lately = f" in the last {max_age_s:g} s" if max_age_s < np.inf else ""
    return f"{subject} in view, and none has been seen{lately}."
