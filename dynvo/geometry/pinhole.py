"""Pinhole projection on arrays. Leading axes broadcast."""

import numpy as np

from dynvo.camera import Camera
from dynvo.geometry.matrices import inverted
from dynvo.geometry.se3 import from_vector, skew


def backproject(camera: Camera, u: np.ndarray, v: np.ndarray, inverse_depth: np.ndarray) -> np.ndarray:
    z = 1 / inverse_depth
    return np.stack(
        [(u - camera.cx) / camera.fx * z, (v - camera.cy) / camera.fy * z, z], -1, dtype=np.float32
    )


def project(camera: Camera, motion: np.ndarray, points: np.ndarray) -> np.ndarray:
    """3×N: (u, v, 1/Z) of N×3 points after the motion. Those behind the camera land far outside."""
    lens = (camera.matrix @ motion[..., :3, :]).astype(np.float32)
    seen = lens[..., :3] @ points.mT + lens[..., 3:]
    seen[..., 2, :] = 1 / np.maximum(seen[..., 2, :], 1e-3)
    seen[..., :2, :] *= seen[..., 2:, :]
    return seen


def orbit(points: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """4×4: this small translation, with the rotation that best keeps the N×3 points on their rays."""
    inverse_ranges = np.vecdot(points, points)[:, None] ** -0.5
    rays = points * inverse_ranges
    normal = 1.001 * len(rays) * np.eye(3) - rays.T @ rays  # a single ray leaves the roll about it free
    turn = inverted(normal) @ skew(shift) @ (rays * inverse_ranges).sum(0)
    return from_vector(np.append(shift, turn))
