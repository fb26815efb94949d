"""Each encoding is written here from its definition, without OpenCV's conversions."""

import contextlib
import struct
import zlib
from array import array
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from skimage.data import astronaut

from fewshot_detection_ros.core.boxes import Detections, iou
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.sources.encodings import depth_m, disparity_depth_m, image_rgb
from fewshot_detection_ros.sources.frames import Frame

quick = settings(derandomize=True, deadline=None, max_examples=100)

EXACT = [f"{order}{bits}" for order in ("rgb", "bgr", "rgba", "bgra") for bits in (8, 16)]
BAYER = [f"bayer_{cell}{bits}" for cell in ("rggb", "bggr", "gbrg", "grbg") for bits in (8, 16)]
YUV = ["yuv422", "uyvy", "yuv422_yuy2", "yuyv", "nv12", "nv21", "nv24"]
BT601 = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]])


def image(samples, encoding, padding=0, big_endian=False, size=None):
    stored = np.ascontiguousarray(samples, samples.dtype.newbyteorder(">" if big_endian else "<"))
    rows = stored.reshape(len(stored), -1).view(np.uint8)
    rows = np.pad(rows, [(0, 0), (0, padding)], constant_values=255)
    height, width = size or samples.shape[:2]
    return SimpleNamespace(
        height=height,
        width=width,
        step=rows.shape[1],
        encoding=encoding,
        is_bigendian=int(big_endian),
        data=array("B", rows.tobytes()),
    )


def camera(rgb, encoding, **layout):
    """The picture as a camera with that encoding sends it."""
    if encoding in YUV:
        return image(yuv_rows(rgb, encoding), encoding, size=rgb.shape[:2], **layout)
    name = encoding.rstrip("168").removeprefix("bayer_")
    planes = dict(zip("rgb", rgb.transpose(2, 0, 1), strict=True), a=np.full_like(rgb[..., 0], 77))
    if encoding in BAYER:
        samples = np.empty_like(rgb[..., 0])
        for (row, column), colour in zip(np.ndindex(2, 2), name, strict=True):
            samples[row::2, column::2] = planes[colour][row::2, column::2]
    else:
        samples = np.dstack([planes[colour] for colour in name.replace("mono", "g")])
    wide = encoding.endswith("16")
    return image(samples.astype(np.uint16) * 257 if wide else samples, encoding, **layout)


def yuv_rows(rgb, encoding):
    y, u, v = np.rint(rgb / 255 @ BT601.T + [16, 128, 128]).astype(np.uint8).transpose(2, 0, 1)
    if encoding.startswith("nv"):
        every = 1 if encoding == "nv24" else 2
        colour = np.dstack([v, u] if encoding == "nv21" else [u, v])[::every, ::every]
        return np.vstack([y, colour.reshape(-1, y.shape[1])])
    y0, y1, u, v = y[:, ::2], y[:, 1::2], u[:, ::2], v[:, ::2]
    return np.dstack([u, y0, v, y1] if encoding in ("yuv422", "uyvy") else [y0, u, y1, v])


def compressed(text, data):
    return SimpleNamespace(format=text, data=array("B", data))


def coded(extension, pixels):
    return cv2.imencode(extension, pixels)[1].tobytes()


def rvl(depth):
    values, numbers, previous = depth.ravel().tolist(), [], 0
    while values:
        zeros = next((n for n, value in enumerate(values) if value), len(values))
        run = [*values[zeros:], 0]
        run = run[: run.index(0)]
        numbers += [zeros, len(run)]
        for value in run:
            numbers.append(2 * abs(value - previous) - (value < previous))
            previous = value
        values = values[zeros + len(run) :]
    digits = ""
    for number in numbers:
        *low, high = map(int, reversed(f"{number:o}"))
        digits += "".join(f"{digit + 8:x}" for digit in low) + str(high)
    words = [int(digits[at : at + 8].ljust(8, "0"), 16) for at in range(0, len(digits), 8)]
    return struct.pack(f"<{len(words) + 2}I", *depth.shape[::-1], *words)


def error(decoded, expected):
    assert decoded.shape == expected.shape
    assert decoded.dtype == np.uint8
    return np.abs(decoded.astype(int) - expected)[1:-1, 1:-1].max()


