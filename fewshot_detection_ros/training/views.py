"""From a frame as a teacher gives it to a `View`: checked, described and compressed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from fewshot_detection_ros.core.boxes import Array, centres, in_picture
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import check_picture_size, clean_label
from fewshot_detection_ros.memory import jpeg
from fewshot_detection_ros.memory.spool import View
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.perception.networks.offline import batches
from fewshot_detection_ros.perception.regions import Regions
from fewshot_detection_ros.perception.tiles import SMALL, moved, relative_sizes, tiles, with_tiles
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.training.assignment import edge_penalties
from fewshot_detection_ros.training.augmentation import surrounded

FILLED = 0.6  # an object whose relative size is above this leaves the networks no surroundings
LARGEST_CROP = 300  # pixels; a smaller picture was cut from a photograph


def extract(frames: Iterable[Frame], networks: Networks) -> Iterator[View]:
    """The networks see each picture as it is stored, so its features can be made again."""
    for batch in batches(map(as_stored, frames), lambda frame: frame.image_rgb, networks.batch):
        for frame, regions in zip(batch, describe_taught(batch, networks), strict=True):
            yield View(frame.jpeg, frame.objects, frame.ignored, regions.to_bytes())


def describe_taught(frames: list[Frame], networks: Networks) -> Iterator[Regions]:
    """Frames of one size, each seen from as near or as far as suits its boxes."""
    sizes = [relative_sizes(frame.objects.boxes_xyxy, frame.image_rgb.shape) for frame in frames]
    filled = [len(each) == 1 and each[0] > FILLED for each in sizes]
    plain = [frame.image_rgb for frame, full in zip(frames, filled, strict=True) if not full]
    described = iter(networks.describe(plain) if plain else [])
    for frame, size, full in zip(frames, sizes, filled, strict=True):
        if full:
            yield _of_a_close_up(frame.image_rgb, networks)
        else:
            tiles_xyxy = _tiles_on(frame.objects.boxes_xyxy[size < SMALL], frame.image_rgb)
            yield with_tiles(next(described), frame.image_rgb, tiles_xyxy, networks)


def _of_a_close_up(image_rgb: Array, networks: Networks) -> Regions:
    """A photograph in which the object stands well clear of the edges needs no other scene."""
    height, width = image_rgb.shape[:2]
    if min(height, width) > LARGEST_CROP:
        regions = networks(image_rgb)
        regions_xyxy = regions.boxes_xyxy.cpu().numpy()
        likeliest = (
            regions.objectness.cpu() - edge_penalties(regions_xyxy, width, height)
        ).argmax()
        if relative_sizes(regions_xyxy[int(likeliest)], image_rgb.shape) < FILLED:
            return regions
    scene_rgb, (x1, y1, x2, y2) = surrounded(image_rgb)
    regions = moved(networks(scene_rgb), -x1, -y1)
    scales = [width / (x2 - x1), height / (y2 - y1)] * 2
    return replace(regions, boxes_xyxy=regions.boxes_xyxy * regions.boxes_xyxy.new_tensor(scales))


def _tiles_on(boxes_xyxy: Array, image_rgb: Array) -> Array:
    """For each box, the tile whose middle is nearest."""
    tiles_xyxy = tiles(image_rgb.shape)
    if not len(tiles_xyxy):
        return tiles_xyxy
    distances = np.abs(centres(boxes_xyxy)[:, None] - centres(tiles_xyxy)).sum(axis=2)
    return tiles_xyxy[np.unique(distances.argmin(axis=1))]


def as_stored(frame: Frame) -> Frame:
    height, width = frame.image_rgb.shape[:2]
    try:
        check_picture_size(width, height)
        labels = [clean_label(label) for label in frame.objects.labels]
        boxes_xyxy = in_picture(frame.objects.boxes_xyxy, width, height)
        objects = replace(frame.objects.relabelled(labels), boxes_xyxy=boxes_xyxy)
    except FewshotError as error:
        raise FewshotError(f"{frame.name}: {error}" if frame.name else str(error)) from error
    data, image_rgb = jpeg.as_stored(frame.image_rgb, frame.jpeg)
    return replace(frame, image_rgb=image_rgb, objects=objects, jpeg=data)
