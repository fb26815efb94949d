"""Decodes pictures and depth from `Image`, `CompressedImage` and `DisparityImage` messages."""

import io
import re
import struct
from typing import Any

import cv2
import numpy as np
from PIL import Image

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import check_picture_size
from fewshot_detection_ros.sources.lossless import decode_rvl, decompress_zstd

# A pixel's layout: (channels, OpenCV's conversion to RGB). ROS names a Bayer pattern by its first
# two rows, and OpenCV by the second row's second and third pixels.
_LAYOUTS: dict[str, tuple[int, int | None]] = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    "bayer_rggb": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2RGB),
}
_OPENCV_LAYOUTS = {1: "mono", 3: "bgr", 4: "bgra"}  # what 8UC3 or a decoded PNG holds
_PACKED_YUV = {
    "uyvy": cv2.COLOR_YUV2RGB_UYVY,
    "yuv422": cv2.COLOR_YUV2RGB_UYVY,
    "yuyv": cv2.COLOR_YUV2RGB_YUY2,
    "yuv422_yuy2": cv2.COLOR_YUV2RGB_YUY2,
}
_PLANAR_YUV = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}
_DEPTH_TYPES = {"16uc1": "u2", "mono16": "u2", "32fc1": "f4", "64fc1": "f8"}
_CODECS = ("JPEG", "PNG", "TIFF", "WEBP")
_JPEG_END_MARKER = b"\xff\xd9"
_DEPTH_HEADER = struct.Struct("<iff")  # a format number, then A and B of depth = A / (value - B)


class WhiteLevel:
    """Scales one camera's 16-bit pictures to 8 bits, by estimating the sensor's bit depth.

    Sensors of 10, 12 or 14 bits often fill only the low bits, and no message says so. The level
    is the least that every picture so far fits under, so a dark scene does not flicker.
    """

    def __init__(self) -> None:
        self.bits = 0  # until a 16-bit picture has been seen

    def scaled(self, samples: Array) -> Array:
        brightest = int(samples.max())
        self.bits = max(self.bits, next(bits for bits in (10, 12, 14, 16) if brightest < 2**bits))
        return cv2.convertScaleAbs(samples, alpha=255 / (2**self.bits - 1))


def image_rgb(message: Any, white: WhiteLevel | None = None) -> Array:
    """Decodes an `Image` or `CompressedImage` into a new (height, width, 3) uint8 array."""
    rgb = _decode_rgb(decompress_zstd(message))
    return rgb if rgb.dtype == np.uint8 else (white or WhiteLevel()).scaled(rgb)


def _decode_rgb(message: Any) -> Array:
    if hasattr(message, "format"):
        return _compressed_rgb(message)
    encoding = message.encoding.lower()
    if encoding in _PACKED_YUV:
        return _packed_yuv_rgb(_pixels(message, "u1", 2), encoding)
    if encoding in _PLANAR_YUV:
        return cv2.cvtColor(_planar_rows(message, 1.5)[:, : message.width], _PLANAR_YUV[encoding])
    if encoding == "nv24":
        return _nv24_rgb(message)
    if opencv_type := re.fullmatch(r"(8|16)uc([134])", encoding):
        encoding = _OPENCV_LAYOUTS[int(opencv_type[2])] + opencv_type[1]
    layout_and_bits = re.fullmatch(r"(\D+)(8|16)", encoding)
    if layout_and_bits is None or layout_and_bits[1] not in _LAYOUTS:
        raise FewshotError(f"the image encoding {message.encoding[:40]!r} is not one of a picture")
    layout, bits = layout_and_bits.groups()
    channels, _ = _LAYOUTS[layout]
    return _to_rgb(_pixels(message, "u1" if bits == "8" else "u2", channels), layout)


def is_depth(message: Any, topic_says_depth: bool = False) -> bool:
    """Whether an `Image` or `CompressedImage` is depth. For mono16, only its topic can say."""
    message = decompress_zstd(message)
    encoding = message.format.partition(";")[0] if hasattr(message, "format") else message.encoding
    return encoding.lower() in _DEPTH_TYPES and (topic_says_depth or encoding != "mono16")


