"""Rows of numbers with no names: matrices, one line of intrinsics, or DSO's camera.txt."""

from pathlib import Path

import numpy as np

from dynvo.datasets.calibration import kitti
from dynvo.datasets.calibration.rig import Optics, Rig
from dynvo.datasets.calibration.section import Section
from dynvo.datasets.text import NUMBER, Line, read_lines, read_rows
from dynvo.errors import InputError

DSO_MODELS = {"pinhole": "radtan", "radtan": "radtan", "equidistant": "fisheye", "kannalabrandt": "fisheye"}


def read(path: Path) -> list[Rig]:
    lines = list(read_lines(path))
    if lines and lines[0].fields[0].lower() in DSO_MODELS and len(lines[0].fields) > 4:
        return [_dso(path, lines)]
    lines = read_rows(path)
    rows = [line.floats(line.fields, len(lines[0].fields)) for line in lines]
    shape = len(rows), len(rows[0])
    if shape in ((2, 12), (4, 12), (5, 12)):  # KITTI's calib.txt without its labels
        return kitti.read(Section(str(path), {f"P{n}": row.tolist() for n, row in enumerate(rows[:4])}))
    numbers = np.concatenate(rows)
    if len(numbers) in (9, 12, 16) and (matrix := numbers.reshape(-1, 4 - (len(numbers) == 9)))[1, 0] == 0:
        is_projection = len(numbers) == 12
        return [Rig(str(path), Optics.rectified(matrix) if is_projection else Optics(matrix[:3, :3]))]
    if 1 in shape and len(numbers) in (4, 8, 9, 12):
        distortion = numbers[4:] if len(numbers) > 4 else None
        return [Rig(str(path), Optics.of(numbers[:4], distortion, is_model_known=len(numbers) != 8))]
    raise InputError(
        f"{path}: has {shape[0]} rows of {shape[1]} numbers; expected a 3×3 camera matrix, or one line "
        "of fx fy cx cy and perhaps k1 k2 p1 p2 k3"
    )


def _dso(path: Path, lines: list[Line]) -> Rig:
    """The model and intrinsics; the size; two lines on DSO's own output; and for stereo, the baseline."""
    name, *fields = lines[0].fields
    numbers = lines[0].floats(fields, max(len(fields), 4 if name.lower() == "pinhole" else 8))
    sides = lines[1].floats(lines[1].fields, 2) if len(lines) > 1 else None
    intrinsics = numbers[:4]
    if sides is not None and max(intrinsics[2:]) < 1:  # as fractions of the size
        intrinsics = intrinsics * np.tile(sides, 2) - [0, 0, 0.5, 0.5]
    optics = Optics.of(
        intrinsics,
        None if name.lower() == "pinhole" else numbers[4:],
        model=DSO_MODELS[name.lower()],
        size=None if sides is None else (int(sides[0]), int(sides[1])),
    )
    rig = Rig(str(path), optics)
    has_baseline = len(lines) > 4 and NUMBER.fullmatch(lines[4].text)
    return rig.with_baseline(float(lines[4].text)) if has_baseline else rig
