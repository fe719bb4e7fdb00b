"""Hands a kernel's tensors to the compiled code of the device that they are on."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from dynvo.runtime import native
from dynvo.sceneflow.cuda.driver import Module
from dynvo.sceneflow.cuda.launches import Launches


@cache
def cuda_kernels(device: torch.device) -> Launches | None:
    """Compiled and loaded at the first call. The CPU has none."""
    return None if device.type == "cpu" else Launches(Module.on(device))


def run(name: str, first: Tensor, *rest: Any) -> None:
    """Arguments are float32 tensors, lists of them, and numbers. Outputs come last, and are contiguous."""
    if cuda := cuda_kernels(first.device):
        getattr(cuda, name)(*_each(Tensor.contiguous, [first, *rest]))
    else:
        arrays = _each(lambda tensor: tensor.contiguous().numpy(force=True), [first, *rest])
        getattr(native.kernels, name)(*arrays, native.threads())


def _each(convert: Callable[[Tensor], Any], arguments: list) -> list:
    return [
        convert(a) if isinstance(a, Tensor) else _each(convert, a) if isinstance(a, list) else a
        for a in arguments
    ]
