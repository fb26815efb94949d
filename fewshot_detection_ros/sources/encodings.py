"""Pictures and depth from `Image`, `CompressedImage` and `DisparityImage` messages."""

import io
import re
import struct
from typing import Any

import cv2
import numpy as np
from PIL import Image

from fewshot_detection_ros.boxes import Array
from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.limits import check_picture_size
from fewshot_detection_ros.sources.rvl import decode_rvl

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
_DEPTH_HEADER = struct.Struct("<iff")  # a format number, then A and B of depth = A / (value - B)


def image_rgb(message: Any) -> Array:
    """(height, width, 3) uint8 from an `Image` or `CompressedImage`, in memory of its own."""
    if hasattr(message, "format"):
        return _compressed_rgb(message)
    encoding = message.encoding.lower()
    if encoding in _PACKED_YUV:
        return _packed_yuv_rgb(_pixels(message, "u1", 2), encoding)
    if encoding in _PLANAR_YUV:
        return _planar_yuv_rgb(message, _PLANAR_YUV[encoding])
    if encoding == "nv24":
        return _nv24_rgb(message)
    if opencv_type := re.fullmatch(r"(8|16)uc([134])", encoding):
        encoding = _OPENCV_LAYOUTS[int(opencv_type[2])] + opencv_type[1]
    named = re.fullmatch(r"(\D+)(8|16)", encoding)
    if named is None or named[1] not in _LAYOUTS:
        raise FewshotError(f"the image encoding {message.encoding[:40]!r} is not one of a picture")
    channels = _LAYOUTS[named[1]][0]
    return _to_rgb(_pixels(message, "u1" if named[2] == "8" else "u2", channels), named[1])


def depth_m(message: Any) -> Array:
    """(height, width) float32 from an `Image` or `CompressedImage`; NaN where there is none."""
    if hasattr(message, "format"):
        values = _compressed_depth(message)
    elif sample_type := _DEPTH_TYPES.get(message.encoding.lower()):
        values = _pixels(message, sample_type, 1)[..., 0]
    else:
        raise FewshotError(
            f"depth must be 16UC1 in millimetres or 32FC1 in metres, not {message.encoding[:40]!r}"
        )
    return _valid_depth(values / np.float32(1000) if values.dtype == np.uint16 else values)


def disparity_depth_m(message: Any) -> Array:
    """As `depth_m`, from a `DisparityImage`: Z = f t / d.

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
        return _valid_depth(np.where(disparity < message.min_disparity, np.nan, depth))


def _valid_depth(depth: Array) -> Array:
    with np.errstate(all="ignore"):
        depth = depth.astype(np.float32)
        depth[~((depth > 0) & (depth < np.inf))] = np.nan
    return depth


def _bytes(message: Any) -> Array:
    return np.frombuffer(message.data, np.uint8)


def _rows(message: Any, count: int, row_bytes: int) -> Array:
    """(count, step) the bytes of an `Image`'s first rows, padding and all."""
    check_picture_size(message.width, message.height)
    data, step = _bytes(message), message.step
    size = f"the {message.width}x{message.height} {message.encoding} image"
    if step < row_bytes:
        raise FewshotError(f"{size} needs rows of {row_bytes} bytes, but its step is {step}")
    if len(data) < count * step:
        raise FewshotError(f"{size} is truncated: it has {len(data):,} of {count * step:,} bytes")
    if len(data) > count * step:
        raise FewshotError(f"{size} should have {count * step:,} bytes, but has {len(data):,}")
    return data.reshape(count, step)


def _pixels(message: Any, sample_type: str, channels: int) -> Array:
    """(height, width, channels) in this machine's byte order."""
    stored = np.dtype((">" if message.is_bigendian else "<") + sample_type)
    row_bytes = message.width * channels * stored.itemsize
    rows = np.ascontiguousarray(_rows(message, message.height, row_bytes)[:, :row_bytes])
    pixels = rows.view(stored).reshape(message.height, message.width, channels)
    return pixels.astype(sample_type, copy=False)


