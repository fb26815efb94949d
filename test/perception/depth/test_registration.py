import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.perception.depth.maps import registered

SENSOR = Camera(110.0, 110.0, 105.5, 59.5, 212, 120)
COLOUR = Camera(460.0, 460.0, 325.0, 175.0, 640, 360)


def rays(camera):
    rows, columns = np.indices((camera.height, camera.width))
    return camera.points_m(columns, rows, np.ones(rows.shape))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.tuples(*[st.floats(-0.05, 0.05)] * 3),
    st.tuples(*[st.floats(-0.03, 0.03)] * 3),
    st.floats(-0.3, 0.3),
)
def test_a_slanted_wall_lies_where_the_other_camera_would_measure_it(move, turn, slant):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(turn).as_matrix(), move
    normal = np.array([slant, 0, 1])  # the wall is normal·p = 1 in the colour camera's frame
    measured_m = (1 - normal @ move) / (rays(SENSOR) @ matrix[:3, :3].T @ normal)
    depth_m = registered(measured_m, SENSOR, COLOUR, matrix)
    expected_m = 1 / (rays(COLOUR.resized(*depth_m.shape[::-1])) @ normal)
    assert np.isfinite(depth_m).mean() > 0.97
    assert np.nanmax(np.abs(depth_m - expected_m)) < 0.005


def test_a_near_thing_shifts_further_and_hides_the_wall():
    depth_m, matrix = np.full((120, 212), 3.0), np.eye(4)
    depth_m[50:70, 96:116], matrix[0, 3] = 0.5, 0.05
    result_m = registered(depth_m, SENSOR, COLOUR, matrix)
    row = result_m[len(result_m) // 2]
    columns = np.flatnonzero(row < 1)
    centre_px = (columns.mean() + 0.5) * COLOUR.width / len(row)
    assert centre_px == pytest.approx(COLOUR.cx + COLOUR.fx * 0.05 / 0.5, abs=4)
    assert (row[columns[0] : columns[-1]] == 0.5).all()
