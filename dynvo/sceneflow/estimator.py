"""Scene flow from arrays, in metres."""

from collections import deque
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from dynvo.camera import Camera
from dynvo.errors import ConfigError
from dynvo.imaging.checks import checked_depth, checked_image, require_same_size
from dynvo.imaging.filters import fill_holes, invert
from dynvo.imaging.grid import CELL
from dynvo.imaging.resampling import halve
from dynvo.runtime import native
from dynvo.sceneflow import dispatch, parity, se3
from dynvo.sceneflow.convolution import Conv
from dynvo.sceneflow.cuda.compiler import CudaError
from dynvo.sceneflow.cuda.graphs import Graphs, Work
from dynvo.sceneflow.devices import choose_device, choose_precision
from dynvo.sceneflow.frames import Prepared, prepare
from dynvo.sceneflow.network import Encoded, Step
from dynvo.sceneflow.projection import backproject, pixel_grid, project
from dynvo.sceneflow.replay import ReplayGraphs
from dynvo.sceneflow.upsampling import Upsampler, by_pixel, sources_in_half
from dynvo.sceneflow.weights import load

LITE_PIXELS = 160_000
LITE_THREADS = 4  # its maps are too small to share among more


class Motion(NamedTuple):
    """On the first image's pixels. In a hole of its depth, the flows are those of the nearest depth."""

    field: Tensor  # H×W×7: takes the pixel's point from the first camera into the second
    flow2d: Tensor  # H×W×2, pixels
    flow3d: Tensor  # H×W×3, metres


