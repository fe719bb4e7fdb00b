"""Where the network runs, and in which precision."""

import torch

from dynvo.errors import ConfigError
from dynvo.runtime import native


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.version.cuda and torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (number or "0").isdecimal()):
        raise ConfigError(f"device {name!r} is unknown: use auto, cpu, cuda or cuda:N")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise ConfigError(
            f"device {name!r} is not there: torch sees {torch.cuda.device_count()} CUDA devices"
        )
    if kind == "cpu":
        return torch.device(kind)
    return torch.device(kind, int(number) if number else torch.cuda.current_device())


def has_bfloat16(device: torch.device) -> bool:
    """In hardware: emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return native.INSTRUCTION_SET == "avx512" and native.kernels.has_bfloat16()


def choose_precision(device: torch.device, official: bool) -> torch.dtype:
    """For convolutions. Only our own weights were trained in bfloat16, which is coarser than float16."""
    if not official and has_bfloat16(device):
        return torch.bfloat16
    tensor_cores = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (7, 0)
    return torch.float16 if tensor_cores else torch.float32