ROWS, COLUMNS = np.mgrid[:48, :64]
GRADIENT = np.dstack([250 - COLUMNS, 90 + ROWS, 10 + (ROWS + COLUMNS) // 2]).astype(np.uint8)
GREY = GRADIENT[..., [1, 1, 1]]
BGR = GRADIENT[..., ::-1]


@quick
@given(
    rgb=arrays(np.uint8, st.tuples(st.integers(1, 9), st.integers(1, 9), st.just(3))),
    encoding=st.sampled_from(EXACT),
    padding=st.integers(0, 7),
    big_endian=st.booleans(),
)
def test_colour_comes_back_exactly(rgb, encoding, padding, big_endian):
    rgb[0, 0, 0] |= 64  # bright enough to show that all 16 bits are in use
    message = camera(rgb, encoding, padding=padding, big_endian=big_endian)
    decoded = image_rgb(message)
    assert np.array_equal(decoded, rgb)
    assert decoded.flags.c_contiguous
    assert not np.shares_memory(decoded, np.frombuffer(message.data, np.uint8))


@pytest.mark.parametrize("encoding", [*BAYER, *YUV, "mono8", "mono16"])
@pytest.mark.parametrize(
    "layout", [{}, {"padding": 3, "big_endian": True}], ids=["plain", "padded"]
)
def test_subsampled_colour_comes_back_closely(encoding, layout):
    if encoding == "nv24" and layout:
        layout = {"big_endian": True}  # its padded form has a test of its own
    decoded = image_rgb(camera(GRADIENT, encoding, **layout))
    assert error(decoded, GREY if "mono" in encoding else GRADIENT) <= 3


def test_nv24_pads_its_colour_rows_twice_as_much():
    brightness, colour = np.split(yuv_rows(GRADIENT, "nv24"), [48])
    padded = np.pad(colour.reshape(48, 128), [(0, 0), (0, 8)]).reshape(96, 68)
    rows = np.vstack([np.pad(brightness, [(0, 0), (0, 4)]), padded])
    assert error(image_rgb(image(rows, "nv24", size=(48, 64))), GRADIENT) <= 3


@pytest.mark.parametrize("encoding", ["nv12", "nv24"])
@pytest.mark.parametrize("enlarged", ["height", "step"])
def test_planes_counted_in_the_height_or_the_step(encoding, enlarged):
    rows = yuv_rows(GRADIENT, encoding)
    rows = rows.reshape(48, -1) if enlarged == "step" else rows
    message = image(rows, encoding.upper(), size=(len(rows), 64))
    assert error(image_rgb(message), GRADIENT) <= 3


@pytest.mark.parametrize(("encoding", "samples"), [("8UC3", BGR), ("8UC1", GREY[..., 0])])
def test_opencv_types_are_in_opencv_order(encoding, samples):
    assert error(image_rgb(image(samples, encoding)), GRADIENT if samples is BGR else GREY) == 0


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_sensor_that_fills_only_the_low_bits(bits):
    samples = GRADIENT.astype(np.uint16) << bits - 8
    assert error(image_rgb(image(samples, "rgb16")), GRADIENT) <= 1


@pytest.mark.parametrize("name", ["BGGR_08", "GBRG_08", "GRBG_08", "RGGB_08", "RGGB_12"])
def test_real_mosaics(data, name):
    def decoded(name):
        wide = name.endswith("12")
        file = data / "bayer" / f"Klimt_Bayer_560x558_{name}bits.raw"
        mosaic = np.fromfile(file, "<u2" if wide else "u1").reshape(558, 560).T  # stored by column
        return image_rgb(image(mosaic, f"bayer_{name[:4].lower()}{16 if wide else 8}"))

    assert decoded(name).mean(axis=(0, 1)) == pytest.approx([163, 111, 38], abs=1)  # gold
    blurred = [cv2.blur(decoded(each), (8, 8)).astype(int) for each in (name, "RGGB_08")]
    assert np.abs(blurred[0] - blurred[1]).mean() < 5


MOSAIC = np.frombuffer(camera(GRADIENT, "bayer_grbg8").data, np.uint8).reshape(48, 64)


@pytest.mark.parametrize(
    ("text", "payload", "expected"),
    [
        ("rgb8; jpeg compressed bgr8", coded(".jpg", BGR), GRADIENT),
        ("yuv422; jpeg compressed bgr8", coded(".jpg", BGR), GRADIENT),
        ("bgr8; jpeg compressed rgb8", coded(".jpg", GRADIENT), GRADIENT),
        ("jpg", coded(".jpg", BGR), GRADIENT),
        ("", coded(".png", cv2.cvtColor(BGR, cv2.COLOR_BGR2BGRA)), GRADIENT),
        ("rgb16; png compressed bgr16", coded(".png", BGR.astype(np.uint16) * 257), GRADIENT),
        ("bgr8; tiff compressed ", coded(".tiff", BGR), GRADIENT),
        ("mono8; jpeg compressed ", coded(".jpg", GREY[..., 0]), GREY),
        ("bayer_grbg8; png compressed ", coded(".png", MOSAIC), GRADIENT),
        ("bayer_grbg8; jpeg compressed mono8", coded(".jpg", GREY[..., 0]), GREY),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_compressed(text, payload, expected):
    assert error(image_rgb(compressed(text, payload)), expected) <= 5


MILLIMETRES = np.array([[0, 1, 500], [65535, 1234, 0]], np.uint16)
METRES = np.array([[np.nan, 0.001, 0.5], [65.535, 1.234, np.nan]], np.float32)
NO_HEADER = bytes(12)


@pytest.mark.parametrize(
    "message",
    [
        image(MILLIMETRES, "16UC1"),
        image(MILLIMETRES, "mono16", padding=1, big_endian=True),
        image(METRES, "32FC1", padding=2, big_endian=True),
        image(np.nan_to_num(METRES, nan=np.inf), "32FC1"),
        image(np.nan_to_num(METRES, nan=-np.inf), "32FC1"),
        image(np.nan_to_num(METRES, nan=0).astype(np.float64), "64FC1"),
        compressed("16UC1; png compressed ", coded(".png", MILLIMETRES)),
        compressed("16UC1; compressedDepth", NO_HEADER + coded(".png", MILLIMETRES)),
        compressed("16UC1; compressedDepth png", NO_HEADER + coded(".png", MILLIMETRES)),
        compressed("16UC1; compressedDepth rvl", NO_HEADER + rvl(MILLIMETRES)),
    ],
    ids=lambda message: getattr(message, "format", None) or message.encoding,
)
def test_depth(message):
    depth = depth_m(message)
    assert depth.dtype == np.float32
    np.testing.assert_allclose(depth, METRES, rtol=1e-6)


@pytest.mark.parametrize("codec", ["png", "rvl"])
def test_compressed_metres_are_inverse_depth(codec):
    metres, scale, offset = np.array([[0.5, 2.0, np.nan, 9.0]]), 10100.0, -1009.0
    values = np.nan_to_num(scale / metres + offset).astype(np.uint16)
    payload = rvl(values) if codec == "rvl" else coded(".png", values)
    header = struct.pack("<iff", 0, scale, offset)
    message = compressed(f"32FC1; compressedDepth {codec}", header + payload)
    np.testing.assert_allclose(depth_m(message), metres, rtol=1e-3)


@quick
@given(arrays(np.uint16, array_shapes(min_dims=2, max_dims=2, max_side=12), fill=st.just(0)))
def test_rvl_is_lossless(millimetres):
    depth = depth_m(compressed("16UC1; compressedDepth rvl", NO_HEADER + rvl(millimetres)))
    assert np.array_equal(np.rint(np.nan_to_num(depth) * 1000), millimetres)


def disparity(values, f=500.0):
    pixels = image(np.array([values], np.float32), "32FC1")
    return SimpleNamespace(image=pixels, f=f, t=0.1, min_disparity=4.0)


def test_disparity():
    depth = disparity_depth_m(disparity([50, 4, 3, 0, -1, np.nan, np.inf]))
    np.testing.assert_allclose(depth, [[1, 12.5, *[np.nan] * 5]])


def changed(message, **fields):
    return SimpleNamespace(**{**vars(message), **fields})


def png_claiming(width, height):
    data = coded(".png", GREY)
    chunk = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:]


RGB8 = camera(GRADIENT, "rgb8")
JPEG = coded(".jpg", np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
RVL = "16UC1; compressedDepth rvl"


@pytest.mark.parametrize(
    ("read", "message", "cause"),
    [
        (image_rgb, changed(RGB8, width=0), "empty"),
        (image_rgb, changed(RGB8, data=RGB8.data[:-1]), "truncated: it has 9,215 of 9,216"),
        (image_rgb, changed(RGB8, height=40), "should have 7,680 bytes"),
        (image_rgb, changed(RGB8, step=64), "rows of 192 bytes"),
        (image_rgb, changed(RGB8, width=10**5, height=10**5), "the limit"),
        (image_rgb, changed(RGB8, encoding="32FC1"), "'32FC1' is not one of a picture"),
        (image_rgb, changed(RGB8, encoding="yuyv", width=63), "even width"),
        (image_rgb, compressed("jpeg", b""), "truncated"),
        (image_rgb, compressed("jpeg", JPEG[: len(JPEG) // 2]), "truncated"),
        (image_rgb, compressed("png", coded(".png", BGR)[:-40]), "truncated"),
        (image_rgb, compressed("png", png_claiming(8000, 8000)), "the limit"),
        (image_rgb, compressed("png", png_claiming(30000, 30000)), "too many pixels"),
        (image_rgb, compressed("16UC1; compressedDepth", b""), "is depth"),
        (depth_m, RGB8, "not 'rgb8'"),
        (depth_m, compressed("16UC1; jpeg compressed mono8", JPEG), "16-bit depth"),
        (depth_m, compressed(RVL, NO_HEADER + rvl(MILLIMETRES)[:-4]), "RVL"),
        (depth_m, compressed(RVL, NO_HEADER + struct.pack("<3I", 2**31, 2**31, 0)), "the limit"),
        (disparity_depth_m, disparity([1], f=0.0), "uncalibrated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(read, message, cause):
    with pytest.raises(FewshotError, match=cause):
        read(message)


@settings(quick, max_examples=400)
@given(
    encoding=st.sampled_from([*EXACT, *BAYER, *YUV, "mono8", "16UC1", "32FC1", "8UC2", ""]),
    sizes=st.tuples(st.integers(0, 6), st.integers(0, 6), st.integers(0, 25)),
    planes=st.sampled_from([0.5, 1, 1.5, 3]),
)
def test_any_image_is_read_or_refused(encoding, sizes, planes):
    width, height, step = sizes
    data = bytes(int(height * step * planes))
    message = changed(RGB8, encoding=encoding, width=width, height=height, step=step, data=data)
    for read in (image_rgb, depth_m):
        with contextlib.suppress(FewshotError):
            assert read(message).shape[1] == width


@settings(quick, max_examples=300)
@given(
    message=st.sampled_from(
        [
            compressed("jpeg", coded(".jpg", BGR[:8, :8])),
            compressed("tiff", coded(".tiff", BGR[:4, :4])),
            compressed("32FC1; compressedDepth", NO_HEADER + coded(".png", MILLIMETRES)),
            compressed("32FC1; compressedDepth rvl", NO_HEADER + rvl(MILLIMETRES)),
        ]
    ),
    at=st.integers(0, 1000),
    junk=st.binary(max_size=4),
)
@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow's, about the damage
def test_any_damaged_payload_is_read_or_refused(message, at, junk):
    data, at = message.data.tobytes(), at % len(message.data)
    damaged = compressed(message.format, data[:at] + junk + data[at + 4 :])
    for read, dimensions in ((image_rgb, 3), (depth_m, 2)):
        with contextlib.suppress(FewshotError):
            assert read(damaged).ndim == dimensions


def test_each_kind_of_encoding_gives_the_clean_detections(networks, tmp_path):
    def detect(picture):
        found = detector.detect(picture)
        return found[np.unique(found.labels, return_index=True)[1]]  # each label's best box

    learner = Learner(Memory(tmp_path), networks)
    taught = Detections.of([[130, 347, 210, 428], [278, 342, 505, 512]], ["badge", "helmet"])
    learner.apply(Teach([Frame(astronaut(), taught)]))
    detector = Detector(networks, learner.model())
    picture = np.ascontiguousarray(astronaut()[60:, 20:])
    clean = detect(picture)
    assert list(clean.labels) == ["badge", "helmet"]
    # The other colour encodings give the clean picture's pixels, or lose what one of these loses.
    lossy = [camera(picture, name) for name in ("bayer_gbrg16", "yuyv", "nv21")]
    for message in [*lossy, compressed("jpeg", coded(".jpg", picture[..., ::-1]))]:
        found = detect(image_rgb(message))
        assert list(found.labels) == ["badge", "helmet"]
        assert iou(found.boxes_xyxy, clean.boxes_xyxy).diagonal().min() > 0.8
        assert found.scores == pytest.approx(clean.scores, abs=0.15)
