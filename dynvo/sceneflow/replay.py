"""The CPU's counterpart of CUDA graphs: lite's kernel calls, noted once and then replayed without torch.

Its maps are so small that Python and torch would take as long between the kernels as these do.
"""

from collections.abc import Hashable
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dynvo.runtime import native
from dynvo.sceneflow import dispatch
from dynvo.sceneflow.cuda.graphs import MOST_GRAPHS, Work


class _View(NamedTuple):
    """Where a float32 tensor lies, in bytes."""

    storage: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, tensor: Tensor) -> "_View":
        storage, strides = tensor.untyped_storage().data_ptr(), tuple(4 * n for n in tensor.stride())
        return cls(storage, tensor.data_ptr() - storage, tuple(tensor.shape), strides)

    def on(self, memory: np.ndarray) -> np.ndarray:
        return np.ndarray(self.shape, np.float32, memory, self.offset, self.strides)


def _memory(size: int) -> np.ndarray:
    return torch.empty(size, dtype=torch.uint8).numpy()  # aligned to a cache line, as numpy's is not


class ReplayGraph:
    """`work` must compute with kernels alone. Between those, it may take views of tensors."""

    def __init__(self, work: Work, inputs: list[Tensor], pool: list[np.ndarray]) -> None:
        """`pool` has memory that other tapes use too, and gains what this one needs besides."""
        inputs = [torch.empty_like(tensor) for tensor in inputs]  # each with a storage of its own
        with dispatch.noting() as noted:
            outputs = work(*inputs)
        self.inputs, self.outputs = [_View.of(t).storage for t in inputs], list(map(_View.of, outputs))
        self.calls = [(getattr(native.kernels.later, name), arguments) for name, arguments in noted]

        # Every tensor, as the list that holds it and its place there.
        uses = [
            (call, held, place, _View.of(held[place]))
            for call, (_, arguments) in enumerate(self.calls)
            for held in (arguments, *(a for a in arguments if isinstance(a, list)))
            for place in range(len(held))
            if isinstance(held[place], Tensor)
        ]
        sizes = {view.storage: held[place].untyped_storage().nbytes() for _, held, place, view in uses}
        last = {view.storage: call for call, _, _, view in uses}
        self.fresh = {
            view.storage: sizes[view.storage] for view in self.outputs if view.storage not in self.inputs
        }
        self.changing = [use[1:] for use in uses if use[3].storage in (*self.inputs, *self.fresh)]

        # The others take memory whose last reader is done, the latest first, which is still in the cache.
        homes: dict[int, np.ndarray] = {}
        taken = [(-1 - len(home), home) for home in pool]  # until which call; the smallest is tried first
        for call, held, place, view in uses:
            if view.storage in (*self.inputs, *self.fresh):
                held[place] = None
                continue
            if view.storage not in homes:
                size = sizes[view.storage]
                free = [n for n, (until, home) in enumerate(taken) if until < call and len(home) >= size]
                if not free:
                    pool.append(_memory(size))
                home = taken.pop(max(free, key=lambda n: taken[n][0]))[1] if free else pool[-1]
                homes[view.storage] = home
                taken.append((last[view.storage], home))
            held[place] = view.on(homes[view.storage])
        self.unbound = {call for call, _, _, view in uses if view.storage not in homes}
        self.bound: list[Any] = [
            None if n in self.unbound else bind(*given, 0) for n, (bind, given) in enumerate(self.calls)
        ]

    def replay(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        memory = {storage: _memory(size) for storage, size in self.fresh.items()}
        memory.update(zip(self.inputs, native.arrays(*inputs), strict=True))
        for held, place, view in self.changing:
            held[place] = view.on(memory[view.storage])
        for n in self.unbound:
            bind, arguments = self.calls[n]
            self.bound[n] = bind(*arguments, 0)
        native.kernels.run_calls(self.bound, native.threads())  # other threads have Python meanwhile
        return tuple(torch.from_numpy(view.on(memory[view.storage])) for view in self.outputs)


class ReplayGraphs:
    """As `Graphs`, for float32."""

    def __init__(self) -> None:
        self.tapes: dict[Any, ReplayGraph] = {}
        self.pool: list[np.ndarray] = []
        self.lock = Lock()  # of that

    def run(self, name: Hashable, work: Work, *inputs: Tensor) -> tuple[Tensor, ...]:
        key = name, *(tensor.shape for tensor in inputs)
        with self.lock:
            if key not in self.tapes:
                if len(self.tapes) == MOST_GRAPHS:
                    self.tapes, self.pool = {}, []
                self.tapes[key] = ReplayGraph(work, [tensor.contiguous() for tensor in inputs], self.pool)
            return self.tapes[key].replay(list(inputs))
