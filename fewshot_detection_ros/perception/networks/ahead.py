"""`ReadAhead`: for pictures that are all at hand, and a device that gains by batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from time import perf_counter
from typing import TypeVar

from torch import Tensor

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.crops import BoxedPicture
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.perception.regions import Regions

T = TypeVar("T")


def batches(items: Iterable[T], picture_of: Callable[[T], Array], most: int) -> Iterator[list[T]]:
    """Runs of pictures of one size."""
    for _, of_one_size in groupby(items, lambda item: picture_of(item).shape):
        while batch := list(islice(of_one_size, most)):
            yield batch


class ReadAhead:
    """The networks, with the regions of the picture that `over` has just given known already."""

    def __init__(self, networks: Networks) -> None:
        self.seconds = 0.0  # spent on those
        self._networks = networks
        self._present: tuple[Array, Regions] | None = None

    def over(self, items: Iterable[T], picture_of: Callable[[T], Array]) -> Iterator[T]:
        for batch in batches(items, picture_of, self._networks.batch):
            began = perf_counter()
            images_rgb = list(map(picture_of, batch))
            described = self._networks.describe(images_rgb)
            self.seconds += perf_counter() - began
            for item, image_rgb, regions in zip(batch, images_rgb, described, strict=True):
                self._present = image_rgb, regions
                yield item

    def __call__(self, image_rgb: Array) -> Regions:
        if self._present and self._present[0] is image_rgb:
            return self._present[1]
        return self._networks(image_rgb)

    def describe_crops(self, boxed: Sequence[BoxedPicture]) -> Tensor:
        return self._networks.describe_crops(boxed)
