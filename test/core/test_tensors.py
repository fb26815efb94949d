from unittest import mock

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fewshot_detection_ros.core import tensors

sides = st.integers(1, 40)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(sides, sides, sides, st.booleans())
def test_a_product_by_convolution_is_the_product(rows, columns, channels, transposed):
    chance = torch.Generator().manual_seed(rows)
    first = torch.randn(2, channels, rows, generator=chance).mT
    second = torch.randn(channels, columns, generator=chance).T
    first, second = (each if transposed else each.contiguous() for each in (first, second))
    with mock.patch.object(tensors, "MIN_ONEDNN_MULTIPLICATIONS", 0):
        ours = tensors.dots(first, second, second[:, 0])
    torch.testing.assert_close(ours, first @ second.T + second[:, 0], atol=1e-4, rtol=0)
