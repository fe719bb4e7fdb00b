"""Pinhole projection on arrays. Leading axes broadcast."""

import numpy as np

from dynvo.camera import Camera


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
