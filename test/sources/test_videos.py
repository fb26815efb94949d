import resource
from contextlib import closing
from fractions import Fraction
from operator import length_hint

import av
import numpy as np
import pytest

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.videos import Video, VideoWriter


def write(path, count=30):
    noise = np.random.default_rng(0).integers(0, 20, (count, 48, 64, 3), np.uint8)
    with closing(VideoWriter(path, rate_hz=10)) as writer:
        for index in range(count):
            writer.write(noise[index] + np.uint8([200, 5 * index, 0]))
    return path


@pytest.mark.parametrize("name", ["a.mp4", "CLIP.MOV", "茶碗 12:30 %d.avi", "a.mkv"])
def test_frames_come_back_in_order_with_their_colours_and_times(tmp_path, name):
    video = Video(write(tmp_path / name))
    frames = list(video)
    assert length_hint(video) == len(frames) == 30
    assert [frame.stamp_ns for frame in frames] == [n * 100_000_000 for n in range(30)]
    assert frames[20].name == f"{tmp_path / name}#20"
    assert frames[20].image_rgb.mean(axis=(0, 1)) == pytest.approx([210, 110, 10], abs=6)


def film(path, times_s, sound_s=0, rotation=0, options=None):
    """H.264 with a key frame every two seconds. Frames before time 0 are hidden, as by trimming."""
    noise = np.random.default_rng(0).integers(0, 256, (len(times_s), 48, 64, 3), np.uint8)
    with av.open(str(path), "w", options=options or {}) as container:
        video = container.add_stream("libx264", 10, {"g": "20", "sc_threshold": "0"})
        video.codec_context.width, video.codec_context.height = 64, 48
        if rotation:
            video.set_display_rotation(rotation)
        audio = sound_s and container.add_stream("aac", 8000, layout="mono")
        for picture, time_s in zip(noise, times_s, strict=True):
            picture[:24, :32] = 255
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts, frame.time_base = round(10 * time_s), Fraction(1, 10)
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if audio:
            silence = np.zeros((1, 8000 * sound_s), np.float32)
            sound = av.AudioFrame.from_ndarray(silence, format="fltp", layout="mono")
            sound.sample_rate, sound.pts = 8000, 0
            container.mux([*audio.encode(sound), *audio.encode()])
    return path


STEADY = np.arange(60) / 10


@pytest.mark.parametrize("kept", [0.5, 0.91, 0.96])
@pytest.mark.parametrize("name", ["cut.mp4", "cut.avi", "cut.mkv"])
def test_a_truncated_video_is_refused_before_its_first_frame(tmp_path, name, kept):
    path = film(tmp_path / name, STEADY, options={"movflags": "faststart"})
    assert length_hint(Video(path)) == 60
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(FewshotError, match=rf"{name}.*cut short"):
        Video(path)


@pytest.mark.parametrize(
    ("name", "times_s", "sound_s", "shown"),
    [
        ("trimmed.mp4", STEADY - 1.5, 0, 45),
        ("more sound.mp4", STEADY, 12, 60),
        ("more sound.mkv", STEADY, 12, 60),
        ("variable rate.mkv", [0, 0.1, 0.2, 3, 3.1, 9], 0, 6),
        ("variable rate.mp4", [0, 0.1, 0.2, 3, 3.1, 9], 0, 6),
    ],
)
def test_a_whole_video_is_not_called_damaged(tmp_path, name, times_s, sound_s, shown):
    video = Video(film(tmp_path / name, times_s, sound_s))
    assert length_hint(video) == len(list(video)) == shown


def test_a_video_trimmed_by_ffmpeg(data):
    assert len(list(Video(data / "reports/trimmed-video/trimmed.mp4"))) == 60


@pytest.mark.skipif(
    not hasattr(av.VideoStream, "set_display_rotation"), reason="this PyAV cannot write one"
)
def test_a_phone_held_upright(tmp_path):
    first, *_ = Video(film(tmp_path / "a.mp4", STEADY[:3], rotation=-90))
    assert first.image_rgb.shape == (64, 48, 3)
    assert first.image_rgb[2:30, 26:46].mean() > 240  # the stored top left is the top right


def test_a_tag_need_not_be_utf_8(tmp_path):
    write(path := tmp_path / "a.avi")
    frames, data = len(list(Video(path))), path.read_bytes()
    assert b"Lavf" in data
    path.write_bytes(data.replace(b"Lavf", "Café".encode("latin-1")))
    assert len(list(Video(path))) == frames


def test_a_playlist_is_not_followed(tmp_path):
    write(tmp_path / "other.avi")
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.avi\n")
    with pytest.raises(FewshotError, match="not a video"):
        Video(tmp_path / "a.mp4")


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.mkv"])
@pytest.mark.parametrize("share", [0.1, 0.99])
def test_a_full_disk_is_an_error(tmp_path, name, share):
    room = int(share * write(tmp_path / name).stat().st_size)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(FewshotError, match="cannot write the video"):
            write(tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_frames_of_another_size_are_fitted_not_dropped(tmp_path):
    with closing(VideoWriter(tmp_path / "a.mp4")) as writer:
        writer.write(np.zeros((48, 64, 3), np.uint8))
        writer.write(np.zeros((100, 30, 3), np.uint8))
    assert [frame.image_rgb.shape for frame in Video(tmp_path / "a.mp4")] == [(48, 64, 3)] * 2
