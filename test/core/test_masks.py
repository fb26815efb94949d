import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.masks import Mask
from fewshot_detection_ros.perception.tracking import Tracker

seeded = settings(max_examples=100, deadline=None, derandomize=True)
PIXELS = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12))


@seeded
@given(PIXELS)
def test_it_goes_to_coco_and_back(pixels):
    encoded = Mask.of(pixels).as_coco(pixels.shape)
    assert np.array_equal(coco.decode(encoded), pixels)
    assert np.array_equal(Mask.from_coco(encoded, pixels.shape).whole(pixels.shape), pixels)


@seeded
@given(PIXELS, st.integers(-15, 15), st.integers(-15, 15))
def test_it_moves_with_its_box_and_may_leave_the_picture(pixels, right, down):
    box = np.array([0.0, 0, *pixels.shape[::-1]])
    moved = Mask.of(pixels).moved(box, box + np.tile([right, down], 2)).whole(pixels.shape)
    assert np.array_equal(moved, np.roll(np.pad(pixels, 15), (down, right), (0, 1))[15:-15, 15:-15])


@seeded
@given(st.text("0123456789:;<=>?@OPQo\0 é", max_size=12) | st.lists(st.integers(-3, 2**70)))
def test_any_counts_give_a_mask_or_a_reason(counts):
    try:
        mask = Mask.from_coco({"size": [3, 4], "counts": counts}, (3, 4))
    except FewshotError:
        return
    assert Mask.from_coco({"size": [3, 4], "counts": counts}, (3, 4)).area == mask.area <= 12


@pytest.mark.parametrize(
    "segmentation",
    [
        {"size": [2, 4], "counts": [1, 2, 5]},
        [[0, 0, 1, 0, 1, 2, 0, 2]],
        [[-9, -1e99, 1, -9, 1, 2, 0, 9]],
    ],
)
def test_coco_s_other_forms(segmentation):
    assert Mask.from_coco(segmentation, (2, 4)).area == 2


def test_one_polygon_holds_all_its_parts():
    pixels = np.zeros((40, 50), bool)
    pixels[3:20, 4:14] = pixels[25:40, 30:50] = True
    again = Mask.from_coco([Mask.of(pixels).polygon()], pixels.shape).whole(pixels.shape)
    assert np.array_equal(again, pixels)


def test_tracking_carries_a_mask():
    def picture(left):
        image_rgb = np.full((120, 160, 3), 100, np.uint8)
        image_rgb[40:80, left : left + 40] = texture
        return image_rgb

    texture = np.random.default_rng(0).integers(0, 256, (8, 8, 3)).repeat(5, 0).repeat(5, 1)
    tracker, triangle = Tracker(), np.tri(40, dtype=bool)
    found = Detections.of([20, 40, 60, 80], ["mug"]).with_masks(
        [Mask(triangle, 20, 40)], (120, 160)
    )
    tracker.update(tracker.advance(picture(20)), found)
    for left in range(23, 51, 3):
        tracker.advance(picture(left))
    (carried,), true = tracker.detections().masks, Mask(triangle, 50, 40).whole((120, 160))
    assert (carried & true).sum() / (carried | true).sum() > 0.85
