"""`Mask`: the pixels of one object."""

import re
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco

from fewshot_detection_ros.core.errors import FewshotError

Array = NDArray[Any]
Shape = tuple[int, ...]  # of a picture's array

_VALID_RLE = re.compile(r"(?:[P-o]{0,6}[0-O])+")  # pycocotools overruns any other text


@dataclass(frozen=True, eq=False)
class Mask:
    """A mask stored as the patch that bounds it, so sixty cost no more than one picture."""

    patch: Array  # (height, width) bool
    left: int = 0
    top: int = 0

    @classmethod
    def of(cls, pixels: Array, left: int = 0, top: int = 0) -> "Mask":
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(pixels, np.uint8))
        return cls(pixels[y : y + height, x : x + width] > 0, left + x, top + y)

    @classmethod
    def from_coco(cls, segmentation: Any, shape: Shape) -> "Mask":
        """Decodes COCO's polygons, or its run-length encoding, compressed or not."""
        height, width = shape[:2]
        try:
            if isinstance(segmentation, dict):
                return cls.of(_decode_rle(segmentation, height, width))
            polygons = [np.reshape(each, (-1, 2)).astype(float) for each in segmentation]
            if not all(np.isfinite(each).all() for each in polygons):
                raise ValueError("a point is not finite")
        except (LookupError, OverflowError, TypeError, ValueError) as error:
            raise FewshotError(f"the segmentation is not as COCO has it: {error}") from error
        inside = [each.clip(0, (width, height)).ravel() for each in polygons if len(each) > 2]
        if not inside:
            return cls(np.zeros((0, 0), bool))
        encoded = coco.merge(coco.frPyObjects(inside, height, width))
        return cls.of(_decode_rle(encoded, height, width))

    def as_coco(self, shape: Shape) -> dict[str, Any]:
        """Encodes it as COCO's compressed run-length encoding."""
        encoded = coco.encode(np.asfortranarray(self.whole(shape), np.uint8))
        return {"size": list(shape[:2]), "counts": encoded["counts"].decode()}

    @property
    def area(self) -> int:
        return int(self.patch.sum())

    def whole(self, shape: Shape) -> Array:
        pixels = np.zeros(shape[:2], bool)
        self.paint(pixels, True)
        return pixels

    def paint(self, canvas: Array, value: Any) -> None:
        """Sets the canvas to `value` under the mask, which may overhang it."""
        patch = self.patch[max(-self.top, 0) :, max(-self.left, 0) :]
        under = canvas[max(self.top, 0) :, max(self.left, 0) :][: len(patch), : patch.shape[1]]
        under[patch[: under.shape[0], : under.shape[1]]] = value

    def moved(self, from_xyxy: Array, to_xyxy: Array) -> "Mask":
        """The mask shifted and scaled in the way that takes one box to the other."""
        scale = (to_xyxy[2:] - to_xyxy[:2]) / np.maximum(from_xyxy[2:] - from_xyxy[:2], 1)
        corner = to_xyxy[:2] + scale * ((self.left, self.top) - from_xyxy[:2])
        size = np.rint(scale * self.patch.shape[::-1]).astype(int).tolist()
        if not all(size):
            return Mask(np.zeros((0, 0), bool))
        patch = cv2.resize(self.patch.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
        return Mask(patch > 0, round(float(corner[0])), round(float(corner[1])))

    def polygon(self) -> list[tuple[float, float]]:
        """Traces the pixels' edges as one polygon. A line there and back joins separate parts."""
        doubled = np.pad(self.patch.astype(np.uint8).repeat(2, 0).repeat(2, 1), 1)
        outlines, _ = cv2.findContours(doubled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        loops = [point for each in outlines for point in (*each, each[0], outlines[0][0])]
        points_xy = np.reshape(loops, (-1, 2)).tolist()
        return [(self.left + x // 2, self.top + y // 2) for x, y in points_xy]


def _decode_rle(encoded: dict[str, Any], height: int, width: int) -> Array:
    if list(encoded["size"]) != [height, width]:
        raise ValueError(f"its size is {encoded['size']}, and its picture's {[height, width]}")
    counts = encoded["counts"]
    if isinstance(counts, list):
        if sum(counts) != height * width:
            raise ValueError("its counts do not add up to its size")
        return np.repeat(np.arange(len(counts)) % 2 > 0, counts).reshape(width, height).T
    text = counts.decode() if isinstance(counts, bytes) else counts
    if not _VALID_RLE.fullmatch(text):
        raise ValueError("its counts are not a run-length encoding")
    pixels = np.asarray(coco.decode({"size": [height, width], "counts": text}))
    # Where the counts fall short, pycocotools leaves whatever was in memory.
    if coco.encode(pixels)["counts"].decode() != text:
        raise ValueError("its counts do not add up to its size")
    return pixels
