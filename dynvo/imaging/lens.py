"""Between the caller's images and the smaller, undistorted ones that tracking works on."""

from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np

from dynvo.camera import Camera
from dynvo.imaging.grid import CELL
from dynvo.imaging.resampling import remap
from dynvo.runtime.native import kernels, threads

SMALLEST_SIDE = 4 * CELL
KNOTS = 64


def _nearest(places: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixel at each position in an image of this shape, counted row by row."""
    return remap(np.arange(shape[0] * shape[1], dtype=np.int32).reshape(shape), places, cv2.INTER_NEAREST)


class Lens:
    """Shrinks by a whole factor, dropping the few rows and columns at the end that fill no cell."""

    def __init__(self, camera: Camera, shape: tuple[int, ...], working_pixels: int) -> None:
        self.shape = shape[0], shape[1]
        self.factor = factor = max(1, round((shape[0] * shape[1] / working_pixels) ** 0.5))
        height, width = (max(SMALLEST_SIDE, side // (CELL * factor) * CELL) for side in self.shape)
        self.size = width, height
        self.zoom = np.maximum(1 / factor, np.divide(self.size, self.shape[::-1]))
        self.camera = replace(camera.scaled(*self.zoom.tolist()), distortion=None)
        self.given, self.distortion = camera, np.array(camera.distortion or [0.0] * 4)
        self.straight = self._map(self.camera, self.size).transpose(2, 0, 1).copy()
        places = self._map(camera, self.size)
        self.places = places.transpose(2, 0, 1).copy()  # 2×h×w: x and y in the caller's image
        self.sources = _nearest(places, self.shape)
        self.margin = np.outer([-1, 2], 1 / self.zoom).ravel()
        rim = places[:, 0, 0].max(), places[0, :, 1].max(), places[:, -1, 0].min(), places[-1, :, 1].min()
        self.view = np.clip(rim, 0, self.shape[::-1] * 2)  # left, top, right and bottom
        self.corner = np.tile(np.subtract(self.shape[::-1], 1.0), 2)

    def _map(self, source: Camera, size: tuple[int, int]) -> np.ndarray:
        """For each working pixel, its (x, y) in a distorted image with the source's intrinsics."""
        return cv2.initUndistortRectifyMap(
            source.matrix, self.distortion, np.eye(3), self.camera.matrix, size, cv2.CV_32FC2
        )[0]

    def image(self, image: np.ndarray, grey: bool = False) -> np.ndarray:
        """From uint8, grey or RGB."""
        width, height = self.size
        factor, covered = self.factor, image[: height * self.factor, : width * self.factor]
        if covered.shape[:2] != (height * factor, width * factor):  # it would have too few cells
            factor, image = 1, cv2.resize(covered, self.size, interpolation=cv2.INTER_AREA)
        planes = image.reshape(*image.shape[:2], -1)
        small = np.empty((height, width, 1 if grey else planes.shape[2]), np.uint8)
        kernels.shrink(planes, factor, small, threads())
        if self.given.distortion:
            kernels.resample(small, self.straight, small, threads())
        return small[..., 0] if small.shape[2] == 1 else small

    def depth(self, depth: np.ndarray) -> np.ndarray:
        """By the nearest pixel, since a mean across an edge is the depth of nothing."""
        return depth.reshape(-1, *depth.shape[2:]).take(self.sources, 0)

    def touched(self, mask: np.ndarray) -> np.ndarray:
        """The working pixels that take anything from the masked ones, or lie beside such a pixel."""
        reach = np.ones((4 * self.factor + 1,) * 2, np.uint8)
        return self.depth(cv2.dilate(np.ascontiguousarray(mask).view(np.uint8), reach)) > 0

    @cached_property
    def way_back(self) -> np.ndarray:
        """For each of the caller's pixels, its working pixel, counted row by row."""
        # Undistorting is slow and its result smooth, so it is interpolated between the knots of a grid.
        y, x = (np.linspace(0, side - 1, KNOTS) for side in self.shape)
        grid = np.dstack(np.meshgrid(x, y)).reshape(-1, 1, 2)
        knots = cv2.undistortPoints(grid, self.given.matrix, self.distortion, P=self.camera.matrix)
        places, pixels = knots.T.reshape(2, KNOTS, KNOTS).astype(np.float32), np.empty(self.shape, np.int32)
        kernels.nearest_by_knots(places, *self.size, pixels, threads())
        return pixels

    def boxes_round(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """K×4 boxes in the caller's image round K×N×3 points, and whether each set's middle is in view."""
        pixels = (points / np.maximum(points[..., 2:], 1e-3) @ self.camera.matrix.T)[..., :2]
        middle = pixels.mean(1)
        in_view = (points[..., 2] > 0).all(1) & ((middle > 0) & (middle < self.size)).all(1)
        x, y = np.rint(pixels).clip(0, np.subtract(self.size, 1)).astype(int).transpose(2, 0, 1)
        places = self.places[:, y, x]
        return np.vstack([places.min(2), places.max(2)]).T, in_view

    def at_border(self, boxes: np.ndarray) -> np.ndarray:
        """K×4: whether each side of these boxes in the caller's image is within half a cell of the view's."""
        return (boxes - self.view) * (1, 1, -1, -1) < CELL / 2 * self.factor

    def widened(self, boxes: np.ndarray) -> np.ndarray:
        """K×4 boxes in the caller's image: from the centres of every second working pixel to the edges."""
        return np.minimum(np.maximum(boxes + self.margin, 0), self.corner)
