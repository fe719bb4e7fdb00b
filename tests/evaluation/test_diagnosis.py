import numpy as np
import pytest
from recordings import pose
from scipy.spatial.transform import Rotation

from dynvo.evaluation.diagnosis import diagnose

WORLD = pose((3, -1, 2), (0.4, -1.1, 0.7))
PATHS = {
    "hand-held": [
        pose((np.sin(t), t / 2, t * t / 9), (np.sin(2 * t) / 4, t / 5, np.cos(t) / 6))
        for t in np.arange(60) / 20
    ],
    "a drive": [pose((t * t / 9, 0, 9 * t), (np.sin(5 * t) / 99, t / 40, 0)) for t in np.arange(30) / 10],
}


def noisy(path):
    random = np.random.default_rng(0)
    return np.array([each @ pose(*random.normal(0, [[0.004], [0.0005]], (2, 3))) for each in path])


def with_w_first(poses):
    misread = poses.copy()
    misread[:, :3, :3] = Rotation.from_quat(
        Rotation.from_matrix(poses[:, :3, :3]).as_quat(scalar_first=True)
    ).as_matrix()
    return misread


def scaled(poses, factor):
    return poses * np.where(np.arange(16).reshape(4, 4) % 4 == 3, [[factor]] * 3 + [[1]], 1)


@pytest.mark.parametrize("path", PATHS.values(), ids=PATHS)
@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda truth: scaled(truth, 0.2), "times its size: --depth-scale should be multiplied by 5"),
        (lambda truth: scaled(truth, 1000), "or the truth is not in metres"),
        (with_w_first, "w first"),
        (lambda truth: truth @ pose(rotation=(1.2, -1.2, 1.2)), "other axes"),
    ],
)
def test_one_mistake_is_named(path, mistake, cause):
    (note,) = diagnose(noisy(path), mistake(WORLD @ path), stereo=False)
    assert cause in note


@pytest.mark.parametrize("path", [*PATHS.values(), [np.eye(4)] * 30])
def test_a_truth_that_fits_gets_no_note(path):
    assert diagnose(noisy(path), WORLD @ path, stereo=True) == []


def test_a_few_millimetres_on_a_short_path_are_no_error_of_scale():
    short = scaled(np.array(PATHS["hand-held"]), 0.05)
    assert diagnose(short, scaled(short, 1.15), stereo=False) == []


def test_a_path_that_is_simply_wrong_is_not_blamed_on_the_truth():
    steps = np.random.default_rng(0).normal(0, 0.05, (60, 2, 3))
    assert diagnose(np.array([pose(*step) for step in steps]), np.array(PATHS["hand-held"]), True) == []