def _to_rgb(pixels: Array, layout: str) -> Array:
    conversion = _LAYOUTS[layout][1]
    if layout.startswith("bayer") and min(pixels.shape[:2]) < 3:
        raise FewshotError("a Bayer mosaic needs at least 3x3 pixels")
    rgb = pixels.copy() if conversion is None else cv2.cvtColor(pixels, conversion)
    if rgb.dtype == np.uint8:
        return rgb
    # Sensors of 10, 12 or 14 bits often fill only the low bits, and would come out black.
    brightest = int(rgb.max())
    white = next(2**bits - 1 for bits in (10, 12, 14, 16) if brightest < 2**bits)
    return cv2.convertScaleAbs(rgb, alpha=255 / white)


def _packed_yuv_rgb(pixels: Array, encoding: str) -> Array:
    if pixels.shape[1] % 2:
        raise FewshotError(f"a {encoding} image must have an even width, not {pixels.shape[1]}")
    return cv2.cvtColor(pixels, _PACKED_YUV[encoding])


def _planar_yuv_rgb(message: Any, conversion: int) -> Array:
    """A plane of brightness, then one of colour with half as many rows."""
    width, rows = message.width, message.height
    if len(message.data) != rows * message.step or rows % 3:  # else `height` counts both planes
        rows += rows // 2
    if width % 2 or rows % 3:
        raise FewshotError(f"an {message.encoding} image must have an even width and height")
    return cv2.cvtColor(_rows(message, rows, width)[:, :width], conversion)


def _nv24_rgb(message: Any) -> Array:
    """A plane of brightness, then one with U and V for every pixel, in rows twice as long."""
    width, height = message.width, message.height
    rows = _rows(message, 3 * height, width)
    brightness = rows[:height, :width]
    colour = rows[height:].reshape(height, -1)[:, : 2 * width].reshape(height, width, 2)
    # OpenCV reads video-range YUV only when subsampled, so each pixel is doubled to a YUYV pair.
    doubled = np.dstack([brightness, colour[..., 0], brightness, colour[..., 1]])
    return _packed_yuv_rgb(doubled.reshape(height, 2 * width, 2), "yuyv")[:, ::2].copy()


def _compressed_rgb(message: Any) -> Array:
    """`format` reads "rgb8; jpeg compressed bgr8": the camera's encoding, then the payload's."""
    original, _, transport = message.format.lower().partition(";")
    if "compresseddepth" in transport:
        raise FewshotError(f"the image is depth ({message.format[:40]!r}), not a picture")
    pixels = _decompress(_bytes(message))
    layout = _OPENCV_LAYOUTS[pixels.shape[2]]
    mosaic = original.strip().rstrip("168")
    if layout == "mono" and mosaic.startswith("bayer") and mosaic in _LAYOUTS:
        layout = mosaic
    elif layout != "mono" and "compressed rgb" in transport:
        layout = layout.replace("bgr", "rgb")
    return _to_rgb(pixels, layout)


def _compressed_depth(message: Any) -> Array:
    """(height, width) uint16 millimetres or float metres."""
    original, _, transport = message.format.lower().partition(";")
    data = _bytes(message)
    has_header = "compresseddepth" in transport or (original in _DEPTH_TYPES and not transport)
    payload = data[_DEPTH_HEADER.size :] if has_header else data
    values = decode_rvl(payload)[..., None] if "rvl" in transport else _decompress(payload)
    if values.shape[2] != 1 or values.dtype != np.uint16:
        raise FewshotError(f"the {message.format[:40]!r} image does not hold 16-bit depth")
    if not has_header or original.strip() != "32fc1":
        return values[..., 0]
    _, scale, offset = _DEPTH_HEADER.unpack_from(data.data)
    with np.errstate(all="ignore"):
        return np.where(values > 0, scale / (values.astype(np.float32) - offset), np.nan)[..., 0]


def _decompress(data: Array) -> Array:
    """(height, width, channels) as stored. The size is checked before any pixel is decoded."""
    try:
        check_picture_size(*Image.open(io.BytesIO(data.data), formats=_CODECS).size)
        pixels = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    except Image.DecompressionBombError as error:
        raise FewshotError("the compressed image has too many pixels") from error
    except (OSError, ValueError, cv2.error):
        pixels = None
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise FewshotError("the compressed image is truncated, or not JPEG, PNG, TIFF or WebP")
    return np.atleast_3d(pixels)
