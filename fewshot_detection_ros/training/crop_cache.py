"""`CropCache`: the features of crops of taught frames, computed once and kept in the cache."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, islice, starmap
from typing import NamedTuple

import numpy as np
import torch
from safetensors.numpy import load, save
from torch import Tensor

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.crops import BINS, BoxedPicture, colours, tint
from fewshot_detection_ros.perception.regions import pack, unpack
from fewshot_detection_ros.perception.tiles import relative_sizes
from fewshot_detection_ros.training.augmentation import CutOut, cut_out, pasted
from fewshot_detection_ros.training.training_set import TrainingSet

VERSION = 1  # raise it when crops or their features change meaning
AT_ONCE = 16  # crops, each of which may hold on to a whole picture

_Row = tuple[Array, ...]  # as `Described`, packed


class Crop(NamedTuple):
    frame: int
    box_xyxy: tuple[int, ...]
    variant: int  # 0 as it was seen, and from 1 on, each time pasted on another ground

    @classmethod
    def of(cls, frame: int, box_xyxy: Tensor, variant: int = 0) -> "Crop":
        return cls(frame, tuple(map(round, box_xyxy.tolist())), variant)


class Described(NamedTuple):
    features: Tensor  # (N, channels)
    colours: Tensor  # (N, bins)
    tints: Tensor  # (N, 3) of their pictures
    sizes: Tensor  # (N,) relative to their pictures


class CropCache:
    def __init__(self, training_set: TrainingSet) -> None:
        self._frames = training_set.frames
        self._features = training_set.features
        self._networks = self._features.networks
        self._cache = self._features.cache
        self._known: dict[int, dict[Crop, _Row]] = {}  # by frame

    def describe(self, crops: Sequence[Crop]) -> Described:
        """On the networks' device."""
        missing = defaultdict(list)
        for each in dict.fromkeys(crops):
            if each not in self._known_in(each.frame):
                missing[each.frame].append(each)
        cut = chain.from_iterable(starmap(self._cut, missing.items()))
        while batch := dict(islice(cut, AT_ONCE)):
            rows = zip(*self._computed(list(batch.values())), strict=True)
            for each, row in zip(batch, rows, strict=True):
                self._known[each.frame][each] = row
        for frame in missing:
            self._store(frame)

        known = [self._known[each.frame][each] for each in crops]
        packed = Described(*map(torch.from_numpy, _stacked(known) if known else self._computed([])))
        columns = unpack(packed.features), unpack(packed.colours), *packed[2:]
        return Described(*(column.to(self._networks.device) for column in columns))

    def _cut(self, frame: int, crops: list[Crop]) -> Iterator[tuple[Crop, BoxedPicture]]:
        image_rgb = self._features.picture(self._frames[frame])
        return zip(crops, _boxed_pictures(image_rgb, crops), strict=True)

    def _computed(self, boxed: list[BoxedPicture]) -> _Row:
        """The columns of `Described`, packed."""
        seen = [colours(image_rgb, box_xyxy[None]) for image_rgb, box_xyxy in boxed]
        columns = (
            pack(self._networks.describe_crops(boxed)),
            pack(torch.cat([torch.zeros(0, BINS), *seen])),
            torch.cat([torch.zeros(0, 3), *(tint(image)[None] for image, _ in boxed)]),
            torch.tensor([float(relative_sizes(box, image.shape)) for image, box in boxed]),
        )
        return tuple(column.numpy() for column in columns)

    def _name(self, frame: int) -> str:
        picture = self._frames[frame].picture
        return self._cache.name("crops", VERSION, self._networks.identity, picture=picture)

    def _known_in(self, frame: int) -> dict[Crop, _Row]:
        if frame not in self._known:
            data = self._cache.get(self._name(frame))
            self._known[frame] = {} if data is None else _parsed(frame, data)
        return self._known[frame]

    def _store(self, frame: int) -> None:
        known = self._known[frame]
        names = np.array([(*each.box_xyxy, each.variant) for each in known], np.int32)
        columns = zip(Described._fields, _stacked(list(known.values())), strict=True)
        self._cache.put(self._name(frame), save({"crops": names, **dict(columns)}))


def _parsed(frame: int, data: bytes) -> dict[Crop, _Row]:
    stored = load(data)
    crops = (Crop(frame, tuple(box), variant) for *box, variant in stored["crops"].tolist())
    rows = zip(*(stored[column] for column in Described._fields), strict=True)
    return dict(zip(crops, rows, strict=True))


def _stacked(rows: list[_Row]) -> _Row:
    return tuple(map(np.array, zip(*rows, strict=True)))


def _boxed_pictures(image_rgb: Array, crops: list[Crop]) -> Iterator[BoxedPicture]:
    """A pasted variant depends on its box and its number alone, so retraining repeats it."""

    @cache
    def cut(box_xyxy: tuple[int, ...]) -> CutOut:
        return cut_out(image_rgb, np.array(box_xyxy))

    for each in crops:
        if each.variant:
            rng = np.random.default_rng([*map(abs, each.box_xyxy), each.variant])
            yield pasted(cut(each.box_xyxy), rng)
        else:
            yield image_rgb, np.array(each.box_xyxy)
