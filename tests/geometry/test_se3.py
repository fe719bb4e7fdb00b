"""The forms of a rigid motion, against scipy."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from dynvo.geometry import se3


@pytest.mark.parametrize("angle", [0, 1e-9, 0.3, 2.5, np.pi - 1e-6])
def test_each_form_gives_the_others(angle):
    rng = np.random.default_rng(0)
    axes = np.vstack([np.eye(3), rng.normal(size=(57, 3))]).reshape(4, 15, 3)
    turns, shifts = angle * axes / np.linalg.norm(axes, axis=-1, keepdims=True), rng.normal(size=axes.shape)
    rotations, matrices = Rotation.from_rotvec(turns), np.tile(np.eye(4), (4, 15, 1, 1))
    matrices[..., :3, :3], matrices[..., :3, 3] = rotations.as_matrix(), shifts
    vectors, poses = np.dstack([shifts, turns]), np.dstack([shifts, rotations.as_quat(canonical=True)])
    np.testing.assert_allclose(se3.from_vector(vectors), matrices, atol=1e-12)
    np.testing.assert_allclose(se3.to_vector(matrices), vectors, atol=1e-9)
    np.testing.assert_allclose(se3.from_rows(poses), matrices, atol=1e-12)
    np.testing.assert_allclose(se3.to_rows(matrices), poses, atol=1e-9)
    np.testing.assert_allclose(se3.inverse(matrices), np.linalg.inv(matrices), atol=1e-12)

    pivots = rng.normal(size=(15, 3))
    about = se3.about_pivots(pivots, shifts[0], turns[0])
    np.testing.assert_allclose(about[:, :3, :3], matrices[0, :, :3, :3], atol=1e-12)
    np.testing.assert_allclose(rotations[0].apply(pivots - shifts[0]) + about[:, :3, 3], pivots, atol=1e-12)
