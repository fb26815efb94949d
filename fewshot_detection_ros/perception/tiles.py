"""Splits a large picture into overlapping tiles, in which small objects can be found."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from math import ceil

import numpy as np
import torch

from fewshot_detection_ros.core.boxes import Array, areas
from fewshot_detection_ros.perception.networks.interface import Describer
from fewshot_detection_ros.perception.regions import Regions

SMALL = 1 / 16  # of the picture's side: a cell and a half, and the region network has a box a cell
TILE_PX = 768  # the region network's input size; a smaller tile would show it nothing new
TILE_OVERLAP = 0.15
MAX_TILES_PER_SIDE = 3


def relative_sizes(boxes_xyxy: Array, shape: tuple[int, ...]) -> Array:
    """(N,) 1 for a box that fills the picture, and ½ for one half as wide and high."""
    return np.sqrt(areas(boxes_xyxy) / (shape[0] * shape[1]))


def tiles(shape: tuple[int, ...]) -> Array:
    """(T, 4) overlapping tiles that cover a large picture. A small one has none."""
    if max(shape[:2]) < 1.5 * TILE_PX:
        return np.zeros((0, 4), int)
    rows, columns = (_spans(length) for length in shape[:2])
    return np.array([(x1, y1, x2, y2) for (y1, y2), (x1, x2) in product(rows, columns)])


def _spans(length: int) -> list[tuple[int, int]]:
    count = min(ceil(length / TILE_PX), MAX_TILES_PER_SIDE)
    side = round(length / (count - (count - 1) * TILE_OVERLAP))
    return [(start, start + side) for start in np.linspace(0, length - side, count).astype(int)]


def with_tiles(
    whole: Regions, image_rgb: Array, tiles_xyxy: Iterable[Array], networks: Describer
) -> Regions:
    """The regions of the whole picture, and the smaller ones that only the tiles show."""
    joined = Regions.join([whole, *(_in_tile(image_rgb, tile, networks) for tile in tiles_xyxy)])
    return joined[joined.objectness.argsort(descending=True, stable=True)]


def _in_tile(image_rgb: Array, tile_xyxy: Array, networks: Describer) -> Regions:
    """A tile's small regions, but for those it cuts: another tile or the picture has them whole."""
    x1, y1, x2, y2 = tile_xyxy
    height, width = image_rgb.shape[:2]
    regions = moved(networks(image_rgb[y1:y2, x1:x2]), x1, y1)
    boxes_xyxy = regions.boxes_xyxy.cpu().numpy()
    inner_edges = tile_xyxy != (0, 0, width, height)
    is_cut = (inner_edges & (np.abs(boxes_xyxy - tile_xyxy) < 0.01 * (x2 - x1))).any(axis=1)
    is_small = relative_sizes(boxes_xyxy, image_rgb.shape) < 2 * SMALL
    return regions[torch.from_numpy(np.flatnonzero(is_small & ~is_cut))]


def moved(regions: Regions, x: int, y: int) -> Regions:
    shift = regions.boxes_xyxy.new_tensor([x, y, x, y])
    return replace(regions, boxes_xyxy=regions.boxes_xyxy + shift)
