"""One frame as tracking uses it, at the working resolution. Cells are counted row by row."""

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from dynvo.camera import Camera
from dynvo.native import kernels, threads
from dynvo.result import STATIC, UNKNOWN
from dynvo.sceneflow.frames import Prepared, blur, local_contrast
from dynvo.sceneflow.projection import CELL

LEVELS = 3
BLOCK = 4  # the most textured pixel of each such square is a candidate for a sample
SMALL_HOLE = np.ones((7, 7), np.uint8)
SENSOR_NOISE = 0.002  # of a structured-light or time-of-flight sensor's inverse depth, in 1/metres
DISPARITY_NOISE = 0.2  # working pixels


class Trace(NamedTuple):
    """K×N: where points land in a frame."""

    cells: np.ndarray  # outside the image, those of its nearest border
    inverse: np.ndarray  # the points' own inverse depth
    inside: np.ndarray
    alike: np.ndarray  # the cell's depth and theirs could be one surface's


def _halve(image: np.ndarray, holes: bool) -> np.ndarray:
    half = np.empty((image.shape[0] // 2, image.shape[1] // 2), np.float32)
    kernels.halve(image, holes, half, threads())
    return half


class Frame:
    def __init__(self, prepared: Prepared, camera: Camera, stereo: bool, time: float) -> None:
        self.camera, self.time, self.stereo = camera, time, stereo
        self.velocity = np.zeros(6)  # the camera's twist a second, once the localiser has measured it
        self.grey, self.inverse = prepared.grey, prepared.inverse  # 1/metres, negative in holes
        self.noise = (
            DISPARITY_NOISE / (camera.fx * camera.baseline) if stereo and camera.baseline else SENSOR_NOISE
        )

        # The pyramid. Each level's depth is half as fine as its brightness, which steadies its slopes.
        grey, inverses = self.grey, [_halve(self.inverse, holes=True)]
        contrasts = [prepared.image[0] if len(prepared.image) == 1 else local_contrast(grey)]
        for _ in range(1, LEVELS):
            grey = blur(_halve(grey, holes=False))
            contrasts.append(local_contrast(grey))
            inverses.append(_halve(inverses[-1], holes=True))

        self.grid = rows, columns = self.grey.shape[0] // CELL, self.grey.shape[1] // CELL
        self.owners = np.empty(self.grey.shape, np.int32)  # each pixel's cell
        self.cells = np.empty((3, rows * columns), np.float32)  # u, v, 1/Z
        self.points, self.measured = np.empty((rows * columns, 3), np.float32), np.empty(rows * columns, bool)
        cells = self.owners, self.cells, self.points, self.measured
        intrinsics = camera.fx, camera.fy, camera.cx, camera.cy
        kernels.assign_owners(self.inverse, intrinsics, self.noise, *cells, threads())
        self.view = kernels.View(self.grey, self.inverse, contrasts, inverses, *cells, intrinsics, self.noise)
        self.nearness = float(self.cells[2].sum()) / len(self.points)  # the mean inverse depth

    @cached_property
    def candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """Each block's best pixel, counted row by row, and its merit: 0 if it has none."""
        blocks = self.grey.shape[0] // BLOCK, self.grey.shape[1] // BLOCK
        pixels, merit = np.empty(blocks, np.int32), np.empty(blocks, np.float32)
        kernels.find_candidates(self.view, pixels, merit, threads())
        if not self.stereo:  # these come first whatever their texture: blank walls still hold the depth term
            merit[::2, ::2] *= 1e12
        return pixels, merit

    def trace(self, motions: np.ndarray, points: np.ndarray) -> Trace:
        """K×4×4 motions take the points, N×3 or K×N×3, into this camera."""
        shape = len(motions), points.shape[-2]
        found = Trace(np.empty(shape, int), np.empty(shape, np.float32), *np.empty((2, *shape), bool))
        kernels.trace(self.view, motions, points.reshape(-1, shape[1], 3), *found)
        return found

    def paint(self, labels: np.ndarray) -> np.ndarray:
        """The cells' labels on their pixels. A hole in the depth is a mover's only if it is enclosed."""
        painted = labels.take(self.owners)
        if not ((labels != STATIC) & (labels != UNKNOWN)).any():
            return painted
        moving = (painted != STATIC) & (painted != UNKNOWN)
        closed = cv2.morphologyEx((moving & (self.inverse > 0)).view(np.uint8), cv2.MORPH_CLOSE, SMALL_HOLE)
        painted[moving & (closed == 0)] = UNKNOWN
        return painted
