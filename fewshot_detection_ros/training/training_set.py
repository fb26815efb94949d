"""`TrainingSet`: the part of a memory that is worth training on, however much was taught."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress, groupby, zip_longest
from typing import NamedTuple

import torch
from torch import Tensor

from fewshot_detection_ros.core.tensors import dots
from fewshot_detection_ros.detection.sizes import sizes_taught_m
from fewshot_detection_ros.memory.history import CORRECTED, Place, Usage
from fewshot_detection_ros.memory.lessons import BoxKey, StoredBox, StoredLesson, objects_in
from fewshot_detection_ros.perception.regions import Regions, unpack
from fewshot_detection_ros.training.assignment import FAULTS
from fewshot_detection_ros.training.feature_cache import FeatureCache

EXEMPLARS_IN_ALL = 1200  # shared among the objects, so that training time levels off
FEWEST_EXEMPLARS = 6  # of one object
MOST_EXEMPLARS = 150
NEAR_COPY = 0.995  # cosine
BOXLESS_FRAMES = 120  # the most of each sort that are trained on, or else one a lesson

ALIKE = "too like others"
UNTAUGHT = "of no taught object"
CROWDED = "with only crowds"

# The cosine between two regions. A sensor's noise leaves a still thing's above it as a rule, and
# in samples of five benchmark sets, no two objects came nearer than 0.93.
SAME_VIEW = 0.97


class Statement(NamedTuple):
    """That some regions of a frame are an object, or that they are not."""

    frame: int
    labels: Sequence[str]
    packed: Tensor  # (regions, channels)


@dataclass(frozen=True, eq=False, kw_only=True)
class Exemplar:
    """One view of one object: a taught box, and the region that was assigned to it."""

    frame: int
    place: Place
    box: StoredBox
    region_row: int
    region_xyxy: Tensor
    packed: Tensor  # the region's features
    packed_scene: Tensor

    @property
    def statement(self) -> Statement:
        return Statement(self.frame, [self.box.label], self.packed[None])


class TrainingSet:
    """Its frames are numbered through the whole memory, in the order of teaching.

    An object is not among its `labels` if every view of it has been corrected since.
    """

    def __init__(self, lessons: Sequence[StoredLesson], features: FeatureCache) -> None:
        self.features = features
        self.frames = [frame for lesson in lessons for frame in lesson.frames]
        self._lessons = [lesson for lesson in lessons for _ in lesson.frames]  # of each frame
        self.usage = Usage()
        self.empty_frames = self._boxless(correction=True)  # "none of these are mine"
        self.background_frames = self._boxless(correction=False)  # a data set's, with no object
        refused = self._views(correction=True)  # "that is not the mug"
        self._corrected = refused
        self._ever_taught = self._views(correction=False)
        self._taught = taught = self._standing(self._ever_taught, refused)
        self.labels = tuple(sorted({view.box.label for view in taught}))
        self.sizes_m = sizes_taught_m(lessons, self.labels)
        self.exemplars = self._varied(taught)
        self.counterexamples = self._varied(refused)
        objects = objects_in(lessons)
        self.usage.unused.update((v.place, UNTAUGHT) for v in refused if v.box.label not in objects)

    def absent_from(self, frame: int) -> list[bool]:
        """For a frame with no boxes, each label that its teacher could have meant."""
        absent = set(self._lessons[frame].absent)
        return [label in absent for label in self.labels]

    def regions(self, frame: int) -> Regions:
        """With their features still packed."""
        return self.features.regions(self.frames[frame])

    def exemplars_by_frame(self) -> dict[int, list[Exemplar]]:
        by_frame = defaultdict(list)
        for exemplar in self.exemplars:
            by_frame[exemplar.frame].append(exemplar)
        return by_frame

    def exemplars_by_label(self) -> list[list[Exemplar]]:
        """In the order of `labels`."""
        by_label: dict[str, list[Exemplar]] = {label: [] for label in self.labels}
        for exemplar in self.exemplars:
            by_label[exemplar.box.label].append(exemplar)
        return list(by_label.values())

    def corrections_that_show(self, label: str, other: str) -> set[BoxKey]:
        """The boxes that were said not to be `label`, and that seem to show the `other` object.

        A stranger is corrected because it looks like `label`. These look more like the other.
        """
        own = [view for view in self._ever_taught if view.box.label == label]
        others = [view for view in self._taught if view.box.label == other]
        corrected = [view for view in self._corrected if view.box.label == label]
        to_own = _nearest_cosines(corrected, own)
        shows_other = _nearest_cosines(corrected, others) > to_own.clamp(max=SAME_VIEW)
        return {
            key
            for view in compress(corrected, shows_other.tolist())
            for key, box in self._lessons[view.frame].keyed_boxes(self.frames[view.frame])
            if box is view.box
        }

    def _place(self, frame: int, box: int = 0) -> Place:
        return self._lessons[frame].id, self.frames[frame].number, box

    def _by_lesson(self, correction: bool) -> list[list[int]]:
        """The frames of each lesson of that kind."""
        runs = groupby(range(len(self.frames)), lambda frame: self._lessons[frame].id)
        by_lesson = [list(frames) for _, frames in runs]
        return [each for each in by_lesson if self._lessons[each[0]].correction == correction]

    def _views(self, correction: bool) -> list[Exemplar]:
        """Every box that is fit to learn from."""
        views = []
        for frames in self._by_lesson(correction):
            boxes = [(f, n, box) for f in frames for n, box in enumerate(self.frames[f].shown)]
            if not boxes:
                continue
            assigned = self.features.assignments(self._lessons[frames[0]])
            for row, (frame, number, box) in enumerate(boxes):
                if fault := FAULTS[assigned.faults[row]]:
                    self.usage.unused[self._place(frame, number)] = fault
                    continue
                views.append(
                    Exemplar(
                        frame=frame,
                        place=self._place(frame, number),
                        box=box,
                        region_row=int(assigned.region_rows[row]),
                        region_xyxy=assigned.regions_xyxy[row],
                        packed=assigned.packed[row],
                        packed_scene=assigned.packed_scenes[row],
                    )
                )
        return views

    def _standing(self, taught: list[Exemplar], refused: list[Exemplar]) -> list[Exemplar]:
        """Those that no later correction has taken back."""
        refusals = [view.statement for view in refused] + [
            Statement(frame, self._lessons[frame].absent, self.regions(frame).features)
            for frame in self.empty_frames
        ]
        taken_back = overruled([view.statement for view in taught], refusals)
        self.usage.unused.update((view.place, CORRECTED) for view in compress(taught, taken_back))
        return [view for view, gone in zip(taught, taken_back, strict=True) if not gone]

    def _varied(self, views: list[Exemplar]) -> list[Exemplar]:
        """The objects take turns, and each gives its most varied views first."""
        by_label = defaultdict(list)
        labels = set(self.labels)
        for view in reversed(views):  # the latest wins among copies
            if view.box.label in labels:
                self.usage.unused[view.place] = ALIKE
                by_label[view.box.label].append(view)

        share = EXEMPLARS_IN_ALL // max(len(labels), 1)
        share = min(max(share, FEWEST_EXEMPLARS), MOST_EXEMPLARS)
        varied = [_farthest_views(own, share) for own in by_label.values()]
        chosen = [view for view in chain.from_iterable(zip_longest(*varied)) if view is not None]
        for view in chosen:
            del self.usage.unused[view.place]
            self.usage.regions[view.place] = tuple(map(round, view.region_xyxy.tolist()))
        return chosen

    def _boxless(self, correction: bool) -> list[int]:
        """The frames that have no box, thinned evenly. Short lessons stay whole longest."""
        by_lesson = []
        for frames in self._by_lesson(correction):
            for frame in frames:
                if not self.frames[frame].shown:
                    self.usage.unused[self._place(frame)] = (
                        CROWDED if self.frames[frame].boxes else ALIKE
                    )
            if boxless := [frame for frame in frames if not self.frames[frame].boxes]:
                by_lesson.append(boxless)
        kept: list[int] = []
        for index, frames in enumerate(sorted(by_lesson, key=len)):
            share = min(
                max((BOXLESS_FRAMES - len(kept)) // (len(by_lesson) - index), 1), len(frames)
            )
            kept += [frames[number * len(frames) // share] for number in range(share)]
        for frame in kept:
            del self.usage.unused[self._place(frame)]
        return kept


def _nearest_cosines(views: list[Exemplar], among: list[Exemplar]) -> Tensor:
    if not (views and among):
        return torch.full((len(views),), -1.0)
    return dots(_features(views), _features(among)).amax(dim=1)


def _features(views: list[Exemplar]) -> Tensor:
    return unpack(torch.stack([view.packed for view in views]))


def _farthest_views(views: list[Exemplar], most: int) -> list[Exemplar]:
    """The most typical, then each time the least like those taken, until copies remain."""
    features = _features(views)
    rows = [int((features @ features.mean(dim=0)).argmax())]
    nearest = features @ features[rows[0]]
    while len(rows) < most and nearest.min() < NEAR_COPY:
        rows.append(int(nearest.argmin()))
        nearest = torch.maximum(nearest, features @ features[rows[-1]])
    return [views[row] for row in rows]


def overruled(statements: Sequence[Statement], contrary: Sequence[Statement]) -> list[bool]:
    """For statements on one region and one label each, whether a later one said the contrary."""
    is_overruled = torch.zeros(len(statements), dtype=torch.bool)
    if statements and contrary:
        features = unpack(torch.cat([statement.packed for statement in statements]))
        for later in contrary:
            rows = [
                row
                for row, statement in enumerate(statements)
                if statement.frame < later.frame and statement.labels[0] in later.labels
            ]
            if rows:
                cosines = dots(features[rows], unpack(later.packed))
                is_overruled[rows] |= cosines.amax(dim=1) > SAME_VIEW
    return is_overruled.tolist()
