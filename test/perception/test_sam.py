"""The real network, on discs whose boxes would score 0.79 as masks."""

import cv2
import numpy as np
import pytest
import skimage.data

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import MaskSettings, NetworkSettings
from fewshot_detection_ros.perception.shared import shared_segmenter


@pytest.mark.parametrize(
    ("size", "discs"),
    [
        ((640, 480), [(300, 200, 90)]),
        ((640, 480), [(90, 200, 50), (175, 260, 50), (560, 90, 40)]),
        ((1920, 1080), [(40, 50, 18), (1850, 1000, 18)]),
    ],
    ids=["one", "side by side", "small and far apart"],
)
def test_each_box_gets_its_own_object(segmenter, size, discs):
    image_rgb, truths = np.dstack([cv2.resize(skimage.data.brick(), size)] * 3), []
    for number, (x, y, radius) in enumerate(discs):
        truths.append(cv2.circle(np.zeros(size[::-1], np.uint8), (x, y), radius, 1, -1) > 0)
        image_rgb[truths[-1]] = np.roll((220, 40, 40), number)
    found = Detections.of(
        [[x - r, y - r, x + r, y + r] for x, y, r in discs], ["disc"] * len(discs)
    )
    masks = segmenter.masked(image_rgb, found).masks
    assert ((masks & truths).sum(axis=(1, 2)) / (masks | truths).sum(axis=(1, 2)) > 0.88).all()


@pytest.mark.parametrize("boxes", [[], [[0, 0, 1, 1]], [[700, 5, 800, 9], [0, 1, 300, 1]]], ids=str)
def test_odd_boxes_give_masks_of_the_picture_s_shape(segmenter, boxes):
    found = Detections.of(boxes, ["x"] * len(boxes))
    assert segmenter.masked(np.zeros((2, 300, 3), np.uint8), found).masks.shape == (
        len(boxes),
        2,
        300,
    )


def test_another_kind_of_network_is_refused(tiny_settings):
    with pytest.raises(FewshotError, match="sam2 family"):
        shared_segmenter(MaskSettings(tiny_settings.detail_network), NetworkSettings())
