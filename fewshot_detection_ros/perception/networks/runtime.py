"""Where the networks run, and in which arithmetic."""

import re
from dataclasses import dataclass

import torch

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import NetworkSettings
from fewshot_detection_ros.perception.networks.encoder import Architecture, Encoder, TorchEncoder
from fewshot_detection_ros.perception.networks.hardware import gpu_fault
from fewshot_detection_ros.perception.networks.x86 import X86Encoder
from fewshot_detection_ros.perception.networks.x86.library import libraries

PRECISIONS = {"cpu": ("int8", "fp32"), "cuda": ("fp16", "fp32")}  # the fastest first


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str
    kernels: str = ""  # the build of our x86 kernels that is used, if any

    @classmethod
    def choose(cls, settings: NetworkSettings) -> "Runtime":
        device = choose_device(settings.device)
        offered = PRECISIONS[device.type]
        precision = offered[0] if settings.precision == "auto" else settings.precision
        if precision not in offered:
            raise FewshotError(f"precision on {device} is {' or '.join(offered)}, not {precision}")
        return cls(device, precision, next(iter(libraries()), "") if precision == "int8" else "")

    def encoder(self, architecture: Architecture) -> Encoder:
        if self.kernels and X86Encoder.fits(architecture):
            return X86Encoder(architecture, libraries()[self.kernels])
        if self.precision == "int8":
            from fewshot_detection_ros.perception.networks.onnx_encoder import OnnxEncoder

            return OnnxEncoder(architecture)
        dtype = torch.float16 if self.precision == "fp16" else torch.float32
        return TorchEncoder(architecture, self.device, dtype)

    def __str__(self) -> str:
        return f"{self.device} ({', '.join(filter(None, (self.precision, self.kernels)))})"


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() and not gpu_fault() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]?))?", name):
        raise FewshotError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        seen = f"torch sees {torch.cuda.device_count()} GPUs"
        raise FewshotError(f"device is {name}, but {gpu_fault() or seen}")
    return device
