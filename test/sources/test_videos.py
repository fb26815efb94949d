from contextlib import closing
from operator import length_hint

import numpy as np
import pytest

from fewshot_detection_ros.errors import FewshotError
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


@pytest.mark.parametrize("name", ["cut.mp4", "cut.avi", "cut.mkv"])
def test_a_truncated_video_is_named(tmp_path, name):
    path = write(tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(FewshotError, match=rf"{name}.*cut short"):
        list(Video(path))


def test_frames_of_another_size_are_fitted_not_dropped(tmp_path):
    with closing(VideoWriter(tmp_path / "a.mp4")) as writer:
        writer.write(np.zeros((48, 64, 3), np.uint8))
        writer.write(np.zeros((100, 30, 3), np.uint8))
    assert [frame.image_rgb.shape for frame in Video(tmp_path / "a.mp4")] == [(48, 64, 3)] * 2