def depth_m(message: Any) -> Array:
    """Decodes an `Image` or `CompressedImage` as (height, width) float32, NaN where unknown."""
    message = decompress_zstd(message)
    if hasattr(message, "format"):
        values = _compressed_depth(message)
    elif sample_type := _DEPTH_TYPES.get(message.encoding.lower()):
        values = _pixels(message, sample_type, 1)[..., 0]
    else:
        raise FewshotError(
            f"depth must be 16UC1 in millimetres or 32FC1 in metres, not {message.encoding[:40]!r}"
        )
    return _invalid_as_nan(values / np.float32(1000) if values.dtype == np.uint16 else values)


def disparity_depth_m(message: Any) -> Array:
    """Converts a `DisparityImage` to depth, laid out as `depth_m` gives it: Z = f t / d.

    `valid_window` is left unread, since publishers leave it empty or wrapped round, and mark the
    pixels outside it with a disparity below `min_disparity` anyway.
    """
    if message.image.encoding.lower() != "32fc1":
        raise FewshotError(f"disparity must be 32FC1, not {message.image.encoding[:40]!r}")
    baseline_m = message.t if hasattr(message, "t") else message.T  # ROS 1
    if not 0 < message.f * baseline_m < np.inf:
        raise FewshotError(f"the disparity is uncalibrated: f is {message.f} and t {baseline_m}")
    disparity = _pixels(message.image, "f4", 1)[..., 0]
    with np.errstate(all="ignore"):
        depth = message.f * baseline_m / disparity
        return _invalid_as_nan(np.where(disparity < message.min_disparity, np.nan, depth))


def _invalid_as_nan(depth: Array) -> Array:
    with np.errstate(all="ignore"):
        depth = depth.astype(np.float32)
        depth[~((depth > 0) & (depth < np.inf))] = np.nan
    return depth


def _checked_rows(message: Any, count: int, step: int, row_bytes: int) -> Array:
    """Returns an `Image`'s data as (count, step) bytes, padding included, if its length fits."""
    check_picture_size(message.width, message.height)
    data = np.frombuffer(message.data, np.uint8)
    image = f"the {message.width}x{message.height} {message.encoding} image"
    if step < row_bytes:
        raise FewshotError(f"{image} needs rows of {row_bytes} bytes, but its step is {step}")
    if len(data) < count * step:
        raise FewshotError(f"{image} is truncated: it has {len(data):,} of {count * step:,} bytes")
    if len(data) > count * step:
        raise FewshotError(f"{image} should have {count * step:,} bytes, but has {len(data):,}")
    return data.reshape(count, step)


def _pixels(message: Any, sample_type: str, channels: int) -> Array:
    """Returns an `Image`'s (height, width, channels) samples, in native byte order."""
    stored = np.dtype((">" if message.is_bigendian else "<") + sample_type)
    row_bytes = message.width * channels * stored.itemsize
    rows = _checked_rows(message, message.height, message.step, row_bytes)[:, :row_bytes]
    samples = np.ascontiguousarray(rows).view(stored).astype(sample_type, copy=False)
    return samples.reshape(message.height, message.width, channels)


def _to_rgb(pixels: Array, layout: str) -> Array:
    conversion = _LAYOUTS[layout][1]
    if layout.startswith("bayer") and min(pixels.shape[:2]) < 3:
        raise FewshotError("a Bayer mosaic needs at least 3x3 pixels")
    return pixels.copy() if conversion is None else cv2.cvtColor(pixels, conversion)


def _packed_yuv_rgb(pixels: Array, encoding: str) -> Array:
    if pixels.shape[1] % 2:
        raise FewshotError(f"a {encoding} image must have an even width, not {pixels.shape[1]}")
    return cv2.cvtColor(pixels, _PACKED_YUV[encoding])


