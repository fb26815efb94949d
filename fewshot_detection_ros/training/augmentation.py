"""A taught object as it might look elsewhere: cut out, turned, relit and pasted on another ground.

The grounds are "dead leaves", heaps of random shapes, whose edges and scales are distributed as a
photograph's are. So no pictures need be shipped, and no room is favoured.
"""

from functools import cache
from math import ceil
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.crops import BoxedPicture, centred

OBJECT_SIDE = 112  # pixels along the longer side of a cut-out's box
GROUND_SIDE = 176  # room for it at any angle
GROUNDS = 100
SCENE_SIDE = 768
SCENE_SHARE = 0.45  # of a close-up in its scene
MOST_ENLARGED = 1.3  # times


class CutOut(NamedTuple):
    """An object in the middle of a square, with its own surroundings."""

    image_rgb: Array
    mask: Array  # float32, 1 on the object


def cut_out(image_rgb: Array, box_xyxy: Array) -> CutOut:
    """By GrabCut. Where that finds no outline, the object is taken to fill its box."""
    centre = (box_xyxy[:2] + box_xyxy[2:]) / 2
    size = box_xyxy[2:] - box_xyxy[:2]
    scale = OBJECT_SIDE / max(size.max(), 1)
    if scale < 1:  # warping alone would alias
        image_rgb = cv2.resize(image_rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    placing = np.c_[max(scale, 1) * np.eye(2), GROUND_SIDE / 2 - scale * centre]
    square = cv2.warpAffine(image_rgb, placing, (GROUND_SIDE,) * 2, borderMode=cv2.BORDER_REPLICATE)
    return CutOut(square, _mask(square, np.maximum(scale * size, 4)))


def _mask(square_rgb: Array, size: Array) -> Array:
    """GrabCut runs at half size, which is four times as quick and as good for a crop."""
    small = cv2.resize(square_rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    (x1, y1), (x2, y2) = np.round((GROUND_SIDE + np.outer([-1, 1], size)) / 4).astype(int)
    labels = np.full(small.shape[:2], cv2.GC_BGD, np.uint8)
    labels[y1:y2, x1:x2] = cv2.GC_PR_FGD
    in_box = labels == cv2.GC_PR_FGD
    cv2.setRNGSeed(0)
    ground_colours, object_colours = np.zeros((2, 1, 65))
    cv2.grabCut(
        small, labels, (0, 0, 0, 0), ground_colours, object_colours, 2, cv2.GC_INIT_WITH_MASK
    )
    mask = labels == cv2.GC_PR_FGD
    _, _, width, height = cv2.boundingRect(mask.astype(np.uint8))
    if width * height < 0.5 * in_box.sum() or mask.sum() < 0.15 * in_box.sum():
        mask = in_box
    return cv2.resize(mask.astype(np.float32), (GROUND_SIDE,) * 2)


def pasted(cut: CutOut, rng: Generator) -> BoxedPicture:
    angle = rng.uniform(-180, 180) if rng.random() < 0.7 else rng.normal(0, 15)
    turn = cv2.getRotationMatrix2D((GROUND_SIDE / 2,) * 2, angle, 1)
    turned_rgb, mask = (cv2.warpAffine(each, turn, (GROUND_SIDE,) * 2) for each in cut)
    x, y, width, height = cv2.boundingRect((mask > 0.5).astype(np.uint8))
    if rng.random() < 0.3:  # the ground shows through, as if it lay in front
        mask *= _partly_hidden(rng)
    image = cv2.blendLinear(turned_rgb, _ground(int(rng.integers(GROUNDS))), mask, 1 - mask)
    slack = rng.normal(0, 0.03, 4) * (width, height, width, height)
    return _photographed(image, rng), slack + np.array([x, y, x + width, y + height])


def surrounded(image_rgb: Array) -> BoxedPicture:
    """A close-up in the middle of a scene that its edges fade into, and its box there."""
    scale = min(SCENE_SHARE * SCENE_SIDE / max(image_rgb.shape[:2]), MOST_ENLARGED)
    picture, (x1, y1, x2, y2) = centred(image_rgb, scale, SCENE_SIDE)

    along = ceil(SCENE_SIDE / GROUND_SIDE)
    numbers = np.random.default_rng(int(picture.sum())).integers(GROUNDS, size=(along, along))
    grounds = np.vstack(
        [np.hstack([_ground(number) for number in row]) for row in numbers.tolist()]
    )
    borders = y1, SCENE_SIDE - y2, x1, SCENE_SIDE - x2
    smeared = cv2.blur(cv2.copyMakeBorder(picture, *borders, cv2.BORDER_REPLICATE), (15, 15))
    near = np.zeros((SCENE_SIDE, SCENE_SIDE), np.float32)
    near[y1:y2, x1:x2] = 1
    near = np.minimum(2.2 * cv2.blur(near, (24, 24)), 1)
    scene = cv2.blendLinear(smeared, grounds[:SCENE_SIDE, :SCENE_SIDE], near, 1 - near)
    scene[y1:y2, x1:x2] = picture
    return scene, np.array([x1, y1, x2, y2])


@cache
def _ground(number: int) -> Array:
    """From a plain surface to a heap of things."""
    rng = np.random.default_rng(number)

    def colour() -> list[float]:
        return (rng.uniform(20, 235) + rng.normal(0, rng.uniform(0, 50), 3)).tolist()

    image = np.full((GROUND_SIDE, GROUND_SIDE, 3), colour(), np.float32)
    for radius in np.sort(2 / rng.uniform(0.02, 1, rng.choice([0, 30, 300])))[::-1]:
        centre = rng.uniform(0, GROUND_SIDE, 2)
        axes = radius * rng.uniform(0.5, 4, 2)
        cv2.ellipse(image, (tuple(centre), tuple(axes), rng.uniform(0, 180)), colour(), -1)
    noise = rng.normal(0, rng.uniform(0, 15), (rng.integers(3, 90, 2))).astype(np.float32)
    grain = cv2.resize(noise, image.shape[:2], interpolation=cv2.INTER_CUBIC)
    return (cv2.GaussianBlur(image, (0, 0), 1) + grain[..., None]).clip(0, 255).astype(np.uint8)


def _partly_hidden(rng: Generator) -> Array:
    """A mask that takes a straight slice off one side."""
    angle = rng.uniform(0, 2 * np.pi)
    along = np.arange(GROUND_SIDE) - GROUND_SIDE / 2
    distances = np.cos(angle) * along + np.sin(angle) * along[:, None]
    return distances < rng.uniform(0, 0.3) * OBJECT_SIDE


def _photographed(image: Array, rng: Generator) -> Array:
    """Under another light, and often from farther away."""
    gains = np.exp(rng.normal(0, 0.25) + rng.normal(0, 0.08, 3))
    levels = 255 * np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(0, 0.2)) * gains
    relit = cv2.LUT(image, levels.clip(0, 255).astype(np.uint8)[None])
    scale = min(rng.uniform(0.25, 1.5), 1)
    far = cv2.resize(relit, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.resize(far, (GROUND_SIDE,) * 2)
