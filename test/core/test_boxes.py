import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision.ops import batched_nms, box_iou

from fewshot_detection_ros.core import tensors
from fewshot_detection_ros.core.boxes import Detections, iou, share_inside

box = st.tuples(*[st.integers(0, 50)] * 2, *[st.integers(1, 50)] * 2)
boxes = st.lists(box.map(lambda b: [b[0], b[1], b[0] + b[2], b[1] + b[3]]), max_size=5).map(
    lambda rows: np.array(rows, np.float32).reshape(-1, 4)
)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(boxes, boxes)
def test_overlaps(first, second):
    expected = box_iou(torch.tensor(first), torch.tensor(second)).numpy()
    np.testing.assert_allclose(iou(first, second), expected, atol=1e-6)
    assert (share_inside(first, second) >= expected - 1e-6).all()
    assert (share_inside(first, first).diagonal() == 1).all()


def test_detections_stay_parallel():
    assert len(Detections.empty()) == 0
    found = Detections.of([[0, 0, 1, 1], [2, 2, 3, 3]], ["a", "b"], [0.2, 0.9])
    assert list(found[found.scores > 0.5].labels) == ["b"]
    with pytest.raises(ValueError, match="2 labels"):
        Detections.of([[0, 0, 1, 1]], ["a", "b"])


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(0, 10**6), st.integers(0, 300), st.floats(0.2, 0.8))
def test_suppression_in_fixed_rounds_is_the_greedy_one(seed, count, most_iou):
    chance = torch.Generator().manual_seed(seed)
    corners, sides = 100 * torch.rand(2, count, 2, generator=chance)
    boxes_xyxy, scores = (
        torch.cat([corners, corners + sides], 1),
        torch.rand(count, generator=chance),
    )
    classes = torch.randint(2, (count,), generator=chance)
    ours = tensors.nms(boxes_xyxy, scores, most_iou, classes)
    assert ours.tolist() == batched_nms(boxes_xyxy, scores, classes, most_iou).tolist()
