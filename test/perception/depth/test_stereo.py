import cv2
import numpy as np
import pytest

from benchmarks.depth import stereo_scenes
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.perception.depth.maps import stereo_depth_m

CAMERA = Camera(500.0, 500.0, 319.5, 239.5, 640, 480)
TEXTURE = cv2.resize(np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8), (640, 480))


@pytest.mark.parametrize(("disparity", "offset_px"), [(50, 0), (200, 0), (20, 30), (-10, 60)])
def test_a_shifted_picture_is_a_wall(disparity, offset_px):
    right = np.roll(TEXTURE, -disparity, axis=1)
    depth_m = stereo_depth_m(TEXTURE, right, CAMERA, 0.1, offset_px)
    assert depth_m.shape == (480, 640)
    in_both = depth_m[:, max(disparity, 0) + 10 : -20]
    assert np.isclose(in_both, 50 / (disparity + offset_px), rtol=0.02).mean() > 0.98


def test_the_pictures_may_be_smaller_than_the_calibration():
    depth_m = stereo_depth_m(TEXTURE, np.roll(TEXTURE, -50, axis=1), CAMERA.resized(1280, 960), 0.1)
    assert np.nanmedian(depth_m) == pytest.approx(1.0, rel=0.01)


@pytest.mark.parametrize("shape", [(480, 640), (1, 1), (2, 900), (900, 2)])
def test_a_blank_pair_has_no_depth(shape):
    blank = np.full((*shape, 3), 90, np.uint8)
    assert np.isnan(stereo_depth_m(blank, blank, CAMERA, 0.1)).all()


@pytest.mark.parametrize(
    ("right", "baseline_m", "offset_px", "cause"),
    [
        (TEXTURE[:100], 0.1, 0, "640x480 pixels and the right 640x100"),
        (TEXTURE, 0.0, 0, "baseline"),
        (TEXTURE, np.nan, 0, "baseline"),
        (TEXTURE, 0.1, 1e9, "principal points"),
    ],
)
def test_a_bad_rig_is_refused(right, baseline_m, offset_px, cause):
    with pytest.raises(FewshotError, match=cause):
        stereo_depth_m(TEXTURE, right, CAMERA, baseline_m, offset_px)


def test_real_pairs_agree_with_their_true_depth(data):
    for _, pair_and_rig, true_m in stereo_scenes(data):
        errors = np.abs(stereo_depth_m(*pair_and_rig) / true_m - 1)
        assert np.nanmedian(errors) < 0.01
        assert (errors < 0.05).mean() > 0.5
