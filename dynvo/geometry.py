"""Rigid motions as 4×4 arrays, and pinhole projection, in numpy. Leading axes broadcast."""

import numpy as np

from dynvo.camera import Camera

CROSSES = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)  # those of the three axes


def skew(vectors: np.ndarray) -> np.ndarray:
    """The matrices that take cross products with these vectors."""
    return (vectors @ CROSSES).reshape(*vectors.shape, 3)


def adjoint(motions: np.ndarray) -> np.ndarray:
    """6×6: takes a twist in the frame that a motion starts from to the frame that it ends in."""
    matrices = np.zeros((*motions.shape[:-2], 6, 6))
    matrices[..., :3, :3] = matrices[..., 3:, 3:] = motions[..., :3, :3]
    matrices[..., :3, 3:] = skew(motions[..., :3, 3]) @ motions[..., :3, :3]
    return matrices


def transform(motion: np.ndarray, points: np.ndarray) -> np.ndarray:
    """N×3 points, in their own precision."""
    motion = motion.astype(points.dtype)
    return points @ motion[..., :3, :3].mT + motion[..., None, :3, 3]


def backproject(camera: Camera, u: np.ndarray, v: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    z = 1 / inverse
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
