"""Small matrices, for which LAPACK's overhead is most of the time. Leading axes are kept."""

import numpy as np

import dynvo._geometry as _geometry

EYE3, EYE6 = np.eye(3), np.eye(6)


def inverted(matrices: np.ndarray) -> np.ndarray:
    """Of positive definite ones, such as covariances."""
    inverses = np.array(matrices, float, order="C")
    _geometry.invert_definite(inverses.reshape(-1, *inverses.shape[-2:]))
    return inverses


def generalised_eigh(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values and columns v of a v = value b v, with vᵀ b v = 1. `b` is positive definite."""
    values, vectors = np.empty(len(a)), np.empty(a.shape)
    _geometry.generalised_eigh(a, b, values, vectors)
    return values, vectors
