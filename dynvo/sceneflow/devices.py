"""Where the network runs. torch is loaded only where there may be a GPU."""

import ctypes
import logging
from typing import NamedTuple

from dynvo.errors import ConfigError
from dynvo.sceneflow.cuda.compiler import CudaError


class Choice(NamedTuple):
    name: str  # cpu or cuda:N
    unused_gpu: str = ""  # why `auto` left a GPU out


def choose_device(name: str) -> Choice:
    """`auto` takes a GPU only if it can run the network. One that is asked for by name fails loudly."""
    if name == "cpu" or (name == "auto" and not _has_driver()):
        return Choice("cpu")
    import torch

    if name == "auto":
        return _first_gpu() if torch.version.cuda and torch.cuda.is_available() else Choice("cpu")
    kind, _, number = name.partition(":")
    if not (kind == "cuda" and (number or "0").isdecimal()):
        raise ConfigError(f"device {name!r} is unknown: use auto, cpu, cuda or cuda:N")
    if int(number or 0) >= torch.cuda.device_count():
        raise ConfigError(
            f"device {name!r} is not there: torch sees {torch.cuda.device_count()} CUDA devices"
        )
    return Choice(f"cuda:{int(number) if number else torch.cuda.current_device()}")


def _has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _first_gpu() -> Choice:
    """torch also reports a GPU that its build is too new for, as CUDA 13 is for a GTX 1080 or a V100."""
    import torch

    from dynvo.sceneflow import parity

    try:
        name = f"cuda:{torch.cuda.current_device()}"
        parity.require_sound(torch.device(name))  # runs our kernels, and some of torch's
    except (CudaError, RuntimeError) as error:
        cause = error.cause if isinstance(error, CudaError) else str(error).strip().partition("\n")[0]
        logging.getLogger("dynvo").warning("Using the CPU, since the GPU cannot run the network: %s", cause)
        return Choice("cpu", cause)
    return Choice(name)
