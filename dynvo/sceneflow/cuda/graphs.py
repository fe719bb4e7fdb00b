"""CUDA graphs: a frame's thousand small launches, recorded once and then replayed as one."""

import os
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dynvo.sceneflow.cuda.compiler import CudaError

MAX_GRAPHS = 16  # each holds its inputs and outputs; further shapes are launched one by one

Work = Callable[..., tuple[Tensor, ...]]


def can_record(device: torch.device) -> bool:
    return device.type == "cuda" and os.environ.get("DYNVO_CUDA_GRAPHS") != "0"


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: tuple[Tensor, ...]


class Graphs:
    """Runs functions from tensors to tensors, in inference mode. They must never wait for the device."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.enabled = can_record(device)
        self.met: set[Hashable] = set()
        self.recordings: dict[Hashable, _Recording] = {}
        # They share a stream and its memory, which is safe because each replay's outputs are copied at once.
        self.stream: Any = None
        self.pool: Any = None
        self.lock = Lock()  # a recording has one set of inputs and outputs for all its callers

    def run(self, name: Hashable, work: Work, *inputs: Tensor) -> tuple[Tensor, ...]:
        """`name` stands for `work` and for all that it depends on, other than its inputs."""
        if not self.enabled:
            return work(*inputs)
        with self.lock:
            return self._replay((name, *((tensor.shape, tensor.dtype) for tensor in inputs)), work, inputs)

    def _replay(self, key: Hashable, work: Work, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        if key not in self.recordings:
            if key not in self.met or len(self.recordings) == MAX_GRAPHS:
                self.met.add(key)  # recording pays only for what comes again
                return work(*inputs)
            self.recordings[key] = self._record(work, [tensor.clone() for tensor in inputs])
        recording = self.recordings[key]
        for held, given in zip(recording.inputs, inputs, strict=True):
            held.copy_(given)
        with torch.cuda.device(self.device):
            recording.graph.replay()
        return tuple(tensor.clone() for tensor in recording.outputs)

    def _record(self, work: Work, inputs: list[Tensor]) -> _Recording:
        with torch.cuda.device(self.device):
            if self.stream is None:
                self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
            # Libraries set themselves up at their first call on a stream, which a recording forbids.
            torch.cuda.synchronize()
            with torch.cuda.stream(self.stream):
                work(*inputs)
            graph = torch.cuda.CUDAGraph()
            recorder = torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local")
            try:
                # Begun in inference mode, it would spoil torch's random state for recordings outside it.
                with torch.inference_mode(False), recorder, torch.inference_mode():
                    outputs = work(*inputs)
            except RuntimeError as error:
                cause = "cannot record a graph: " + str(error).partition("\n")[0]
                raise CudaError(cause, "DYNVO_CUDA_GRAPHS=0 runs without graphs") from error
        return _Recording(graph, inputs, outputs)
