import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fewshot_detection_ros.perception.camera import Camera, measured

CAMERA = Camera(600.0, 500.0, 310.0, 250.0, 640, 480)


def test_a_pixel_and_a_depth_give_the_point_in_the_optical_frame():
    np.testing.assert_allclose(CAMERA.points_m(610, 150, np.asarray(2.0)), (1.0, -0.4, 2.0))


@settings(derandomize=True)
@given(st.integers(1, 4000), st.integers(1, 4000))
def test_a_resized_camera_has_the_same_corners(width, height):
    def corners(camera):
        columns, rows = np.array([(0, camera.width), (0, camera.height)]) - 0.5
        return camera.points_m(columns, rows, np.ones(2))

    np.testing.assert_allclose(corners(CAMERA.resized(width, height)), corners(CAMERA))


def test_only_distances_are_measured():
    depth_m = measured(np.array([0, -1, np.inf, -np.inf, np.nan, 3e38, 1.5]))
    np.testing.assert_array_equal(depth_m, [np.nan] * 6 + [1.5])
