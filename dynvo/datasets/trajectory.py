"""Trajectory files: TUM's, which dynvo writes, and the other forms in which ground truth comes."""

from pathlib import Path

import numpy as np

from dynvo.datasets.stamps import UNITS, units_per_second
from dynvo.datasets.text import (
    NUMBER,
    Line,
    headings,
    named_columns,
    read_columns,
    read_rows,
    read_table,
    time_column,
)
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError
from dynvo.geometry.se3 import from_rows, rigid

TUM_ORDER, EUROC_ORDER = [0, 1, 2, 3, 4, 5, 6, 7], [0, 1, 2, 3, 5, 6, 7, 4]
EUROC_COLUMNS = 17
MATRIX_COLUMNS = (12, 13, 16, 17)  # 3×4 or 4×4 by rows, perhaps after a stamp


def read_trajectory(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Times in rising order and their poses, from rows of t tx ty tz qx qy qz qw."""
    return _from_tum_rows(path, read_table(path, 8))


def read_truth(path: Path, frame_times: np.ndarray | None = None, w_first: bool = False) -> Truth:
    """TUM's, EuRoC's or KITTI's rows, or whatever order a heading gives.

    `frame_times` settle the unit of the stamps, and are the times of rows that have none.
    """
    lines = read_rows(path)
    count = len(lines[0].fields)
    if count in MATRIX_COLUMNS and (truth := _from_matrices(lines, frame_times)):
        return truth
    order = _order_in_heading(lines[0]) or (EUROC_ORDER if w_first or count == EUROC_COLUMNS else TUM_ORDER)
    times, poses = _from_tum_rows(path, read_columns(lines, order))
    return Truth(_in_seconds(times, frame_times), poses)


def _from_tum_rows(path: Path, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    table = table[np.unique(table[:, 0], return_index=True)[1]]
    if (wrong := abs(np.linalg.norm(table[:, 4:], axis=1) - 1) > 0.02).any():
        raise InputError(
            f"{path}: the row at {table[wrong][0, 0]} has no unit quaternion; "
            "the columns must be t tx ty tz qx qy qz qw, or be named in a heading"
        )
    return table[:, 0], from_rows(table[:, 1:])


def _in_seconds(stamps: np.ndarray, frame_times: np.ndarray | None) -> np.ndarray:
    if frame_times is not None and len(frame_times):
        for unit in UNITS:
            if ((stamps / unit >= frame_times[0] - 1) & (stamps / unit <= frame_times[-1] + 1)).sum() > 1:
                return stamps / unit
    return stamps / units_per_second(stamps) if stamps.max() > 1e10 else stamps


def _order_in_heading(first: Line) -> list[int] | None:
    """The columns of t, x, y, z, qx, qy, qz and qw."""
    for names in headings(first):
        if names.count("x") == 2:  # as in x y z w x y z: the position comes first
            names = [f"q{name}" if name == "w" or name in names[:n] else name for n, name in enumerate(names)]
        rotation = named_columns(names, ".*", "xyzw")
        others = ["" if n in rotation else name for n, name in enumerate(names)]
        if rotation and (position := named_columns(others, "|[pt].*|.*pos.*") or named_columns(others, ".*")):
            return [time_column(names), *position, *rotation]
    return None


def _from_matrices(lines: list[Line], frame_times: np.ndarray | None) -> Truth | None:
    """KITTI's form. None where the rows hold no rotation matrices."""
    if not all(map(NUMBER.fullmatch, lines[0].fields)):
        return None
    path, table = lines[0].path, read_columns(lines, list(range(len(lines[0].fields))))
    has_stamps = table.shape[1] % 2
    matrices = table[:, has_stamps : has_stamps + 12].reshape(-1, 3, 4)
    if not np.allclose(matrices[..., :3] @ matrices[..., :3].mT, np.eye(3), atol=0.01):
        return None
    poses = rigid(matrices[..., :3], matrices[..., 3])
    if has_stamps:
        stamps, firsts = np.unique(table[:, 0], return_index=True)
        return Truth(_in_seconds(stamps, frame_times), poses[firsts])
    for listed in (path.with_name("times.txt"), path.parent.parent / "sequences" / path.stem / "times.txt"):
        if listed.is_file() and len(read_rows(listed)[0].fields) == 1:
            times = read_table(listed, 1)[: len(poses), 0]
            times /= units_per_second(times)
            is_relative = frame_times is not None and frame_times[-1] < times[0]  # as in KITTI's own layout
            return Truth(times - times[0] * is_relative, poses[: len(times)])
    if frame_times is None or len(frame_times) != len(poses):
        raise InputError(
            f"{path}: is in KITTI's format, which has no stamps, and its {len(poses)} rows are not one for "
            "each frame of the run; put the recording's times.txt beside it"
        )
    return Truth(frame_times, poses)
