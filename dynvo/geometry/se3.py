"""SE(3) on arrays: 4×4 matrices, rows of [tx ty tz qx qy qz qw], and 6-vectors. Leading axes are kept.

`T_a_b` takes points from frame b into frame a, so it is also b's pose in a.

A frame takes dozens of these on a handful of motions, for which scipy's overhead is a tenth of its time.
"""

import numpy as np

import dynvo._geometry as _geometry

CROSSES = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)  # the skew matrices of the three axes


def to_rows(motions: np.ndarray) -> np.ndarray:
    """Rows of 7, as in TUM's files and the network's field. The quaternion has length 1, and qw >= 0."""
    rows = np.empty((*motions.shape[:-2], 7))
    _geometry.to_rows(motions.reshape(-1, 4, 4), rows.reshape(-1, 7))
    return rows


def to_field(motions: np.ndarray, scale: float = 1) -> np.ndarray:
    """`to_rows` as the network takes them: float32, with lengths multiplied by `scale`."""
    rows = to_rows(motions)
    rows[..., :3] *= scale
    return rows.astype(np.float32)


def from_rows(rows: np.ndarray) -> np.ndarray:
    """The quaternion may have any length."""
    motions = np.empty((*rows.shape[:-1], 4, 4))
    _geometry.from_rows(rows.reshape(-1, 7), motions.reshape(-1, 4, 4))
    return motions


def to_vector(motions: np.ndarray) -> np.ndarray:
    """[translation, rotation vector]: the twist, to first order."""
    vectors = np.empty((*motions.shape[:-2], 6))
    _geometry.to_vectors(motions.reshape(-1, 4, 4), vectors.reshape(-1, 6))
    return vectors


def from_vector(vectors: np.ndarray) -> np.ndarray:
    motions = np.empty((*vectors.shape[:-1], 4, 4))
    _geometry.from_vectors(vectors.reshape(-1, 6), motions.reshape(-1, 4, 4))
    return motions


def about_pivots(pivots: np.ndarray, translations: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    """K×4×4 from K×3: each rotates by its rotation vector, and moves a point onto its pivot."""
    motions = np.empty((len(pivots), 4, 4))
    _geometry.about_pivots(pivots, translations, rotations, motions)
    return motions


def inverse(motions: np.ndarray) -> np.ndarray:
    inverses = np.empty(motions.shape)
    _geometry.inverse(motions.reshape(-1, 4, 4), inverses.reshape(-1, 4, 4))
    return inverses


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


def rigid(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """…×4×4 from …×3×3 and …×3."""
    poses = np.zeros((*np.shape(translation)[:-1], 4, 4))
    poses[..., :3, :3], poses[..., :3, 3], poses[..., 3, 3] = rotation, translation, 1
    return poses


def is_rigid(pose: np.ndarray) -> bool:
    """To within the rounding of a typed matrix, and no mirror."""
    rotation = pose[:3, :3]
    orthonormal = np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01)
    return bool(orthonormal and np.linalg.det(rotation) > 0 and np.allclose(pose[3], [0, 0, 0, 1]))
