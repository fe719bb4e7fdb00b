"""Scene flow from arrays, in metres. Tracking with `lite` on the CPU never loads torch."""

from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from dynvo.camera import Camera
from dynvo.errors import ConfigError
from dynvo.imaging.checks import checked_depth, checked_image, require_same_size
from dynvo.imaging.filters import fill_holes, invert
from dynvo.imaging.grid import CELL
from dynvo.imaging.resampling import halve
from dynvo.runtime import native
from dynvo.sceneflow.cpu.lite import CpuLite
from dynvo.sceneflow.devices import choose_device
from dynvo.sceneflow.frames import Prepared, prepare
from dynvo.sceneflow.maps import Encoded, Step
from dynvo.sceneflow.shipped import PATHS, read_shipped

if TYPE_CHECKING:
    import torch

    from dynvo.sceneflow.network import Raft3D
    from dynvo.sceneflow.runner import TorchRunner

WIDE_REACH = 6  # multiplies Dense-SE3's radius


class Motion(NamedTuple):
    """On the first image's pixels. In a hole of its depth, the flows are those of the nearest depth."""

    field: "torch.Tensor"  # H×W×7: takes the pixel's point from the first camera into the second
    flow2d: "torch.Tensor"  # H×W×2, pixels
    flow3d: "torch.Tensor"  # H×W×3, metres


class SceneFlow:
    def __init__(
        self,
        weights: str | Path = "wide",
        device: str = "auto",
        iterations: int | None = None,
        scene_scale: float | None = None,
        precision: "torch.dtype | None" = None,
    ) -> None:
        """`precision` is the convolutions'; by default, the fastest that suits the device and the weights."""
        if iterations is not None and iterations < 1:
            raise ConfigError(f"iterations must be at least 1: got {iterations}")
        if scene_scale is not None and not 0 < scene_scale < np.inf:
            raise ConfigError(f"scene_scale must be a positive number: got {scene_scale}")
        self.device, self._unused_gpu = choose_device(device)
        self.scene_scale, self._weights, self._precision = scene_scale, weights, precision
        shipped = read_shipped(str(weights)) if weights in PATHS else None
        self.architecture = a = shipped[0] if shipped else self.network.architecture
        self.iterations = iterations or a.iterations
        self.warm_starts, self.needs_colour = a.traits.warm_starts, a.traits.colour

        self._cpu = None
        fits = a.traits.cpu_graphs and not a.laplacian and str(precision) in ("None", "torch.float32")
        if self.device == "cpu" and fits:
            state = shipped[1] if shipped else {k: v.numpy() for k, v in self.network.state_dict().items()}
            self._cpu = CpuLite(a, state, int16=precision is None and native.kernels.has_int16())
        else:
            self.torch_runner  # noqa: B018  now, so that a GPU fails before any frame is read

    @cached_property
    def torch_runner(self) -> "TorchRunner":
        from dynvo.sceneflow.runner import TorchRunner

        return TorchRunner(self._weights, self.device, self._precision)

    @property
    def network(self) -> "Raft3D":
        return self.torch_runner.network

    @property
    def _runner(self) -> "CpuLite | TorchRunner":
        twins = "torch_runner" in vars(self) and self.network.twins
        return self._cpu if self._cpu and not twins else self.torch_runner

    @property
    def useful_threads(self) -> int:
        return int(min(native.threads(), self.architecture.traits.max_threads))

    @property
    def kernels(self) -> dict[str, str]:
        """What runs each of the network's layers, and why anything faster does not."""
        names = self._runner.kernels
        if self._unused_gpu:
            names["gpu"] = f"not used: {self._unused_gpu}"
        return names

    def prepare(self, image: np.ndarray, inverse_depth: np.ndarray) -> Prepared:
        frame = prepare(image, inverse_depth, self.architecture)
        return frame._replace(scale=np.array(self.scene_scale, np.float32)) if self.scene_scale else frame

    def encode(self, frame: Prepared) -> Encoded:
        with self.encoding(frame) as encoded:
            return encoded

    def encoding(self, frame: Prepared) -> AbstractContextManager[Encoded]:
        """The encoder runs beside the block, which must not use the network or read what this gives."""
        return self._runner.encoding(frame)

    def solve(
        self,
        first: Encoded,
        second: Encoded,
        camera: Camera,
        start: np.ndarray | None = None,
        iterations: int | None = None,
    ) -> Step:
        """The last iteration, at the network's scale, as is `start`: h×w×7."""
        reach = self.architecture.traits.cold_reach if start is None else 1
        return self._runner.solve(
            first, second, camera.intrinsics, start, iterations or self.iterations, reach
        )

    def __call__(
        self, image1: np.ndarray, image2: np.ndarray, depth1: np.ndarray, depth2: np.ndarray, camera: Camera
    ) -> Motion:
        """Images are uint8, RGB or grey, and are taken as undistorted. Depths are metres."""
        images = checked_image(image1, "the first image"), checked_image(image2, "the second image")
        require_same_size(images[1], images[0], "the second image")
        inverse_depths = [invert(checked_depth(depth, images[0])) for depth in (depth1, depth2)]
        field = self._field(list(images), inverse_depths, camera)
        return Motion(
            field, *self.torch_runner.flows(field, fill_holes(inverse_depths[0]), camera.intrinsics)
        )

    def _field(
        self, images: list[np.ndarray], inverse_depths: list[np.ndarray], camera: Camera
    ) -> "torch.Tensor":
        """H×W×7, in metres."""
        height, width = inverse_depths[0].shape
        if height * width > self.architecture.traits.max_pixels and min(height, width) > 8 * CELL:
            even = [cv2.copyMakeBorder(m, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE) for m in images]
            half = self._field(
                list(map(halve, even)), [m[::2, ::2] for m in inverse_depths], camera.scaled(0.5, 0.5)
            )
            return self.torch_runner.doubled(half, inverse_depths[0])
        first, second = (
            self.encode(self.prepare(*frame)) for frame in zip(images, inverse_depths, strict=True)
        )
        step = self.solve_pair(first, second, camera)
        return self.torch_runner.upsampled(first, step)[:height, :width]

    def solve_pair(self, first: Encoded, second: Encoded, camera: Camera) -> Step:
        """Coarse to fine in Dense-SE3's radius, for a network that can start from a field.

        A wide radius carries the camera's motion onto blank roads and out of the image. A narrow one then
        lets small movers part from it.
        """
        if not (wide := self.warm_starts * (self.iterations // 3)):
            return self.solve(first, second, camera)
        rough = self._runner.solve(first, second, camera.intrinsics, None, wide, WIDE_REACH)
        start = rough.by_cell()[0].reshape(*first.features.shape[1:3], 7)
        return self.solve(first, second, camera, start, self.iterations - wide)