class SceneFlow:
    def __init__(
        self,
        weights: str | Path = "lite",
        device: str = "auto",
        iterations: int | None = None,
        scene_scale: float | None = None,
        precision: torch.dtype | None = None,
    ) -> None:
        """`precision` is the convolutions'; by default, the fastest that suits the device and the weights."""
        if iterations is not None and iterations < 1:
            raise ConfigError(f"iterations must be at least 1: got {iterations}")
        if scene_scale is not None and not 0 < scene_scale < np.inf:
            raise ConfigError(f"scene_scale must be a positive number: got {scene_scale}")
        self.device, self.scene_scale = choose_device(device), scene_scale
        network = load(weights)
        self.architecture = network.architecture
        self.iterations = iterations or self.architecture.iterations
        self.precision = precision or choose_precision(self.device, self.architecture.official)
        self.packed = self.device.type == "cpu" and not self.architecture.official
        for module in network.modules():  # not the batch norms, whose variances may not fit in half precision
            if isinstance(module, Conv):
                module.pack(self.precision) if self.packed else module.to(self.precision)
        self.network = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        parity.require_sound(self.device)
        self.graphs = (
            ReplayGraphs() if self.packed and not self.architecture.laplacian else Graphs(self.device)
        )
        self._last_camera: tuple[Camera, Tensor] | None = None

    @property
    def warm_starts(self) -> bool:
        """Whether `solve` can use a start. The authors' checkpoints were trained from the identity."""
        return not self.architecture.official

    @property
    def needs_colour(self) -> bool:
        return self.architecture.official

    @property
    def useful_threads(self) -> int:
        offered = torch.get_num_threads()
        return offered if self.architecture.official else min(offered, LITE_THREADS)

    @property
    def kernels(self) -> dict[str, str]:
        """What runs each of the network's own layers."""
        compiled = "cuda" if dispatch.cuda_kernels(self.device) else f"native {native.INSTRUCTION_SET}"
        name = "torch twin" if self.network.twins else compiled
        names = dict.fromkeys(["dense_se3", "lookup", "patches"], name)
        if self.architecture.laplacian:
            names["laplacian"] = name if name == "cuda" else "torch twin"
        if not native.kernels.OPENMP:
            names["threads"] = "one: built without OpenMP"
        return names | {"convolutions": compiled if self.packed else "torch"}

    def prepare(self, image: np.ndarray, inverse_depth: np.ndarray) -> Prepared:
        frame = prepare(image, inverse_depth, self.architecture)
        return frame._replace(scale=np.array(self.scene_scale, np.float32)) if self.scene_scale else frame

    @torch.inference_mode()
    def encode(self, frame: Prepared) -> Encoded:
        return Encoded(*self._run("encode", self.network.encode, *map(self._upload, frame)))

    @torch.inference_mode()
    def solve(
        self,
        first: Encoded,
        second: Encoded,
        camera: Camera,
        start: np.ndarray | None = None,
        iterations: int | None = None,
    ) -> Step:
        """The last iteration, at the network's scale, as is `start`: h×w×7."""
        count, size = iterations or self.iterations, len(first)
        # Lite is trained with a short reach, which is quick and follows motions. Finding them takes more.
        reach = 2 if start is None and not self.architecture.official else 1

        def iterate(intrinsics: Tensor, field: Tensor, *tensors: Tensor) -> Step:
            frames = Encoded(*tensors[:size]), Encoded(*tensors[size:])
            return deque(self.network(*frames, intrinsics, count, field, reach), 1)[0]

        field = (
            se3.identity(*first.features.shape[:3], device=self.device)
            if start is None
            else self._upload(np.asarray(start, np.float32))
        )
        return Step(
            *self._run(f"solve {count} {reach}", iterate, self._intrinsics(camera), field, *first, *second)
        )

    def _run(self, name: str, work: Work, *inputs: Tensor) -> tuple[Tensor, ...]:
        try:
            # The twins' linear algebra cannot be recorded.
            return work(*inputs) if self.network.twins else self.graphs.run(name, work, *inputs)
        except torch.OutOfMemoryError as error:
            raise CudaError(f"{self.device} has too little free memory for images of this size") from error

    def _upload(self, array: np.ndarray) -> Tensor:
        """As a batch of one. The array is free again on return, but the device's queue is not waited for."""
        return torch.from_numpy(array[None]).to(self.device, non_blocking=True)

    def _intrinsics(self, camera: Camera) -> Tensor:
        if self._last_camera is None or self._last_camera[0] != camera:
            self._last_camera = camera, self._upload(camera.intrinsics.astype(np.float32))
        return self._last_camera[1]

    @torch.no_grad()
    def __call__(
        self, image1: np.ndarray, image2: np.ndarray, depth1: np.ndarray, depth2: np.ndarray, camera: Camera
    ) -> Motion:
        """Images are uint8, RGB or grey, and are taken as undistorted. Depths are metres."""
        images = checked_image(image1, "the first image"), checked_image(image2, "the second image")
        require_same_size(images[1], images[0], "the second image")
        depths = [checked_depth(depth, images[0]) for depth in (depth1, depth2)]
        inverse_depths, (height, width) = [invert(depth) for depth in depths], depths[0].shape
        field, intrinsics = self._field(list(images), inverse_depths, camera)[None], self._intrinsics(camera)
        pixels = pixel_grid(height, width, self.device)
        points = backproject(pixels, 1 / self._upload(fill_holes(inverse_depths[0])).abs(), intrinsics)
        moved = se3.act(field, points)
        return Motion(field[0], project(moved, intrinsics)[0, ..., :2] - pixels, (moved - points)[0])

    def _field(self, images: list[np.ndarray], inverse_depths: list[np.ndarray], camera: Camera) -> Tensor:
        """H×W×7, in metres. Lite looks only so far round each cell, so large images are halved."""
        height, width = inverse_depths[0].shape
        if not self.architecture.official and height * width > LITE_PIXELS and min(height, width) > 8 * CELL:
            even = [cv2.copyMakeBorder(m, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE) for m in images]
            half = self._field(
                list(map(halve, even)), [m[::2, ::2] for m in inverse_depths], camera.scaled(0.5, 0.5)
            )
            return half.flatten(0, 1)[self._upload(sources_in_half(inverse_depths[0]))[0]]
        first, second = (
            self.encode(self.prepare(*frame)) for frame in zip(images, inverse_depths, strict=True)
        )
        step = self.solve(first, second, camera)
        field = by_pixel(Upsampler(self.network, first, step).field(step.field))[:, :height, :width]
        return se3.scaled(field, 1 / first.scale)[0]
