"""Trajectory files: TUM's, which dynvo writes, and the other forms in which ground truth comes."""

import re
from pathlib import Path

import numpy as np

from dynvo.datasets.stamps import UNITS, units_per_second
from dynvo.datasets.text import NUMBER, Line, numbers_in, read_rows, read_table, read_text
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
    if count < 8 or lines[0].has_decimal_commas:
        lines[0].floats(lines[0].fields, max(count, 8))  # names the fault
    order = _order_in_heading(lines) or (EUROC_ORDER if w_first or count == EUROC_COLUMNS else TUM_ORDER)
    cells = [line.fields for line in lines]
    for line in (line for line, row in zip(lines, cells, strict=True) if len(row) != count):
        raise line.error(f"found {len(line.fields)} numbers, not {count}")
    times, poses = _from_tum_rows(path, numbers_in(lines, [[row[n] for n in order] for row in cells], 8))
    return Truth(_in_seconds(times, frame_times), poses)


def _from_tum_rows(path: Path, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    table = table[np.unique(table[:, 0], return_index=True)[1]]
    if (wrong := ~_is_unit(table[:, 4:])).any():
        raise InputError(
            f"{path}: the row at {table[wrong][0, 0]} has no unit quaternion; "
            "the columns must be t tx ty tz qx qy qz qw, or be named in a heading"
        )
    return table[:, 0], from_rows(table[:, 1:])


def _is_unit(quaternions: np.ndarray) -> np.ndarray:
    return abs(np.linalg.norm(quaternions, axis=-1) - 1) <= 0.02


def _in_seconds(stamps: np.ndarray, frame_times: np.ndarray | None) -> np.ndarray:
    if frame_times is not None and len(frame_times):
        for unit in UNITS:
            if ((stamps / unit >= frame_times[0] - 1) & (stamps / unit <= frame_times[-1] + 1)).sum() > 1:
                return stamps / unit
    return stamps / units_per_second(stamps) if stamps.max() > 1e10 else stamps


def _order_in_heading(lines: list[Line]) -> list[int] | None:
    """The columns of t, x, y, z, qx, qy, qz and qw, from the last line above the rows that names them all."""
    first = lines[0]
    for text in reversed(read_text(first.path).splitlines()[: first.number - 1]):
        text = re.sub(r"\[.*?\]|\(.*?\)|[#%\"']", " ", text.lower()).strip().rstrip(",;")
        names = [name.strip() for name in re.split(r"[,;\t]" if re.search(r"[,;\t]", text) else r"\s+", text)]
        names = list(filter(None, names))[-len(first.fields) :]  # a comment may lead up to them
        axes = "".join(name[-1] if name[-1] in "wxyz" else "-" for name in names)
        for found in re.finditer("(?=(wxyz|xyzw))", axes):
            start, rest = found.start(), axes[: found.start()] + "----" + axes[found.start() + 4 :]
            cells = first.fields[start : start + 4]
            if "xyz" in rest and all(map(NUMBER.fullmatch, cells)) and _is_unit(np.array(cells, float)):
                time = next((n for n, name in enumerate(names) if "stamp" in name), 0)
                position = range(rest.index("xyz"), rest.index("xyz") + 3)
                return [time, *position, *(start + found[1].index(axis) for axis in "xyzw")]
    return None


def _from_matrices(lines: list[Line], frame_times: np.ndarray | None) -> Truth | None:
    """KITTI's form. None where the rows hold no rotation matrices."""
    if not all(map(NUMBER.fullmatch, lines[0].fields)):
        return None
    path, table = lines[0].path, numbers_in(lines, [line.fields for line in lines], len(lines[0].fields))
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
