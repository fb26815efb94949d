import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.pictures import picture_shape, pictures_in, read_picture

RGB = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
GREY = RGB[..., 0]
OPAQUE = np.full_like(GREY, 255)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        pytest.param(RGB[..., ::-1], RGB, id="colour"),
        pytest.param(GREY, np.dstack([GREY] * 3), id="grey"),
        pytest.param(np.dstack([RGB[..., ::-1], OPAQUE]), RGB, id="alpha"),
        pytest.param(np.dstack([RGB, 0 * OPAQUE]), np.full_like(RGB, 255), id="transparent"),
        pytest.param(RGB[..., ::-1].astype(np.uint16) * 257, RGB, id="16-bit colour"),
        pytest.param(GREY.astype(np.uint16) * 257, np.dstack([GREY] * 3), id="16-bit grey"),
    ],
)
def test_every_kind_of_png_gives_the_clean_picture(tmp_path, stored, expected):
    path = tmp_path / "茶碗.PNG"
    path.write_bytes(cv2.imencode(".png", stored)[1].tobytes())
    np.testing.assert_array_equal(read_picture(path), expected, strict=True)


def test_a_palette_is_looked_up(tmp_path):
    palette_rgb = RGB.reshape(-1, 3)[:256]
    indexed = Image.fromarray(GREY.copy())
    indexed.putpalette(palette_rgb.tobytes())
    indexed.save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_picture(tmp_path / "a.png"), palette_rgb[GREY])


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize(("orientation", "quarter_turns"), [(1, 0), (3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_undone(tmp_path, suffix, orientation, quarter_turns):
    upright = np.zeros((32, 48, 3), np.uint8)
    upright[:16, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = tmp_path / f"a{suffix}"
    Image.fromarray(np.rot90(upright, quarter_turns)).save(path, exif=exif)
    np.testing.assert_array_equal(read_picture(path) > 127, upright > 127)
    assert picture_shape(path)[:2] == (48, 32)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_truncated_picture_is_named(tmp_path, suffix):
    path = tmp_path / f"cut{suffix}"
    path.write_bytes(cv2.imencode(suffix, RGB)[1].tobytes()[:1200])
    with pytest.raises(FewshotError, match=rf"cut\{suffix}.*truncated"):
        read_picture(path)


@pytest.mark.parametrize("side", [8_000, 10_000, 100_000])
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    png = bytearray(cv2.imencode(".png", RGB)[1].tobytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    with pytest.raises(FewshotError, match="limit"):
        read_picture(tmp_path / "a.png")


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.sampled_from([".jpg", ".png", ".bmp", ".webp"]), st.integers(0, 700), st.binary(max_size=4)
)
def test_damage_gives_a_picture_or_a_message(tmp_path_factory, suffix, place, damage):
    path = tmp_path_factory.getbasetemp() / "damaged"
    clean = cv2.imencode(suffix, RGB)[1].tobytes()
    path.write_bytes(clean[:place] + damage + clean[place + 2 :])
    try:
        outcome = read_picture(path).shape[2] == 3
    except FewshotError as error:
        outcome = str(error).startswith(str(path))
    assert outcome


def test_a_folder_is_listed_in_counting_order_without_stray_files(tmp_path):
    wanted = ["frame9.JPG", "frame10.jpeg", "more/a.Png"]
    for name in [*wanted, ".DS_Store", "._frame9.JPG", "Thumbs.db", "__MACOSX/b.jpg"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "more" / "loop").symlink_to(tmp_path)
    assert pictures_in(tmp_path) == [tmp_path / name for name in wanted]


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "a.avif"])
def test_a_phone_s_photograph_is_turned_once(tmp_path, name):
    stored, exif = np.zeros((64, 96, 3), np.uint8), Image.Exif()
    stored[:32, :48], exif[0x0112] = 255, 6
    Image.fromarray(stored).save(tmp_path / name, exif=exif.tobytes())
    assert pictures_in(tmp_path) == [tmp_path / name]
    assert picture_shape(tmp_path / name)[:2] == (64, 96)
    np.testing.assert_array_equal(read_picture(tmp_path / name) > 127, np.rot90(stored, -1) > 127)
