"""The static surface that one view shows, as points."""

from typing import NamedTuple

import cv2
import numpy as np

from dynvo.camera import Camera
from dynvo.errors import ConfigError
from dynvo.geometry.pinhole import backproject
from dynvo.result import STATIC

NEW_VIEW = 0.1  # a rotation in radians, or a translation as a share of the scene's depth
VIEW_SECONDS = 1.0  # after which a camera at rest takes another view: a mover may have left
REACH = 3  # times the median depth: further points are too noisy
VOXEL = 1 / 150  # of the median depth
EDGE = 1.2  # the ratio of depths round a pixel that makes it an edge, where sensors smear two surfaces
GRAZING = 0.1  # the least cosine between a normal and its ray
AROUND = np.ones((5, 5), np.uint8)


class Surface(NamedTuple):
    pixels: np.ndarray  # N, counted row by row
    points: np.ndarray  # N×3, in the camera
    normals: np.ndarray  # N×3, unit vectors towards the camera


def median_depth(depth: np.ndarray) -> float:
    """0 where there is no depth."""
    sample = depth[::4, ::4]
    return float(np.median(known)) if (known := sample[sample > 0]).size else 0.0


def novelty(T_earlier_camera: np.ndarray, seconds: float, depth: float) -> float:
    """How much a view differs from an earlier one of this median depth. At 1 it is worth keeping."""
    moved = np.linalg.norm(T_earlier_camera[:3, 3]) / depth + np.linalg.norm(T_earlier_camera[:2, 2])
    return float(moved / NEW_VIEW + seconds / VIEW_SECONDS)


def static_surface(camera: Camera, depth: np.ndarray, labels: np.ndarray, step: int) -> Surface:
    """From every `step`th pixel, but for those near movers, holes and edges. `depth` is float32 metres."""
    clean = cv2.dilate((labels != STATIC).view(np.uint8), AROUND, iterations=2) == 0
    clean &= (cv2.dilate(depth, AROUND) < EDGE * cv2.erode(depth, AROUND)) & (
        depth < REACH * median_depth(depth)
    )
    v, u = (step * index for index in np.nonzero(clean[::step, ::step]))
    # On a plane, inverse depth is linear in u and v, and its three coefficients give the normal.
    inverse_depth, pixels = 1 / np.maximum(depth, 1e-3), v * depth.shape[1] + u
    by_u, by_v = (cv2.Sobel(inverse_depth, -1, x, 1 - x, ksize=5, scale=1 / 128).take(pixels) for x in (1, 0))
    own = inverse_depth.take(pixels)
    ahead = own - (u - camera.cx) * by_u - (v - camera.cy) * by_v
    # As 3×N, since numpy is slow along short rows.
    normals = -np.stack([camera.fx * by_u, camera.fy * by_v, ahead], dtype=np.float32)
    normals /= np.linalg.norm(normals, axis=0)
    points = backproject(camera, u, v, own).T.copy()
    facing = np.flatnonzero(-(normals * points).sum(0) > GRAZING * np.linalg.norm(points, axis=0))
    return Surface(pixels[facing], points.take(facing, 1).T, normals.take(facing, 1).T)


def check_voxel(size: float | None) -> None:
    if size is not None and not 1e-4 <= size < np.inf:
        raise ConfigError(f"the voxel size must be 0.0001 metres or more: got {size}")


def voxel_keys(points: np.ndarray, size: float) -> np.ndarray:
    """One integer for each voxel: 21 bits an axis, so keys repeat only after two million voxels."""
    x, y, z = (np.floor(points / size).astype(np.int64) & (1 << 21) - 1).T
    return x << 42 | y << 21 | z
