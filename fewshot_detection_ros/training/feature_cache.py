"""`FeatureCache`: what the networks make of whole frames, computed when it is first needed."""

from collections.abc import Iterator

import torch
from torch import Tensor

from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.tensors import box_iou
from fewshot_detection_ros.memory import jpeg
from fewshot_detection_ros.memory.cache import Cache
from fewshot_detection_ros.memory.contents import Contents
from fewshot_detection_ros.memory.lessons import StoredFrame, StoredLesson
from fewshot_detection_ros.memory.spool import Spool
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.perception.regions import Regions
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.training.assignment import Assignments, BoxedFrame, assign, shortlisted
from fewshot_detection_ros.training.views import describe_taught

VERSION = 1  # raise it when the regions that are kept change
ASSIGNMENT_VERSION = 2
LIKELIEST = 64  # regions of a boxed frame; the rest add only easy negatives
NEIGHBOURS = 10  # regions about each box
NEARBY = 0.3  # their IoU with it


class FeatureCache:
    """For the frames in a memory, and those in a spool that are about to join them."""

    def __init__(self, contents: Contents, spool: Spool, cache: Cache, networks: Networks) -> None:
        self._contents = contents
        self._spool = spool
        self.cache = cache
        self.networks = networks

    def picture(self, frame: StoredFrame) -> Array:
        view = self._spool.view_of(frame)
        return jpeg.decode(view.jpeg if view else self._contents.jpeg(frame))

    def regions(self, frame: StoredFrame, image_rgb: Array | None = None) -> Regions:
        """Those that training may want, still packed. `image_rgb` saves decoding it again."""
        name = self._regions_name(frame)
        if (data := self.cache.get(name)) is None:
            image_rgb = self.picture(frame) if image_rgb is None else image_rgb
            data = self._computed(frame, image_rgb).to_bytes()
            self.cache.put(name, data)
        return Regions.from_bytes(data)

    def assignments(self, lesson: StoredLesson) -> Assignments:
        """They depend on which boxes share a label, and not on what it is."""
        frames = [frame for frame in lesson.frames if frame.shown]
        numbers: dict[str, int] = {}
        classes = [numbers.setdefault(b.label, len(numbers)) for f in frames for b in f.shown]
        names = list(map(self._regions_name, frames))
        name = self.cache.name("assignments", ASSIGNMENT_VERSION, lesson.correction, names, classes)
        if (data := self.cache.get(name)) is None:
            with self.cache.in_passing():  # only the frames that training then chooses are needed
                data = assign(self._boxed_frames(frames), judge=not lesson.correction).to_bytes()
            self.cache.put(name, data)
        return Assignments.from_bytes(data)

    def _regions_name(self, frame: StoredFrame) -> str:
        corners = [box.xyxy for box in frame.shown]
        what = "regions", VERSION, self.networks.identity, corners
        return self.cache.name(*what, picture=frame.picture)

    def _boxed_frames(self, frames: list[StoredFrame]) -> Iterator[BoxedFrame]:
        for frame in frames:
            image_rgb = self.picture(frame)
            yield self._boxed(frame.objects, image_rgb, self.regions(frame, image_rgb).unpacked())

    def _boxed(self, objects: Detections, image_rgb: Array, regions: Regions) -> BoxedFrame:
        return BoxedFrame(objects, image_rgb, regions, self.networks.hand_scores(regions))

    def _computed(self, frame: StoredFrame, image_rgb: Array) -> Regions:
        view = self._spool.view_of(frame)
        if not (data := view and view.regions):
            (described,) = describe_taught([Frame(image_rgb, frame.objects)], self.networks)
            data = described.to_bytes()
        regions = Regions.from_bytes(data).unpacked()
        if not frame.shown:  # anything in it may be what the teacher refused
            return regions
        return regions[_worth_keeping(self._boxed(frame.objects, image_rgb, regions))]


def _worth_keeping(frame: BoxedFrame) -> Tensor:
    """The rows of the most object-like regions, and of those on and about each box, in order."""
    regions_xyxy = frame.regions.boxes_xyxy
    kept = [torch.arange(min(LIKELIEST, len(regions_xyxy)))]
    for box_xyxy in frame.objects.boxes_xyxy:
        _, rows = shortlisted(box_xyxy, frame)
        meant_xyxy = torch.stack([torch.from_numpy(box_xyxy), regions_xyxy[rows[0]]])
        is_near = box_iou(regions_xyxy, meant_xyxy).amax(dim=1) >= NEARBY
        kept += [rows, torch.where(is_near)[0][:NEIGHBOURS]]
    return torch.cat(kept).unique()
