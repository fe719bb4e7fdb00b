"""Poses as rows of tx, ty, tz, qx, qy, qz, qw, and TUM's trajectory files."""

import re
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from dynvo.datasets.text import read_lines, read_table
from dynvo.errors import InputError

COLUMNS = "the columns must be t tx ty tz qx qy qz qw"


def rigid(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """…×4×4 from …×3×3 and …×3."""
    poses = np.zeros((*np.shape(translation)[:-1], 4, 4))
    poses[..., :3, :3], poses[..., :3, 3], poses[..., 3, 3] = rotation, translation, 1
    return poses


def is_rigid(pose: np.ndarray) -> bool:
    """To within the rounding of a typed matrix, and no mirror."""
    turn = pose[:3, :3]
    orthonormal = np.allclose(turn @ turn.T, np.eye(3), atol=0.01)
    return bool(orthonormal and np.linalg.det(turn) > 0 and np.allclose(pose[3], [0, 0, 0, 1]))


def poses_from_rows(rows: np.ndarray) -> np.ndarray:
    rows = np.array(rows, float)
    return rigid(Rotation.from_quat(rows[..., 3:]).as_matrix(), rows[..., :3])


def rows_from_poses(poses: np.ndarray, exact: bool = False) -> np.ndarray:
    """Unless the rotations are `exact`, the nearest true ones are found first, which takes far longer."""
    quaternions = Rotation.from_matrix(poses[..., :3, :3], assume_valid=exact).as_quat(canonical=True)
    return np.concatenate([poses[..., :3, 3], quaternions], -1)


def read_trajectory(path: Path) -> tuple[np.ndarray, np.ndarray]:
    table = read_table(path, 8)
    if re.search(r"q_?w\W+q_?x", (heading := next(read_lines(path))).text.lower()):
        raise heading.error(f"qw comes first; {COLUMNS}")
    return checked_trajectory(path, table, COLUMNS)


def checked_trajectory(path: Path, table: np.ndarray, advice: str) -> tuple[np.ndarray, np.ndarray]:
    """Times in rising order, and their poses, from rows in TUM's order."""
    table = table[np.unique(table[:, 0], return_index=True)[1]]
    wrong = abs(np.linalg.norm(table[:, 4:], axis=1) - 1) > 0.02
    if wrong.any():
        raise InputError(f"{path}: the row at {table[wrong][0, 0]} has no unit quaternion; {advice}")
    return table[:, 0], poses_from_rows(table[:, 1:])
