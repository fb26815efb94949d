"""`CropCache`: the features of crops of taught frames, computed once and kept in the cache."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

from fewshot_detection_ros.boxes import Array
from fewshot_detection_ros.perception.appearance import BINS, colours, tint
from fewshot_detection_ros.perception.crops import BoxedPicture
from fewshot_detection_ros.perception.features import pack, unpack
from fewshot_detection_ros.perception.tiles import relative_sizes
from fewshot_detection_ros.training.augmentation import CutOut, cut_out, pasted
from fewshot_detection_ros.training.training_set import TrainingSet

VERSION = 1  # raise it when crops or their features change meaning


class Crop(NamedTuple):
    frame: int
    box_xyxy: tuple[int, ...]
    variant: int  # 0 as it was seen, and from 1 on, each time pasted on another ground

    @classmethod
    def of(cls, frame: int, box_xyxy: Tensor, variant: int = 0) -> "Crop":
        return cls(frame, tuple(box_xyxy.round().int().tolist()), variant)


class Described(NamedTuple):
    features: Tensor  # (N, channels)
    colours: Tensor  # (N, bins)
    tints: Tensor  # (N, 3) of their pictures
    sizes: Tensor  # (N,) relative to their pictures


class CropCache:
    def __init__(self, training_set: TrainingSet) -> None:
        self._frames, self._features = training_set.frames, training_set.features
        self._networks, self._cache = self._features.networks, self._features.cache
        self._known: dict[int, dict[Crop, Described]] = {}  # by frame

    def describe(self, crops: Sequence[Crop]) -> Described:
        """On the networks' device."""
        by_frame = defaultdict(list)
        for each in dict.fromkeys(crops):
            by_frame[each.frame].append(each)
        known: dict[Crop, Described] = {}
        for frame, wanted in by_frame.items():
            known |= self._completed(frame, wanted)
        packed = _stacked([known[each] for each in crops]) if crops else self._computed([])
        columns = unpack(packed.features), unpack(packed.colours), *packed[2:]
        return Described(*(column.to(self._networks.device) for column in columns))

    def _completed(self, frame: int, wanted: list[Crop]) -> dict[Crop, Described]:
        known = self._known[frame] = self._known.get(frame) or self._stored(frame)
        if missing := [each for each in wanted if each not in known]:
            image_rgb = self._features.picture(self._frames[frame])
            computed = self._computed(list(_boxed_pictures(image_rgb, missing)))
            known |= zip(missing, map(Described, *computed), strict=True)
            names = torch.tensor([(*each.box_xyxy, each.variant) for each in known]).int()
            data = save({"crops": names, **_stacked(list(known.values()))._asdict()})
            self._cache.put(self._name(frame), data)
        return known

    def _name(self, frame: int) -> str:
        picture = self._frames[frame].picture
        return self._cache.name("crops", VERSION, self._networks.identity, picture=picture)

    def _stored(self, frame: int) -> dict[Crop, Described]:
        data = self._cache.get(self._name(frame))
        if data is None:
            return {}
        stored = load(data)
        crops = (Crop(frame, tuple(box), variant) for *box, variant in stored["crops"].tolist())
        rows = map(Described, *(stored[column] for column in Described._fields))
        return dict(zip(crops, rows, strict=True))

    def _computed(self, boxed: list[BoxedPicture]) -> Described:
        """Packed."""
        seen = [colours(image_rgb, box_xyxy[None]) for image_rgb, box_xyxy in boxed]
        return Described(
            pack(self._networks.describe_crops(boxed)),
            pack(torch.cat([torch.zeros(0, BINS), *seen])),
            torch.cat([torch.zeros(0, 3), *(tint(image)[None] for image, _ in boxed)]),
            torch.tensor([float(relative_sizes(box, image.shape)) for image, box in boxed]),
        )


def _stacked(rows: list[Described]) -> Described:
    return Described(*map(torch.stack, zip(*rows, strict=True)))


def _boxed_pictures(image_rgb: Array, crops: list[Crop]) -> Iterator[BoxedPicture]:
    """A pasted variant depends on its box and its number alone, so retraining repeats it."""

    @cache
    def cut(box_xyxy: tuple[int, ...]) -> CutOut:
        return cut_out(image_rgb, np.array(box_xyxy))

    for each in crops:
        if each.variant:
            chance = np.random.default_rng([*map(abs, each.box_xyxy), each.variant])
            yield pasted(cut(each.box_xyxy), chance)
        else:
            yield image_rgb, np.array(each.box_xyxy)