def _planar_rows(message: Any, height_factor: float) -> Array:
    """Returns a planar image's (rows, step) bytes, with the chroma rows that `height` omits.

    Some drivers keep `height * step` equal to the data's length, by enlarging one of the two.
    """
    rows = int(message.height * height_factor)
    step = message.step
    if len(message.data) == message.height * step:
        if step == message.width * height_factor:
            step = message.width
        else:
            rows = message.height
    if rows % 3 or (message.width % 2 and height_factor != 3):
        raise FewshotError(f"an {message.encoding} image must have an even width and height")
    return _checked_rows(message, rows, step, message.width)


def _nv24_rgb(message: Any) -> Array:
    """Decodes NV24: a luma plane, then U and V for every pixel, in rows twice as long."""
    rows = _planar_rows(message, 3)
    width = message.width
    height = len(rows) // 3
    luma = rows[:height, :width]
    chroma = rows[height:].reshape(height, -1)[:, : 2 * width].reshape(height, width, 2)
    # OpenCV reads video-range YUV only when subsampled, so each pixel is doubled to a YUYV pair.
    doubled = np.dstack([luma, chroma[..., 0], luma, chroma[..., 1]])
    return _packed_yuv_rgb(doubled.reshape(height, 2 * width, 2), "yuyv")[:, ::2].copy()


def _compressed_rgb(message: Any) -> Array:
    """Decodes a `CompressedImage` that holds a picture."""
    # `format` reads "rgb8; jpeg compressed bgr8": the camera's encoding, then the payload's.
    original, _, transport = message.format.lower().partition(";")
    if "compresseddepth" in transport:
        raise FewshotError(f"the image is depth ({message.format[:40]!r}), not a picture")
    pixels = _decode_file(np.frombuffer(message.data, np.uint8))
    layout = _OPENCV_LAYOUTS[pixels.shape[2]]
    mosaic = original.strip().rstrip("168")
    if layout == "mono" and mosaic.startswith("bayer") and mosaic in _LAYOUTS:
        layout = "mono" if "mono" in transport else mosaic  # ROS 2 makes it grey for JPEG
    elif layout != "mono" and "compressed rgb" in transport:
        layout = layout.replace("bgr", "rgb")
    return _to_rgb(pixels, layout)


def _compressed_depth(message: Any) -> Array:
    """Decodes a `CompressedImage` as (height, width) uint16 millimetres or float metres."""
    original, _, transport = message.format.lower().partition(";")
    data = np.frombuffer(message.data, np.uint8)
    has_header = "compresseddepth" in transport or (original in _DEPTH_TYPES and not transport)
    payload = data[_DEPTH_HEADER.size :] if has_header else data
    values = decode_rvl(payload)[..., None] if "rvl" in transport else _decode_file(payload)
    if values.shape[2] != 1 or values.dtype != np.uint16:
        raise FewshotError(f"the {message.format[:40]!r} image does not hold 16-bit depth")
    if not has_header or original.strip() != "32fc1":
        return values[..., 0]
    _, scale, offset = _DEPTH_HEADER.unpack_from(data.data)
    with np.errstate(all="ignore"):
        return np.where(values > 0, scale / (values.astype(np.float32) - offset), np.nan)[..., 0]


def _decode_file(data: Array) -> Array:
    """Decodes an image file to (height, width, channels) as stored, checking its size first."""
    try:
        stream = io.BytesIO(data.data)
        header = Image.open(stream, formats=_CODECS)
        check_picture_size(*header.size)
        # OpenCV 4 would make up the rest of a JPEG that has lost its end.
        is_complete = header.format != "JPEG" or _JPEG_END_MARKER in stream.read()
        pixels = cv2.imdecode(data, cv2.IMREAD_UNCHANGED) if is_complete else None
    except Image.DecompressionBombError as error:
        raise FewshotError("the compressed image has too many pixels") from error
    except (OSError, ValueError, cv2.error):
        pixels = None
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise FewshotError("the compressed image is truncated, or not JPEG, PNG, TIFF or WebP")
    return np.atleast_3d(pixels)
