"""RVL, the lossless depth coding that `compressedDepth` offers beside PNG.

After the width and height come numbers, three bits to a nibble with a fourth for "more follows".
They repeat: how many zeros, how many other pixels, then each of those as a zigzag difference.
"""

import numpy as np

from fewshot_detection_ros.boxes import Array
from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.limits import check_picture_size

_MAX_NIBBLES = 11  # of a 32-bit number


def decode_rvl(data: Array) -> Array:
    """(height, width) uint16, from bytes as uint8."""
    if len(data) < 12 or len(data) % 4:
        raise FewshotError("the RVL depth image is cut short")
    words = np.frombuffer(data.tobytes(), "<u4")
    width, height = int(words[0]), int(words[1])
    check_picture_size(width, height)
    numbers = _numbers(words[2:])
    has_depth = np.zeros(width * height, bool)
    is_difference = np.zeros(len(numbers), bool)
    pixel = at = 0
    while pixel < len(has_depth) and at + 2 <= len(numbers):
        zeros, others = numbers[at : at + 2].tolist()
        has_depth[pixel + zeros : pixel + zeros + others] = True
        is_difference[at + 2 : at + 2 + others] = True
        pixel, at = pixel + zeros + others, at + 2 + others
        if zeros + others == 0:
            break
    if pixel != len(has_depth) or at > len(numbers):
        raise FewshotError(f"the RVL data does not make a depth image of {width}x{height} pixels")
    zigzag = numbers[is_difference]
    depth = np.zeros(width * height, np.uint16)
    depth[has_depth] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1))
    return depth.reshape(height, width)


def _numbers(words: Array) -> Array:
    """A word's highest nibble comes first, and a number's lowest."""
    octets = words.astype(">u4").view(np.uint8)
    nibbles = np.stack([octets >> 4, octets & 15], axis=1).ravel()
    ends = np.flatnonzero(nibbles < 8)
    lengths = np.diff(ends, prepend=-1)
    if not len(ends) or lengths.max() > _MAX_NIBBLES:
        raise FewshotError("the RVL depth image is damaged")
    numbers = nibbles[ends].astype(np.int64)
    for back in range(1, lengths.max()):
        longer = np.flatnonzero(lengths > back)
        numbers[longer] = numbers[longer] << 3 | nibbles[ends[longer] - back] & 7
    return numbers
