"""`Labeller`: puts a lesson's frames through the networks, and boxes its object in them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import cv2

from fewshot_detection_ros.core.boxes import Array, Detections, iou
from fewshot_detection_ros.core.errors import FewshotError, LessonError
from fewshot_detection_ros.core.settings import ReachSettings
from fewshot_detection_ros.memory.spool import Spool, View
from fewshot_detection_ros.perception.camera import DepthMap
from fewshot_detection_ros.perception.crops import sharpness
from fewshot_detection_ros.perception.depth.sizes import taught_sizes_m
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.perception.regions import Regions
from fewshot_detection_ros.teaching.feedback import Feedback, Hints
from fewshot_detection_ros.teaching.lesson import Lesson
from fewshot_detection_ros.teaching.sampling import Sample
from fewshot_detection_ros.teaching.shown.finder import Found, ShownObject
from fewshot_detection_ros.training.assignment import BLANK, is_blank
from fewshot_detection_ros.training.views import extract

WINDOW = 20  # the latest frames that are judged while the lesson is still going on
SETTLED = 5  # frames with the object, after which the lesson has surely begun
DEPTHS_KEPT = 200  # for measuring the object
DEPTH_CELLS = 320  # along the longer side, so that they take 60 MB at most

# Why a frame is dropped.
FROZEN = "frozen"
BAD_DEPTH = "with unusable depth"
NOT_SHOWN = "without the object held or moving"
NOT_BOXED = "before the first box"


class Labeller:
    """Give it each of the lesson's samples in turn, and then take its `views`."""

    def __init__(
        self, networks: Networks, lesson: Lesson, settings: ReachSettings, spool: Spool
    ) -> None:
        self.dropped = Counter[str]()
        self._networks = networks
        self._lesson = lesson
        self._label = lesson.sampler.label
        self._spool = spool
        self._shown = ShownObject(settings)
        self._hints = Hints()
        self._unboxed = 0  # the spool's first so many views are the ones that `_shown` has seen
        self._start = 0  # the first of those that shows the object
        self._settled = False
        self._depth_fault = ""
        self._depths: dict[int, tuple[DepthMap, tuple[int, ...]]] = {}  # by row, with the shape

    def add(self, sample: Sample) -> Feedback:
        found, hint = self._examine(sample)
        if found is not None:
            focus = sharpness(sample.image_rgb, found.box_xyxy)
            hint = self._hints.hint(sample.image_rgb, found.box_xyxy, focus, found.feature)
        sampler = self._lesson.sampler
        studied = len(self._spool) - (self._unboxed if len(sample.objects) else self._start)
        return Feedback(
            sample=sample,
            label=self._label,
            box_xyxy=None if found is None else found.box_xyxy,
            collected=min(studied, sampler.wanted),
            wanted=sampler.wanted,
            hint=hint,
        )

    def views(self) -> Iterator[View]:
        """What is to be learnt. A lesson that shows nothing is a `LessonError`."""
        self._check_camera()
        boxes = self._boxes()
        return (replace(self._spool[row], objects=self._sized(row, boxes[row])) for row in boxes)

    def _sized(self, row: int, objects: Detections) -> Detections:
        if row not in self._depths:
            return objects
        return replace(objects, sizes_m=taught_sizes_m(objects.boxes_xyxy, *self._depths[row]))

    def _examine(self, sample: Sample) -> tuple[Found | None, str]:
        """The object as far as can be told yet, or else a hint."""
        if is_blank(sample.image_rgb):
            self.dropped[BLANK] += 1
            return None, "the picture is blank"
        if sample.frozen:
            self.dropped[FROZEN] += 1
            return None, "the camera is frozen"
        try:
            depth = sample.depth() if sample.depth else None
        except FewshotError as error:
            self.dropped[BAD_DEPTH] += 1
            self._depth_fault = str(error)
            return None, "the depth is unusable"

        (view,) = extract([sample], self._networks)
        if depth is not None and len(self._depths) < DEPTHS_KEPT:
            self._depths[len(self._spool)] = _thinned(depth), sample.image_rgb.shape
        self._spool.append(view)
        if not self._label:
            return None, "keep the taught objects out of view"
        regions = Regions.from_bytes(view.regions).unpacked()
        if len(sample.objects):
            return _given(sample.objects.boxes_xyxy[0], regions), ""
        return self._sought(sample, regions, depth), "hold it up and turn it"

    def _sought(self, sample: Sample, regions: Regions, depth: DepthMap | None) -> Found | None:
        kinds = self._networks.kinds(regions)
        self._shown.add(sample.image_rgb, regions, kinds, depth, sample.closest_xyxy)
        self._unboxed += 1
        track = self._shown.track(first=max(self._unboxed - WINDOW, 0))
        if not self._settled:  # the teacher may still be reaching for the object
            self._start = min(track, default=self._unboxed)
            self._settled = len(track) >= SETTLED
            if not track and self._unboxed >= SETTLED:
                self._lesson.skip_ahead()
            self._lesson.discount(self._start)
        return track.get(self._unboxed - 1)

    def _check_camera(self) -> None:
        if self.dropped[FROZEN] and len(self._spool) == 1:
            raise LessonError(
                "the camera is frozen: its picture never changed, so nothing was stored; to teach "
                "from one still picture, ask for 1 frame"
            )
        if not self._spool:
            cause = self._depth_fault or "the camera's pictures are black or blank"
            raise LessonError(f"{cause}; nothing was stored")

    def _boxes(self) -> dict[int, Detections]:
        """By row of the spool. The teacher's own boxes are taken at their word."""
        if not self._label or len(self._spool) > self._unboxed:
            self.dropped[NOT_BOXED] = self._unboxed
            rows = range(self._unboxed, len(self._spool))
            return {row: self._labelled(self._spool[row].objects.boxes_xyxy) for row in rows}
        track = self._shown.track(first=self._start)
        if not track:
            raise LessonError(
                f"nothing was shown: no object was held up or moved in {self._unboxed} frames, so "
                "nothing was stored; hold it up and turn it, move the camera round it, or box it"
            )
        self.dropped[NOT_SHOWN] = self._unboxed - len(track)
        return {row: self._labelled(found.box_xyxy) for row, found in track.items()}

    def _labelled(self, boxes_xyxy: Array) -> Detections:
        return Detections.of(boxes_xyxy, [self._label] * (boxes_xyxy.size // 4))


def _thinned(depth: DepthMap) -> DepthMap:
    """A frame's box is not final until the lesson ends, so its depth must wait."""
    shrink = min(DEPTH_CELLS / max(depth.depth_m.shape), 1)
    size = [max(round(shrink * side), 1) for side in depth.depth_m.shape[::-1]]
    thinned_m = cv2.resize(depth.depth_m, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return replace(depth, depth_m=thinned_m)


def _given(box_xyxy: Array, regions: Regions) -> Found:
    nearest = iou(regions.boxes_xyxy.numpy(), box_xyxy[None]).argmax()
    return Found(box_xyxy, regions.features[nearest].numpy())
