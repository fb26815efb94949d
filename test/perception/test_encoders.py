"""Every runtime's encoder against torch's in float32, on random weights."""

import platform
from dataclasses import replace
from importlib.util import find_spec

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fewshot_detection_ros.core.settings import NetworkSettings
from fewshot_detection_ros.perception.networks import onnx_encoder
from fewshot_detection_ros.perception.networks.cuda_graph import (
    MOST_SHAPES,
    WARMUP_CALLS,
    CudaGraph,
)
from fewshot_detection_ros.perception.networks.encoder import Architecture, Block, TorchEncoder
from fewshot_detection_ros.perception.networks.hardware import x86_flags
from fewshot_detection_ros.perception.networks.runtime import Runtime
from fewshot_detection_ros.perception.networks.x86 import X86Encoder, weights
from fewshot_detection_ros.perception.networks.x86.library import BUILDS, libraries

CPU = torch.device("cpu")
WIDTH, HIDDEN = 256, 384
quick = settings(max_examples=20, deadline=None, derandomize=True)


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module", params=BUILDS)
def library(request):
    if request.param not in libraries():
        pytest.skip(f"this processor or this install lacks the {request.param} kernels")
    return libraries()[request.param]


def noise(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def random_block(seed):
    def layer(index, outputs, inputs):
        return noise(seed + index, outputs, inputs) / inputs**0.5, 0.3 * noise(seed, outputs)

    return Block(
        norm1=(1 + 0.3 * noise(seed + 1, WIDTH), 0.3 * noise(seed + 2, WIDTH)),
        qkv=layer(3, 3 * WIDTH, WIDTH),
        out=layer(4, WIDTH, WIDTH),
        norm2=(1 + 0.3 * noise(seed + 5, WIDTH), 0.3 * noise(seed + 6, WIDTH)),
        up=layer(7, HIDDEN, WIDTH),
        down=layer(8, WIDTH, HIDDEN),
    )


def architecture(name="random", blocks=None, quick_gelu=False):
    blocks = blocks or [random_block(0), random_block(10)]
    return Architecture(name, WIDTH, HIDDEN, WIDTH // 64, 1e-5, quick_gelu, lambda: blocks)


def worst_error(encoder, network, x):
    """Of any token, as a share of what the blocks add to it."""
    exact = TorchEncoder(network, CPU, torch.float32)(x)
    return ((encoder(x) - exact).norm(dim=2) / (exact - x).norm(dim=2)).max()


@quick
@given(st.integers(0, 999), st.integers(1, 2), st.integers(1, 130), st.booleans())
@example(seed=0, batch=1, tokens=577, quick_gelu=True)
def test_the_kernels_agree_with_float32(library, seed, batch, tokens, quick_gelu):
    network, x = architecture(quick_gelu=quick_gelu), noise(seed, batch, tokens, WIDTH)
    assert worst_error(X86Encoder(network, library), network, x) < 0.06


@pytest.mark.parametrize("scale", [0, 1e-12, 1e6])
def test_the_kernels_take_tokens_of_any_size_with_a_channel_that_stands_out(library, scale):
    network, x = architecture(), scale * noise(0, 1, 20, WIDTH)
    x[..., 7] *= 30
    assert worst_error(X86Encoder(network, library), network, x) < 0.1


@pytest.mark.parametrize("sign", [1, -1])
def test_sums_hold_when_every_input_agrees_with_its_weight(library, sign):
    """That is the largest sum that inputs and weights of given lengths can make."""
    pattern = noise(0, WIDTH).sign()
    plain = torch.ones(WIDTH), torch.zeros(WIDTH)
    block = replace(
        random_block(0),
        out=(torch.zeros(WIDTH, WIDTH), torch.zeros(WIDTH)),
        norm2=plain,
        up=(pattern.expand(HIDDEN, -1) / WIDTH, torch.full((HIDDEN,), 2.0)),
        down=(torch.ones(WIDTH, HIDDEN) / HIDDEN, torch.zeros(WIDTH)),
    )
    network = architecture("aligned", [block])
    assert worst_error(X86Encoder(network, library), network, sign * pattern[None, None]) < 0.02


@quick
@given(st.integers(0, 999), st.floats(0, 4))
def test_no_weights_can_overflow_a_sum(seed, tails):
    weight = noise(seed, 16, 256).sign() * noise(seed + 1, 16, 256).abs() ** tails
    integers = weights.quantised((weight, torch.zeros(16))).weights.float()
    lengths = integers.reshape(2, 32, 16, 2, 2).norm(dim=(1, 4))
    assert lengths.max() * (weights.NORM + 4) < 2**15
    assert 2 * 255 * integers.abs().max() < 2**15


def test_the_number_of_threads_changes_nothing(library, monkeypatch):
    encoder, x = X86Encoder(architecture(), library), noise(0, 1, 100, WIDTH)
    usual = encoder(x)
    for count in (1, 3, 32):
        monkeypatch.setattr(torch, "get_num_threads", lambda count=count: count)
        assert torch.equal(encoder(x), usual)


@pytest.mark.parametrize("bits", sorted({7, onnx_encoder.weight_bits()}))
def test_onnx_runtime_agrees_with_float32(monkeypatch, bits):
    monkeypatch.setattr(onnx_encoder, "weight_bits", lambda: bits)
    encoder = Runtime(CPU, "int8").encoder(architecture())
    assert isinstance(encoder, onnx_encoder.OnnxEncoder)
    assert worst_error(encoder, architecture(), noise(0, 2, 50, WIDTH)) < 0.06


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not find_spec("rclpy"), reason="only CMake builds the kernels"
)
@pytest.mark.skipif("avx2" not in x86_flags(), reason="no AVX2")
def test_an_install_has_the_kernels_and_uses_them_where_they_fit():
    runtime = Runtime.choose(NetworkSettings(device="cpu"))
    assert isinstance(runtime.encoder(architecture()), X86Encoder)
    narrow_heads = replace(architecture("narrow"), heads=8)
    assert isinstance(runtime.encoder(narrow_heads), onnx_encoder.OnnxEncoder)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")
def test_a_cuda_graph_gives_each_input_its_own_result():
    plain = Runtime(torch.device("cuda"), "fp16").encoder(architecture())
    encoder = CudaGraph(lambda x: [plain(x)])
    shapes = [(2, 50), *((1, 30 + n) for n in range(MOST_SHAPES))] * (WARMUP_CALLS + 2)
    inputs = [noise(seed, *shape, WIDTH) for seed, shape in enumerate(shapes)]
    outputs = [encoder(x.cuda())[0] for x in inputs]
    assert sum(map(bool, encoder.captures.values())) == MOST_SHAPES
    for x, y in zip(inputs, outputs, strict=True):
        exact = TorchEncoder(architecture(), CPU, torch.float32)(x)
        torch.testing.assert_close(y.cpu(), exact, atol=0.03, rtol=0)
