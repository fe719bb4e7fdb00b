"""Hands a kernel's tensors to the compiled code of the device that they are on."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from dynvo.runtime import native
from dynvo.sceneflow.cuda.driver import Module
from dynvo.sceneflow.cuda.launches import Launches

Function = TypeVar("Function", bound=Callable)
_noted: ContextVar[list[tuple[str, list]] | None] = ContextVar("noted", default=None)


@cache
def cuda_kernels(device: torch.device) -> Launches | None:
    """Compiled and loaded at the first call. The CPU has none."""
    return None if device.type == "cpu" else Launches(Module.on(device))


def run(name: str, first: Tensor, *rest: Any) -> None:
    """Arguments are float32 tensors, lists of them, and numbers. Outputs come last, and are contiguous."""
    if cuda := cuda_kernels(first.device):
        getattr(cuda, name)(*_each(Tensor.contiguous, [first, *rest]))
    else:
        on_cpu(name, *_each(Tensor.contiguous, [first, *rest]))


def on_cpu(name: str, *arguments: Any) -> None:
    if (noted := _noted.get()) is None:
        arrays = _each(lambda tensor: tensor.numpy(force=True), [*arguments])
        getattr(native.kernels, name)(*arrays, native.threads())
    else:
        noted.append((name, [*arguments]))


@contextmanager
def noting() -> Iterator[list[tuple[str, list]]]:
    """For a tape: the CPU's kernels are listed with their arguments, and not run."""
    noted: list[tuple[str, list]] = []
    token = _noted.set(noted)
    try:
        yield noted
    finally:
        _noted.reset(token)


def fused(shapes: Callable[..., list[Sequence[int]]]) -> Callable[[Function], Function]:
    """On a tape, the kernel of the same name stands for a function whose outputs have these shapes."""

    def decorate(twin: Function) -> Function:
        @wraps(twin)
        def either(*arguments: Any) -> Any:
            if _noted.get() is None:
                return twin(*arguments)
            outputs = [torch.empty(shape) for shape in shapes(*arguments)]
            on_cpu(twin.__name__, *arguments, *outputs)
            return outputs if len(outputs) > 1 else outputs[0]

        return cast(Function, either)

    return decorate


def _each(convert: Callable[[Tensor], Any], arguments: list) -> list:
    return [
        convert(a) if isinstance(a, Tensor) else _each(convert, a) if isinstance(a, list) else a
        for a in arguments
    ]
