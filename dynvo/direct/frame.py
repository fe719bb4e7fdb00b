"""One frame as tracking uses it, at the working resolution. Cells are counted row by row."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dynvo.camera import Camera
from dynvo.direct.noise import Noise
from dynvo.imaging.filters import blur, local_contrast
from dynvo.imaging.grid import CELL, CENTRE
from dynvo.runtime.native import kernels, threads

LEVELS = 3
BLOCK = 4  # the most textured pixel of each such square is a candidate for a sample


class Trace(NamedTuple):
    """K×N: where points land in a frame."""

    cells: np.ndarray  # outside the image, those of its nearest border
    inverse_depth: np.ndarray  # the points' own inverse depth
    inside: np.ndarray
    alike: np.ndarray  # the cell's depth and theirs could be one surface's


def _halve(kernel: Callable, image: np.ndarray, *options: bool) -> np.ndarray:
    half = np.empty((image.shape[0] // 2, image.shape[1] // 2), np.float32)
    kernel(image, *options, half, threads())
    return half


class Frame:
    def __init__(
        self,
        grey: np.ndarray,
        inverse_depth: np.ndarray,
        contrast: np.ndarray,
        camera: Camera,
        noise: Noise,
        time: float,
    ) -> None:
        """`grey` is blurred, with white at 1, and `contrast` is its `local_contrast`."""
        self.camera, self.time, self.noise = camera, time, noise
        self.grey, self.inverse_depth = grey, inverse_depth  # 1/metres, negative in holes

        # The pyramid. Each level's depth is half as fine as its brightness, which steadies its slopes.
        # Only the first keeps every hole, or a speckled depth would be all holes at the last.
        grey, inverse_depths = self.grey, [_halve(kernels.halve, self.inverse_depth, True)]
        contrasts = [contrast]
        for _ in range(1, LEVELS):
            grey = blur(_halve(kernels.halve, grey, False))
            contrasts.append(local_contrast(grey))
            inverse_depths.append(_halve(kernels.halve_measured, inverse_depths[-1]))

        self.grid = rows, columns = self.grey.shape[0] // CELL, self.grey.shape[1] // CELL
        self.owners = np.empty(self.grey.shape, np.int32)  # each pixel's cell
        self.cells = np.empty((3, rows * columns), np.float32)  # u, v, 1/Z
        self.points, self.measured = np.empty((rows * columns, 3), np.float32), np.empty(rows * columns, bool)
        cells = self.owners, self.cells, self.points, self.measured
        intrinsics = camera.fx, camera.fy, camera.cx, camera.cy
        kernels.assign_owners(self.inverse_depth, intrinsics, noise.inverse_depth, *cells, threads())
        self.view = kernels.View(
            self.grey, self.inverse_depth, contrasts, inverse_depths, *cells, intrinsics, noise.inverse_depth
        )
        self.mean_inverse_depth = float(self.cells[2].sum()) / len(self.points)

        blocks = self.grey.shape[0] // BLOCK, self.grey.shape[1] // BLOCK
        self._blocks = np.empty(blocks, np.int32), np.empty(blocks, np.float32)
        self._finding: kernels.Background | None = None

    def find_candidates(self) -> "kernels.Background":
        """Starts that on the other threads, for a caller who has Python to run before it needs them."""
        if self._finding is None:
            call = kernels.later.find_candidates(self.view, *self._blocks, 0)
            self._finding = kernels.Background([call], threads())
        return self._finding

    @cached_property
    def candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """Each block's best pixel, counted row by row, and its merit: 0 if it has none."""
        self.find_candidates().wait()
        pixels, merit = self._blocks
        if not self.noise.passive:  # these come first: blank walls still hold the depth term
            merit[::2, ::2] *= 1e12
        return pixels, merit

    def trace(self, motions: np.ndarray, points: np.ndarray) -> Trace:
        """K×4×4 motions take the points, N×3 or K×N×3, into this camera."""
        shape = len(motions), points.shape[-2]
        found = Trace(np.empty(shape, int), np.empty(shape, np.float32), *np.empty((2, *shape), bool))
        kernels.trace(self.view, motions, points.reshape(-1, shape[1], 3), *found)
        return found

    def at_centres(self, image: np.ndarray) -> np.ndarray:
        """Of an image at the working size: the pixel that stands for each cell."""
        return image[CENTRE::CELL, CENTRE::CELL].ravel()
