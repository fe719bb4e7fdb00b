"""TUM's trajectory files."""

import re
from pathlib import Path

import numpy as np

from dynvo.datasets.text import read_lines, read_table
from dynvo.errors import InputError
from dynvo.geometry.se3 import from_rows

COLUMNS = "the columns must be t tx ty tz qx qy qz qw"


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
    return table[:, 0], from_rows(table[:, 1:])
