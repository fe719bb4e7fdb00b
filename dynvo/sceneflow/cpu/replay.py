"""Replay graphs, the CPU's counterpart of CUDA graphs: kernel calls, recorded once and replayed as one.

Lite's maps are so small that Python would take a good part of the time between its kernels.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from dynvo.runtime import native

MAX_GRAPHS = 6
LINE = 16  # float32 values in a cache line
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Value:
    """Stands for a float32 array while a graph is recorded. It has no numbers, so only kernels can use it."""

    buffer: object  # the same for an array and its views
    shape: Shape
    first: int = 0  # its first channel in the buffer
    width: int | None = None  # the buffer's channels, if it has only some of them
    peaks: "Value | Constant | None" = None  # that bound its values: see csrc/network/convolve.h

    @property
    def size(self) -> int:
        """Of its buffer."""
        return prod(self.shape[:-1]) * (self.width or self.shape[-1])

    def reshape(self, *shape: int) -> "Value":
        assert self.width is None and prod(shape) == self.size
        return Value(self.buffer, shape)

    def split(self, *counts: int) -> Iterator["Value"]:
        """Along the channels, which are the last axis."""
        first, width = self.first, self.width or self.shape[-1]
        for count in counts:
            yield replace(self, shape=(*self.shape[:-1], count), first=first, width=width)
            first += count

    def on(self, memory: np.ndarray) -> np.ndarray:
        if self.width is None:
            return np.ndarray(self.shape, np.float32, memory)
        whole = np.ndarray((*self.shape[:-1], self.width), np.float32, memory)
        return whole[..., self.first : self.first + self.shape[-1]]


class Constant(NamedTuple):
    """An array that is the same in every replay, such as a layer's weights."""

    array: np.ndarray


Work = Callable[..., Sequence[Value]]  # of a graph and its inputs


