import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fewshot_detection_ros.core.boxes import share_inside
from fewshot_detection_ros.perception.crops import GREY, SIDE, crop
from fewshot_detection_ros.perception.tiles import MAX_TILES_PER_SIDE, SMALL, tiles

quick = settings(derandomize=True, deadline=None, max_examples=100)
shares = st.floats(0, 1)


@quick
@given(width=st.integers(1200, 8000), aspect=st.floats(0.5, 1), x=shares, y=shares)
def test_a_small_object_lies_whole_in_some_tile(width, aspect, x, y):
    size = np.array([width, int(width * aspect)])
    side = SMALL * size.prod() ** 0.5 / 2
    corner = (size - side) * (x, y)
    tiles_xyxy = tiles((size[1], size[0], 3))
    assert len(tiles_xyxy) <= MAX_TILES_PER_SIDE**2
    assert (tiles_xyxy >= 0).all()
    assert (tiles_xyxy[:, 2:] <= size).all()
    assert share_inside(np.r_[corner, corner + side][None], tiles_xyxy).max() > 0.999


def test_an_ordinary_camera_s_picture_is_not_tiled():
    assert len(tiles((480, 640, 3))) == 0


@quick
@given(corners=st.lists(st.floats(-50, 150), min_size=4, max_size=4))
def test_any_box_gives_a_crop_that_is_grey_outside_it(corners):
    square, box_xyxy = crop(np.full((60, 90, 3), 255, np.uint8), np.array(corners))
    x1, y1, x2, y2 = box_xyxy.astype(int)
    assert max(x2 - x1, y2 - y1) == SIDE
    assert (square[y1:y2, x1:x2] == 255).all()
    square[y1:y2, x1:x2] = GREY
    assert (square == GREY).all()
