"""What this computer's processor can do, and whether torch can use its GPU."""

import os
import re
from pathlib import Path

import torch

from fewshot_detection_ros.core.errors import first_line, is_out_of_memory

CPUINFO = Path("/proc/cpuinfo")
DRIVER_FILES = ("/dev/nvidia0", "/proc/driver/nvidia/gpus", "/etc/nv_tegra_release")


def x86_flags() -> set[str]:
    """The processor's instruction sets, by Linux's names. Empty on ARM or another system."""
    listed = CPUINFO.exists() and re.search(r"^flags\s*:(.*)", CPUINFO.read_text(), re.MULTILINE)
    return set(listed[1].split()) if listed else set()


def gpu_fault() -> str:
    """Why torch cannot use the GPU. Empty if it can, if there is none, or if the user hid it."""
    if torch.cuda.is_available():
        try:
            (torch.ones(1, device="cuda") + 1).item()  # a build may lack kernels for this GPU
        except RuntimeError as error:
            if not is_out_of_memory(error):
                return _advice(first_line(error))
        return ""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if is_hidden or not any(Path(name).exists() for name in DRIVER_FILES):
        return ""
    if torch.version.cuda is None:
        return _advice("it was built without CUDA")
    return _advice(f"it was built for CUDA {torch.version.cuda}, which the driver may not support")


def _advice(cause: str) -> str:
    return (
        f"torch {torch.__version__} cannot use this computer's NVIDIA GPU: {cause}; "
        "install a torch that suits the GPU and its driver"
    )