def _aligned(size: int) -> np.ndarray:
    """float32 memory that starts on a cache line, as numpy's own need not."""
    memory = np.empty(size + LINE, np.float32)
    return memory[-memory.ctypes.data // 4 % LINE :][:size]


def _values(arguments: Sequence) -> Iterator[Value]:
    for argument in arguments:
        if isinstance(argument, list):
            yield from _values(argument)
        elif isinstance(argument, Value):
            yield argument


def _resolved(argument: Any, memory: dict[object, np.ndarray]) -> Any:
    if isinstance(argument, Value):
        return argument.on(memory[argument.buffer])
    if isinstance(argument, list):
        return [_resolved(item, memory) for item in argument]
    return argument.array if isinstance(argument, Constant) else argument


class ReplayGraph:
    def __init__(self, work: Work, shapes: list[Shape]) -> None:
        self.inputs = [Value(object(), shape) for shape in shapes]
        self.written = {value.buffer for value in self.inputs}
        self.calls: list[tuple[Callable, list]] = []
        self.loop: range | None = None  # the calls that a replay may repeat. Those after them carry the state
        self.outputs = work(self, *self.inputs)
        self._require_written(self.outputs)

        # Inputs and outputs are other arrays in each replay. Until then, untouched memory stands in.
        outside = *self.inputs, *self.outputs
        self.stand_ins = [np.empty(value.size, np.float32) for value in outside]
        memory = self._plan_memory({value.buffer for value in outside})
        memory |= {value.buffer: array for value, array in zip(outside, self.stand_ins, strict=True)}
        self.bound = [bind(*_resolved(given, memory), 0) for bind, given in self.calls]  # threads come later

    def call(self, kernel: str, *arguments: Any, shapes: list[Shape]) -> list[Value]:
        """Records a kernel whose last arrays are outputs of these shapes, and gives those."""
        self._require_written([a for a in arguments if not isinstance(a, int | float | None)])
        outputs = [Value(object(), shape) for shape in shapes]
        self.written.update(value.buffer for value in outputs)
        self.calls.append((getattr(native.kernels.later, kernel), [*arguments, *outputs]))
        return outputs

    def repeat(self, step: Callable[..., Sequence[Value]], *state: Value) -> Sequence[Value]:
        """Ends the graph with a step whose first results are the state for its next turn, if there is one."""
        own = [self.call("copy", v, shapes=[v.shape])[0] if v in self.inputs else v for v in state]
        start, results = len(self.calls), step(*own)
        self.loop = range(start, len(self.calls))
        self.calls += [
            (native.kernels.later.copy, [new, old]) for new, old in zip(results, own, strict=False)
        ]
        return results

    def _require_written(self, values: Sequence) -> None:
        for value in values:
            if isinstance(value, list):
                self._require_written(value)
            elif not (
                isinstance(value, Constant) or (isinstance(value, Value) and value.buffer in self.written)
            ):
                raise TypeError(f"a replay graph got a {type(value).__name__} that no input or kernel wrote")

    def _plan_memory(self, outside: set[object]) -> dict[object, np.ndarray]:
        """A buffer takes over the one of its size that was last freed.

        Each thread then writes lines that it already holds. Those in another core's cache are slow to get.
        """
        uses = [(n, value) for n, (_, given) in enumerate(self.calls) for value in _values(given)]
        first, last = ({value.buffer: n for n, value in some} for some in (reversed(uses), uses))
        if loop := self.loop:  # what comes from before it must last through all its turns
            last |= {own: len(self.calls) for own in last if first[own] < loop.start <= last[own]}
        memory: dict[object, np.ndarray] = {}
        holders: dict[int, list[object]] = defaultdict(list)  # by size
        for _, value in uses:
            if (own := value.buffer) not in outside and own not in memory:
                if free := [other for other in holders[value.size] if last[other] < first[own]]:
                    holders[value.size].remove(before := max(free, key=last.__getitem__))
                    memory[own] = memory[before]
                else:
                    memory[own] = _aligned(value.size)
                holders[value.size].append(own)
        return memory

    def bind(
        self, arrays: Sequence[np.ndarray], turns: int = 1
    ) -> "tuple[native.kernels.Call, list[np.ndarray]]":
        """The replay on these inputs, and the outputs that it will fill."""
        outputs = [np.empty(value.shape, np.float32) for value in self.outputs]
        memory = [array.astype(np.float32, copy=False).ravel() for array in (*arrays, *outputs)]
        loop = self.loop or range(len(self.calls))
        order = [*range(loop.stop), *[*range(loop.stop, len(self.calls)), *loop] * (turns - 1)]
        return native.kernels.relocated(self.bound, order, self.stand_ins, memory), outputs


class ReplayGraphs:
    """A graph for each piece of work and size of its inputs."""

    def __init__(self) -> None:
        self.graphs: dict[Hashable, ReplayGraph] = {}
        self.lock = Lock()  # a graph has its own memory, for one replay at a time

    def run(self, name: Hashable, work: Work, *arrays: np.ndarray, turns: int = 1) -> list[np.ndarray]:
        """`name` stands for `work` and for all that it depends on, other than its inputs and its `turns`."""
        with self.lock:
            call, outputs = self._graph(name, work, arrays).bind(arrays, turns)
            native.kernels.run_calls([call], native.threads())
        return outputs

    @contextmanager
    def running(
        self, name: Hashable, work: Work, *arrays: np.ndarray, first: Sequence = ()
    ) -> Iterator[list[np.ndarray]]:
        """As `run`, but beside the block: the outputs are filled when that ends.

        `first` are calls from `kernels.later` that fill the inputs, which must then be contiguous float32.
        """
        with self.lock:
            call, outputs = self._graph(name, work, arrays).bind(arrays)
            with native.beside([*first, call]):
                yield outputs

    def _graph(self, name: Hashable, work: Work, arrays: Sequence[np.ndarray]) -> ReplayGraph:
        shapes = [array.shape for array in arrays]
        if (key := (name, *shapes)) not in self.graphs:
            if len(self.graphs) == MAX_GRAPHS:
                self.graphs = {}
            self.graphs[key] = ReplayGraph(work, shapes)
        return self.graphs[key]
