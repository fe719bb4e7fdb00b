"""The forms of a rigid motion: 4×4, the network's 7 numbers, and 6. Leading axes are kept.

A frame takes dozens of these on a handful of motions, for which scipy's overhead is a tenth of its time.
"""

import numpy as np

from dynvo.native import kernels


def to_poses(motions: np.ndarray, scale: float = 1) -> np.ndarray:
    """The network's layout, [tx ty tz qx qy qz qw] in float32, with lengths multiplied by `scale`."""
    poses = np.empty((*motions.shape[:-2], 7), np.float32)
    kernels.to_poses(motions.reshape(-1, 4, 4), scale, poses.reshape(-1, 7))
    return poses


def to_matrices(poses: np.ndarray) -> np.ndarray:
    """The reverse of `to_poses`."""
    motions = np.empty((*poses.shape[:-1], 4, 4))
    kernels.to_matrices(poses.reshape(-1, 7), motions.reshape(-1, 4, 4))
    return motions


def to_vector(motions: np.ndarray) -> np.ndarray:
    """[translation, rotation vector]: the twist, to first order."""
    vectors = np.empty((*motions.shape[:-2], 6))
    kernels.to_vectors(motions.reshape(-1, 4, 4), vectors.reshape(-1, 6))
    return vectors


def from_vector(vectors: np.ndarray) -> np.ndarray:
    motions = np.empty((*vectors.shape[:-1], 4, 4))
    kernels.from_vectors(vectors.reshape(-1, 6), motions.reshape(-1, 4, 4))
    return motions


def about_pivots(pivots: np.ndarray, shifts: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """K×4×4 from K×3: each turns by its rotation vector, and shifts a point onto its pivot."""
    motions = np.empty((len(pivots), 4, 4))
    kernels.about_pivots(pivots, shifts, turns, motions)
    return motions


def undo(motions: np.ndarray) -> np.ndarray:
    """Their inverses."""
    inverses = np.empty(motions.shape)
    kernels.undo(motions.reshape(-1, 4, 4), inverses.reshape(-1, 4, 4))
    return inverses
