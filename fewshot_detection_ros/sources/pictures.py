"""Reads picture files as a viewer shows them: upright, 8-bit RGB."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import MAX_PIXELS, check_picture_size
from fewshot_detection_ros.sources.files import about, files_in

SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"),
    *(".heic", ".heif", ".avif"),
)
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "AVIF", "HEIF")
_EXIF_ORIENTATION_TAG = 0x0112
_JPEG_END_MARKER = b"\xff\xd9"

register_heif_opener()


def read_picture(path: str | Path) -> Array:
    """Reads a picture as (height, width, 3) uint8 RGB. Transparent pixels become white."""
    with _opened(path) as stored:
        picture: Image.Image = ImageOps.exif_transpose(stored)
        if picture.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        if picture.mode in ("RGBA", "LA", "PA") or "transparency" in picture.info:
            white = Image.new("RGBA", picture.size, "white")
            picture = Image.alpha_composite(white, picture.convert("RGBA"))
        return np.array(picture.convert("RGB"))


def plain_jpeg(path: Path) -> bytes:
    """Returns the file's bytes if it is a JPEG with no location, camera, comment or thumbnail."""
    with _opened(path) as stored:
        segments = getattr(stored, "applist", None)
        if segments is None or any(name != "APP0" or len(data) > 14 for name, data in segments):
            return b""
        data = path.read_bytes()
    return data if data.find(_JPEG_END_MARKER) == len(data) - 2 else b""


def picture_shape(path: str | Path) -> tuple[int, int, int]:
    """Returns the upright width and height, and the EXIF orientation."""
    with _opened(path) as stored:
        orientation = stored.getexif().get(_EXIF_ORIENTATION_TAG, 1)
        width, height = (stored if orientation == 1 else ImageOps.exif_transpose(stored)).size
        return width, height, orientation


def write_picture(path: Path, image_rgb: Array) -> None:
    with about(path):
        Image.fromarray(image_rgb).save(path, quality=92)


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def pictures_in(folder: Path) -> list[Path]:
    """Lists every picture in the folder or below it, in natural order."""
    return files_in(folder, SUFFIXES)


@contextmanager
def _opened(path: str | Path) -> Iterator[Image.Image]:
    with about(path):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # we have a limit
                picture = Image.open(path, formats=_FORMATS)
            with picture:
                check_picture_size(*picture.size)
                yield picture
        except UnidentifiedImageError:
            raise FewshotError(f"not a picture in a known format ({', '.join(_FORMATS)})") from None
        except Image.DecompressionBombError:
            raise FewshotError(f"the picture is past the limit of {MAX_PIXELS:,} pixels") from None
        except (EOFError, RuntimeError, SyntaxError, ValueError) as error:  # by its decoder
            raise FewshotError(f"the picture is damaged: {error}") from None
