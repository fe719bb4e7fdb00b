"""The precision of torch's convolutions."""

import torch

from dynvo.runtime import native
from dynvo.sceneflow.architecture import Traits


def has_bfloat16(device: torch.device) -> bool:
    """In hardware: emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return native.INSTRUCTION_SET == "avx512" and native.kernels.has_bfloat16()


def choose_precision(device: torch.device, traits: Traits) -> torch.dtype:
    """For inference."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < (7, 0):  # no tensor cores
        return torch.float32
    return torch.bfloat16 if traits.bfloat16 and has_bfloat16(device) else torch.float16
