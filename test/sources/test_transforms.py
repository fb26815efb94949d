import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.transforms import Transforms

TransformStamped = pytest.importorskip("geometry_msgs.msg").TransformStamped
TFMessage = pytest.importorskip("tf2_msgs.msg").TFMessage

SECOND = 1_000_000_000


def link(parent, child, move=(0, 0, 0), turn=(0, 0, 0), at=0):
    made = TransformStamped(child_frame_id=child)
    made.header.frame_id, made.header.stamp.sec = parent, at
    t, q = made.transform.translation, made.transform.rotation
    t.x, t.y, t.z = map(float, move)
    q.x, q.y, q.z, q.w = map(float, Rotation.from_rotvec(turn).as_quat())
    return TFMessage(transforms=[made])


def matrix(move, turn):
    made = np.eye(4)
    made[:3, :3], made[:3, 3] = Rotation.from_rotvec(turn).as_matrix(), move
    return made


vectors = st.tuples(*[st.floats(-3, 3)] * 3)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.tuples(*[st.tuples(vectors, vectors)] * 3))
def test_a_path_goes_up_one_branch_and_down_another(poses):
    head, camera, hand = poses
    tree = Transforms()
    tree.add(link("base", "head", *head), static=True)
    tree.add(link("/head", "camera", *camera), static=True)
    tree.add(link("base", "hand", *hand), static=True)
    expected = np.linalg.inv(matrix(*hand)) @ matrix(*head) @ matrix(*camera)
    np.testing.assert_allclose(tree.lookup("hand", "camera", 5 * SECOND), expected, atol=1e-9)


@pytest.fixture
def moving():
    tree = Transforms()
    for step in range(3):
        tree.add(link("map", "camera", (4 * step, 0, 0), (0, 0, step), at=10 + step))
    return tree


@pytest.mark.parametrize(
    ("at", "step"), [(10.25, 0.25), (11, 1), (11.5, 1.5), (12.05, 2), (9.95, 0), (0, 2)]
)
def test_a_moving_link_is_interpolated(moving, at, step):
    found = moving.lookup("map", "camera", round(at * SECOND))
    np.testing.assert_allclose(found, matrix((4 * step, 0, 0), (0, 0, step)), atol=1e-9)


def test_a_stale_or_missing_link_is_refused(moving):
    with pytest.raises(FewshotError, match="at the image's time"):
        moving.lookup("map", "camera", 13 * SECOND)
    moving.add(link("camera", "map"))  # a loop
    with pytest.raises(FewshotError, match="does not connect"):
        moving.lookup("odom", "camera", 11 * SECOND)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.permutations(range(8)), st.floats(0, 7))
def test_the_order_in_which_samples_come_plays_no_part(order, at):
    tree = Transforms()
    for step in order:
        tree.add(link("map", "camera", (step**2, 0, 0), at=100 + step))
    found = tree.lookup("map", "camera", round((100 + at) * SECOND))
    assert found[0, 3] == pytest.approx(np.interp(at, range(8), np.arange(8) ** 2), abs=1e-6)


def test_a_sample_from_before_the_history_is_ignored_unless_time_has_jumped_back(moving):
    moving.add(link("map", "camera", (7, 0, 0), at=1))
    assert moving.lookup("map", "camera", 11 * SECOND)[0, 3] == 4
    for _ in range(2):
        moving.add(link("map", "camera", (7, 0, 0), at=1))
    assert moving.lookup("map", "camera", SECOND)[0, 3] == 7


def test_a_frame_has_the_parent_that_it_had_at_the_time(moving):
    moving.add(link("map", "hand", (50, 0, 0)), static=True)
    moving.add(link("hand", "camera", (1, 0, 0), at=13))
    assert [moving.lookup("map", "camera", at * SECOND)[0, 3] for at in (11, 13)] == [4, 51]


def test_the_latest_means_the_latest_that_all_links_have_reached(moving):
    moving.add(link("camera", "lens", at=11))
    assert moving.lookup("map", "lens", 0)[0, 3] == 4


def test_an_invalid_transform_spoils_nothing(moving):
    with pytest.raises(FewshotError, match="not valid"):
        moving.add(link("map", "camera", (np.nan, 0, 0), at=13))
    assert moving.lookup("map", "camera", 0)[0, 3] == 8
