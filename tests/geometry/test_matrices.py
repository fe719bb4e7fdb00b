"""Small matrices, against LAPACK."""

import numpy as np
import pytest
from scipy.linalg import eigh

from dynvo.geometry.matrices import generalised_eigh, inverted


def definite(rng, *shape):
    """With axes of very different units, as a twist's information has."""
    roots = rng.normal(size=(*shape, 9)) * 10 ** rng.uniform(-2, 3, (*shape, 1))
    return roots @ roots.mT


@pytest.mark.parametrize("size", [1, 3, 6])
def test_inverses(size):
    matrices = definite(np.random.default_rng(size), 4, 5, size)
    np.testing.assert_allclose(inverted(matrices), np.linalg.inv(matrices), rtol=1e-7)


@pytest.mark.parametrize("size", range(1, 7))
@pytest.mark.parametrize("rank", [0, 1, 6])
def test_generalised_eigenvectors(size, rank):
    rng = np.random.default_rng(size)
    b = definite(rng, size)
    root = np.linalg.cholesky(b) @ rng.normal(size=(size, rank))
    a = root * rng.choice([-1, 1], rank) @ root.T
    values, vectors = generalised_eigh(a, b)
    np.testing.assert_allclose(np.sort(values), eigh(a, b)[0], atol=1e-7)
    np.testing.assert_allclose(vectors.T @ b @ vectors, np.eye(size), atol=1e-7)
    np.testing.assert_allclose(vectors.T @ a @ vectors, np.diag(values), atol=1e-7)
