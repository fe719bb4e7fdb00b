"""Two frames with their true scene flow: what the network is trained and scored on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dynvo.camera import Camera
from dynvo.geometry.pinhole import backproject

Resample = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Pair:
    """Lengths are metres, or stereo baselines on FlyingThings3D. Truth lies on the first image's pixels."""

    images: list[np.ndarray]  # two, uint8, RGB or grey
    depths: list[np.ndarray]  # two, float32 as measured, with 0 for holes
    camera: Camera  # without distortion
    true_depth: np.ndarray  # H×W, NaN where unknown
    flow3d: np.ndarray  # H×W×3, from the point in the first camera to it in the second; NaN where unknown

    @property
    def flow2d(self) -> np.ndarray:
        return flow_2d(self.camera, self.true_depth, self.flow3d)

    def resampled(self, camera: Camera, smooth: Resample, nearest: Resample) -> "Pair":
        """As another camera in the same place has it. Flow in 3D needs no change, only picking."""
        images, depths = [*map(smooth, self.images)], [*map(nearest, self.depths)]
        return Pair(images, depths, camera, nearest(self.true_depth), nearest(self.flow3d))


def pixels_of(depth: np.ndarray) -> np.ndarray:
    """H×W×2: each pixel's (x, y)."""
    return np.dstack(tuple(np.indices(depth.shape, np.float32)[::-1]))


def points_of(camera: Camera, depth: np.ndarray, flow2d: np.ndarray | float = 0) -> np.ndarray:
    """H×W×3: the points at these depths, behind each pixel or where its flow ends. NaN in holes."""
    at = pixels_of(depth) + flow2d
    return backproject(camera, at[..., 0], at[..., 1], 1 / np.where(depth > 0, depth, np.nan))


def flow_2d(camera: Camera, depth: np.ndarray, flow3d: np.ndarray) -> np.ndarray:
    """H×W×2 pixels; NaN for a point that goes behind the camera."""
    moved = points_of(camera, depth) + flow3d
    focal, centre = camera.intrinsics.astype(np.float32).reshape(2, 2)
    return (
        moved[..., :2] / np.where(moved[..., 2:] > 0, moved[..., 2:], np.nan) * focal
        + centre
        - pixels_of(depth)
    )


def flow_3d(camera: Camera, depth: np.ndarray, flow2d: np.ndarray, later_depth: np.ndarray) -> np.ndarray:
    """`later_depth` is that of each pixel's point at the second time, stored at its first pixel."""
    return points_of(camera, later_depth, flow2d) - points_of(camera, depth)


def depth_of(disparity: np.ndarray, camera: Camera) -> np.ndarray:
    """float32, with NaN where the disparity is not a positive number."""
    known = (disparity > 0) & (disparity < np.inf)
    return (camera.fx * (camera.baseline or 0) / np.where(known, disparity, np.nan)).astype(np.float32)
