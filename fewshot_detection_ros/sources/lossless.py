"""Decodes the two lossless formats that image_transport offers besides PNG: `zstd` and RVL.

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

_ZSTD_HEADER = struct.Struct("<IIBII")  # height, width, is_bigendian, step, encoding's length
_MAX_BYTES_PER_PIXEL = 16
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS

_MAX_NIBBLES = 11  # of a 32-bit number


def decompress_zstd(message: Any) -> Any:
    """Unpacks the `Image` in a `zstd` `CompressedImage`. Any other message is returned as it is."""
    if getattr(message, "format", "") not in ("zstd", "zlib"):
        return message
    data = bytes(message.data)
    try:
        height, width, is_bigendian, step, encoding_length = _ZSTD_HEADER.unpack_from(data)
        check_picture_size(width, height)
        encoding = data[_ZSTD_HEADER.size :][:encoding_length]
        payload = data[_ZSTD_HEADER.size + encoding_length :]
        max_bytes = _MAX_BYTES_PER_PIXEL * height * (width + 64)  # rows may be padded
        if payload.startswith(zstandard.FRAME_HEADER):
            pixels = zstandard.ZstdDecompressor().stream_reader(payload).read(max_bytes)
        else:
            pixels = zlib.decompressobj(_ZLIB_OR_GZIP).decompress(payload, max_bytes)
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
    """Decodes RVL bytes, given as uint8, to (height, width) uint16."""
    if len(data) < 12 or len(data) % 4:
        raise FewshotError("the RVL depth image is cut short")
    words = np.frombuffer(data.tobytes(), "<u4")
    width, height = words[:2].tolist()
    check_picture_size(width, height)
    numbers = _decode_varints(words[2:])
    has_depth = np.zeros(width * height, bool)
    is_difference = np.zeros(len(numbers), bool)
    pixel = cursor = 0
    while pixel < len(has_depth) and cursor + 2 <= len(numbers):
        zeros, nonzeros = numbers[cursor : cursor + 2].tolist()
        has_depth[pixel + zeros : pixel + zeros + nonzeros] = True
        is_difference[cursor + 2 : cursor + 2 + nonzeros] = True
        pixel += zeros + nonzeros
        cursor += 2 + nonzeros
        if zeros + nonzeros == 0:
            break
    if pixel != len(has_depth) or cursor > len(numbers):
        raise FewshotError(f"the RVL data does not make a depth image of {width}x{height} pixels")
    zigzag = numbers[is_difference]
    depth = np.zeros(width * height, np.uint16)
    depth[has_depth] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1))
    return depth.reshape(height, width)


def _decode_varints(words: Array) -> Array:
    """Reads RVL's numbers. A word's highest nibble comes first, and a number's lowest."""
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
