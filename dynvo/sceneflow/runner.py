"""Inference in torch: the network on any device, and its motions brought to full size."""

from collections import deque
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dynvo.runtime import native
from dynvo.sceneflow import dispatch, parity, se3
from dynvo.sceneflow.convolution import Conv
from dynvo.sceneflow.cuda.compiler import CudaError
from dynvo.sceneflow.cuda.graphs import Graphs, Work
from dynvo.sceneflow.frames import Prepared
from dynvo.sceneflow.maps import Encoded, Step
from dynvo.sceneflow.precision import choose_precision
from dynvo.sceneflow.projection import backproject, pixel_grid, project
from dynvo.sceneflow.upsampling import Upsampler, by_pixel, sources_in_half
from dynvo.sceneflow.weights import load


class TorchRunner:
    def __init__(self, weights: str | Path, device: str, precision: torch.dtype | None) -> None:
        network, self.device = load(weights), torch.device(device)
        parity.require_sound(self.device)
        self.precision = precision or choose_precision(self.device, network.architecture.traits)
        for module in network.modules():  # not the batch norms, whose variances may not fit in half precision
            if isinstance(module, Conv):
                module.to(self.precision)
        self.network = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.graphs = Graphs(self.device)
        self._last_intrinsics: tuple[np.ndarray, Tensor] | None = None

    @property
    def kernels(self) -> dict[str, str]:
        compiled = "cuda" if dispatch.cuda_kernels(self.device) else f"native {native.INSTRUCTION_SET}"
        name = "torch twin" if self.network.twins else compiled
        names = dict.fromkeys(["dense_se3", "lookup", "patches"], name)
        if self.network.architecture.laplacian:
            names["laplacian"] = name if name == "cuda" else "torch twin"
        return names | {"convolutions": "torch"}

    @torch.inference_mode()
    def encoding(self, frame: Prepared) -> AbstractContextManager[Encoded]:
        return nullcontext(Encoded(*self._run("encode", self.network.encode, *map(self._upload, frame))))

    @torch.inference_mode()
    def solve(
        self,
        first: Encoded,
        second: Encoded,
        intrinsics: np.ndarray,
        start: np.ndarray | None,
        iterations: int,
        reach: int,
    ) -> Step:
        def iterate(intrinsics: Tensor, field: Tensor, *tensors: Tensor) -> Step:
            frames = Encoded(*tensors[: len(first)]), Encoded(*tensors[len(first) :])
            return deque(self.network(*frames, intrinsics, iterations, field, reach), 1)[0]

        field = (
            se3.identity(*first.features.shape[:3], device=self.device)
            if start is None
            else self._upload(np.asarray(start, np.float32))
        )
        given = self._intrinsics(intrinsics), field, *first, *second
        return Step(*self._run(f"solve {iterations} {reach}", iterate, *given))

    @torch.no_grad()
    def upsampled(self, first: Encoded, step: Step) -> Tensor:
        """A step's field on the padded image's pixels, in metres. Either runner may have made the step."""
        first, step = Encoded(*map(torch.as_tensor, first)), Step(*map(torch.as_tensor, step))
        field = by_pixel(Upsampler(self.network, first, step).field(step.field))
        return se3.scaled(field, 1 / first.scale)[0]

    def doubled(self, half: Tensor, inverse_depth: np.ndarray) -> Tensor:
        """A field of every second row and column, on all of this depth's pixels."""
        return half.flatten(0, 1)[self._upload(sources_in_half(inverse_depth))[0]]

    def flows(
        self, field: Tensor, inverse_depth: np.ndarray, intrinsics: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        """In pixels and in metres."""
        pixels, lens = pixel_grid(field.shape[0], field.shape[1], self.device), self._intrinsics(intrinsics)
        points = backproject(pixels, 1 / self._upload(inverse_depth).abs(), lens)
        moved = se3.act(field, points)
        return project(moved, lens)[0, ..., :2] - pixels, (moved - points)[0]

    def _run(self, name: str, work: Work, *inputs: Tensor) -> tuple[Tensor, ...]:
        try:
            # The twins' linear algebra cannot be recorded.
            return work(*inputs) if self.network.twins else self.graphs.run(name, work, *inputs)
        except torch.OutOfMemoryError as error:
            raise CudaError(f"{self.device} has too little free memory for images of this size") from error

    def _upload(self, array: np.ndarray) -> Tensor:
        """As a batch of one. The array is free again on return, but the device's queue is not waited for."""
        return torch.from_numpy(array[None]).to(self.device, non_blocking=True)

    def _intrinsics(self, values: np.ndarray) -> Tensor:
        last = self._last_intrinsics
        if last is None or (last[0] != values).any():
            last = self._last_intrinsics = values, self._upload(values.astype(np.float32))
        return last[1]
