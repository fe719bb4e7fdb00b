"""EuRoC's layout: mav0/cam0 and cam1, unrectified, with images named by their stamp in nanoseconds."""

from pathlib import Path

import numpy as np

from dynvo.camera import Imu
from dynvo.datasets.calibration import read_calibration
from dynvo.datasets.given import Given
from dynvo.datasets.images import numbered_images
from dynvo.datasets.sequence import FrameFiles, Sequence
from dynvo.datasets.text import read_rows, read_table
from dynvo.datasets.trajectory import checked_trajectory
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError


def recognises(folder: Path) -> bool:
    return (_root(folder) / "cam0/data").is_dir()


def read(folder: Path, given: Given) -> Sequence:
    root = _root(folder)
    sensors = root / "cam0/sensor.yaml", root / "cam1/sensor.yaml"
    rig = read_calibration(*sensors) if sensors[0].is_file() else None
    camera = given.camera(folder, rig.camera if rig else None, stereo=True)
    lefts, rights = numbered_images(root / "cam0/data"), numbered_images(root / "cam1/data")
    frames = [FrameFiles(ns / 1e9, lefts[ns], rights[ns]) for ns in sorted(lefts.keys() & rights.keys())]
    if not frames:
        raise InputError(f"{root}: no image in cam0/data has one with the same stamp in cam1/data")

    def truth() -> Truth | None:
        path = root / "state_groundtruth_estimate0/data.csv"
        if not (rig and path.is_file()):
            return None
        table = np.array([row.floats(row.fields[:8], 8) for row in read_rows(path)])[
            :, [0, 1, 2, 3, 5, 6, 7, 4]
        ]
        times, bodies = checked_trajectory(path, table, "rows must start with ns x y z qw qx qy qz")
        return Truth(times / 1e9, bodies @ np.linalg.inv(rig.left.pose))

    name = root.parent.name if root.name == "mav0" else root.name
    sequence = Sequence(name, camera, frames, truth, len(lefts.keys() ^ rights.keys()), rig=rig)
    if rig and (path := root / "imu0/data.csv").is_file():
        sequence.imu = Imu(rig.left.pose)
        sequence.imu_rows = lambda: iter([read_table(path, 7) / [1e9, 1, 1, 1, 1, 1, 1]])
    return sequence


def _root(folder: Path) -> Path:
    return folder / "mav0" if (folder / "mav0").is_dir() else folder
