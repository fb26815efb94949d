"""The float product of two large matrices, on which training and the heads spend their time."""

import torch
from torch import Tensor
from torch.nn import functional

LARGE = 20_000_000  # multiplications; under it, oneDNN's set-up costs more than it saves

_ON_X86 = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()


def dots(first: Tensor, second: Tensor, bias: Tensor | None = None) -> Tensor:
    """first @ second.T + bias.

    torch gives a product to MKL, which leaves AMD's AVX-512 unused. It gives the same as a 1×1
    convolution to oneDNN, which is then twice as fast.
    """
    is_large = first.numel() * len(second) > LARGE
    if not (_ON_X86 and is_large and first.is_cpu and first.dtype == torch.float32):
        return functional.linear(first, second, bias)
    pixels = first.reshape(1, -1, 1, first.shape[-1]).contiguous().permute(0, 3, 1, 2)
    outputs = functional.conv2d(pixels, second[:, :, None, None], bias)
    return outputs.permute(0, 2, 3, 1).reshape(*first.shape[:-1], len(second))
