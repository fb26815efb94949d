"""The encoder in 8-bit integers on ONNX Runtime, for CPUs that our own kernels do not serve.

The graph is written directly from the weights, in the runtime's fused operators. Scaling each token
by its own peak keeps it close to float32.
"""

import platform
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from fewshot_detection_ros.perception.networks.checkpoint import prepared
from fewshot_detection_ros.perception.networks.encoder import Architecture, Block, Layer, balanced
from fewshot_detection_ros.perception.networks.hardware import x86_flags

GRAPH_VERSION = 1
MICROSOFT_OPERATORS = {"DynamicQuantizeMatMul", "MultiHeadAttention", "QuickGelu", "Gelu"}


def weight_bits() -> int:
    """8, or 7 on x86 without VNNI, whose 16-bit sums of two products 8 bits could saturate."""
    exact = x86_flags() & {"avx512_vnni", "avx_vnni"}
    return 8 if exact or platform.machine() in ("aarch64", "arm64") else 7


class OnnxEncoder:
    def __init__(self, architecture: Architecture) -> None:
        bits = weight_bits()
        name = f"{architecture.identity}-v{GRAPH_VERSION}-{bits}bit.onnx"
        path = prepared(name, _GraphBuilder(architecture, bits).serialized)
        onnxruntime.disable_telemetry_events()  # for a program that imported it before us
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # idle means idle
        options.enable_mem_pattern = False  # it would keep a plan for every batch size
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def __call__(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self._session.run(None, {"tokens": x.contiguous().numpy()})[0])


class _GraphBuilder:
    def __init__(self, architecture: Architecture, bits: int) -> None:
        self.architecture = architecture
        self.max_weight = 2 ** (bits - 1) - 1
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def serialized(self) -> bytes:
        x = "tokens"
        for block in self.architecture.read_blocks():
            x = self.block(x, block)
        shape: list[str | int] = ["batch", "count", self.architecture.width]
        tokens_in = helper.make_tensor_value_info("tokens", TensorProto.FLOAT, shape)
        tokens_out = helper.make_tensor_value_info(x, TensorProto.FLOAT, shape)
        graph = helper.make_graph(self.nodes, "encoder", [tokens_in], [tokens_out], self.constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        return bytes(model.SerializeToString())

    def block(self, x: str, block: Block) -> str:
        qkv = self.normed_linear(x, block.norm1, block.qkv)
        parts = [f"{qkv}_{part}" for part in "qkv"]
        self.nodes.append(helper.make_node("Split", [qkv], parts, axis=2))
        attended = self.op("MultiHeadAttention", *parts, num_heads=self.architecture.heads)
        x = self.op("Add", x, self.linear(attended, block.out))
        gelu = "QuickGelu" if self.architecture.quick_gelu else "Gelu"
        hidden = self.op(gelu, self.normed_linear(x, block.norm2, block.up))
        return self.op("Add", x, self.linear(hidden, block.down))

    def normed_linear(self, x: str, norm: Layer, layer: Layer) -> str:
        gain, layer = balanced(norm, layer)
        normed = self.op("LayerNormalization", x, gain, epsilon=self.architecture.epsilon)
        return self.linear(normed, layer)

    def linear(self, x: str, layer: Layer) -> str:
        weight, bias = layer
        steps = weight.abs().amax(dim=1).clamp(min=1e-12) / self.max_weight
        integers = (weight / steps[:, None]).round().to(torch.int8).T
        peaks = self.op("ReduceMax", self.op("Abs", x), axes=[-1])
        peaks = self.op("Max", peaks, torch.tensor([1e-6]))
        product = self.op("DynamicQuantizeMatMul", self.op("Div", x, peaks), integers, steps)
        return self.op("Add", self.op("Mul", product, peaks), bias)

    def op(self, kind: str, *inputs: str | Tensor, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        output = f"value{len(self.nodes)}"
        domain = "com.microsoft" if kind in MICROSOFT_OPERATORS else ""
        self.nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def constant(self, tensor: Tensor) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(tensor), name))
        return name
