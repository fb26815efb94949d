"""The two lossless image codings that image_transport offers besides PNG: `zstd` and RVL.

`zstd` holds an `Image`'s fields, and then its compressed data. Despite the name, released versions
compress with zlib. A change to Zstandard is proposed.

RVL holds the width and height, and then numbers: three bits to a nibble, with a fourth for "more
follows". They repeat: how many zeros, how many other pixels, and each as a zigzag difference.
"""

import struct
import zlib
from types import SimpleNamespace
from typing import Any

import numpy as np
import zstandard

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import check_picture_size

_FIELDS = struct.Struct("<IIBII")  # height, width, is_bigendian, step, and the encoding's length
_MOST_BYTES_A_PIXEL = 16
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS

_MAX_NIBBLES = 11  # of a 32-bit number


def unzipped(message: Any) -> Any:
    """The `Image` in such a `CompressedImage`, and any other message as it is."""
    if getattr(message, "format", "") not in ("zstd", "zlib"):
        return message
    data = bytes(message.data)
    try:
        height, width, is_bigendian, step, length = _FIELDS.unpack_from(data)
        check_picture_size(width, height)
        encoding = data[_FIELDS.size :][:length]
        payload = data[_FIELDS.size + length :]
        most = _MOST_BYTES_A_PIXEL * height * (width + 64)  # rows may be padded
        if payload.startswith(zstandard.FRAME_HEADER):
            pixels = zstandard.ZstdDecompressor().stream_reader(payload).read(most)
        else:
            pixels = zlib.decompressobj(_ZLIB_OR_GZIP).decompress(payload, most)
    except (struct.error, zlib.error, zstandard.ZstdError) as error:
        raise FewshotError(f"the zstd image is damaged: {error}") from error
    return SimpleNamespace(
        header=message.header,
        height=height,
        width=width,
        encoding=encoding.decode(errors="replace"),
        is_bigendian=is_bigendian,
        step=step,
        data=pixels,
    )


def decode_rvl(data: Array) -> Array:
    """(height, width) uint16, from bytes as uint8."""
    if len(data) < 12 or len(data) % 4:
        raise FewshotError("the RVL depth image is cut short")
    words = np.frombuffer(data.tobytes(), "<u4")
    width = int(words[0])
    height = int(words[1])
    check_picture_size(width, height)
    numbers = _numbers(words[2:])
    has_depth = np.zeros(width * height, bool)
    is_difference = np.zeros(len(numbers), bool)
    pixel = at = 0
    while pixel < len(has_depth) and at + 2 <= len(numbers):
        zeros, others = numbers[at : at + 2].tolist()
        has_depth[pixel + zeros : pixel + zeros + others] = True
        is_difference[at + 2 : at + 2 + others] = True
        pixel = pixel + zeros + others
        at = at + 2 + others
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
