"""The compiled kernels, and the structures that they take."""

import ctypes
from ctypes import POINTER, c_float, c_int, c_void_p
from functools import cache
from importlib.util import find_spec

from fewshot_detection_ros.perception.networks.hardware import x86_flags
from fewshot_detection_ros.perception.networks.x86.weights import GAINS, LAYERS, Quantised

# What CMakeLists.txt builds, the fastest first, and what each asks of the processor.
BUILDS = {"avx512": {"avx512_vnni", "avx512bw"}, "avx2": {"avx2", "fma"}}


class CLinear(ctypes.Structure):
    _fields_ = (
        *((part, c_void_p) for part in Quantised._fields),
        ("inputs", c_int),
        ("outputs", c_int),
    )

    @classmethod
    def of(cls, layer: Quantised) -> "CLinear":
        """Points into the layer's tensors, which the caller must keep alive."""
        pointers = (part.data_ptr() for part in layer)
        return cls(*pointers, inputs=4 * layer.weights.shape[1], outputs=len(layer.bias))


class CBlock(ctypes.Structure):
    _fields_ = (
        *((gain, c_void_p) for gain in GAINS),
        *((layer, CLinear) for layer in LAYERS),
        ("epsilon", c_float),
        ("gelu", c_float * 2),
    )


@cache
def libraries() -> dict[str, ctypes.CDLL]:
    """Loads the builds that are installed and that this processor runs, the fastest first."""
    flags = x86_flags()
    found = {}
    for name, needs in BUILDS.items():
        spec = find_spec(f"fewshot_detection_ros._kernels_{name}")
        if spec and needs <= flags:
            found[name] = library = ctypes.CDLL(spec.origin)
            library.run_blocks.argtypes = POINTER(CBlock), c_int, *[c_void_p] * 3, c_int, c_int
    return found
