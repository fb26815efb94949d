"""`ReadAhead`: batches pictures that are all at hand, for a device that is faster that way."""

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
