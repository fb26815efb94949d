"""Faster ways to run the networks on pictures that are all at hand: batching and caching."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from time import perf_counter
from typing import TypeVar

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.crops import BoxedPicture, crop
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.perception.regions import Regions

T = TypeVar("T")


def batches(items: Iterable[T], picture_of: Callable[[T], Array], size: int) -> Iterator[list[T]]:
    """Groups the items into batches of up to `size` consecutive pictures of one shape."""
    for _, of_one_size in groupby(items, lambda item: picture_of(item).shape):
        while batch := list(islice(of_one_size, size)):
            yield batch


class ReadAhead:
    """Stands in for the networks, and already has the regions of what `over` last yielded."""

    def __init__(self, networks: Networks) -> None:
        self.seconds = 0.0  # spent in the networks on those batches
        self._networks = networks
        self._current: tuple[Array, Regions] | None = None

    def over(self, items: Iterable[T], picture_of: Callable[[T], Array]) -> Iterator[T]:
        for batch in batches(items, picture_of, self._networks.batch):
            began = perf_counter()
            images_rgb = list(map(picture_of, batch))
            described = self._networks.describe(images_rgb)
            self.seconds += perf_counter() - began
            for item, image_rgb, regions in zip(batch, images_rgb, described, strict=True):
                self._current = image_rgb, regions
                yield item

    def __call__(self, image_rgb: Array) -> Regions:
        if self._current and self._current[0] is image_rgb:
            return self._current[1]
        return self._networks(image_rgb)

    def describe_crops(self, boxed: Sequence[BoxedPicture]) -> Tensor:
        return self._networks.describe_crops(boxed)


class CachedNetworks(Networks):
    """The same networks, run once for each picture and crop. Their results stay in a folder."""

    def __init__(self, networks: Networks, folder: Path) -> None:
        vars(self).update(vars(networks))
        self._folder = folder
        for kind in ("regions", "crops"):
            (folder / kind).mkdir(parents=True, exist_ok=True)

    def describe(self, images_rgb: Sequence[Array]) -> list[Regions]:
        paths = [self._path("regions", image_rgb) for image_rgb in images_rgb]
        for path, image_rgb in zip(paths, images_rgb, strict=True):
            if not path.exists():
                save_file(vars(super().describe([image_rgb])[0]), path)
        return [Regions(**load_file(path, str(self.device))) for path in paths]

    def describe_crops(self, boxed: Sequence[BoxedPicture]) -> Tensor:
        paths = [self._path("crops", crop(*each)[0]) for each in boxed]
        missing = {path: each for path, each in zip(paths, boxed, strict=True) if not path.exists()}
        computed = super().describe_crops(list(missing.values()))
        for path, feature in zip(missing, computed, strict=True):
            save_file({"feature": feature[None].clone()}, path)
        stored = [load_file(path, str(self.device))["feature"] for path in paths]
        return torch.cat([computed[:0], *stored])

    def _path(self, kind: str, image_rgb: Array) -> Path:
        digest = hashlib.sha256(f"{self.identity}{self.description}{image_rgb.shape}".encode())
        digest.update(image_rgb.tobytes())
        return self._folder / kind / f"{digest.hexdigest()[:32]}.safetensors"
