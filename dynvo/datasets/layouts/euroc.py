"""EuRoC's layout, which TUM-VI shares: mav0/cam0 and cam1, unrectified, with stamps in nanoseconds."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dynvo.datasets.calibration import read_calibration
from dynvo.datasets.calibration.rig import Rig
from dynvo.datasets.images import list_images
from dynvo.datasets.imu import in_order
from dynvo.datasets.layouts.timing import pair_files
from dynvo.datasets.recording import Given, Recording
from dynvo.datasets.stamps import units_per_second
from dynvo.datasets.text import headings, named_columns, read_columns, read_rows, time_column
from dynvo.datasets.trajectory import read_truth
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError

OPTIONS = ("rate",)
TRUTH = ("state_groundtruth_estimate0/data.csv", "mocap0/data.csv")  # both are of the IMU


def recognises(path: Path) -> bool:
    return all((_root(path) / f"cam{number}/data").is_dir() for number in (0, 1))


def read(folder: Path, given: Given) -> Recording:
    root = _root(folder)
    top = root.parent if root.name == "mav0" else root
    lefts, rights = (list_images(root / f"cam{number}/data") for number in (0, 1))
    if not (lefts and rights):
        raise InputError(f"{root}: cam0/data and cam1/data must both hold images")
    paired = pair_files(root, lefts, rights, None, given.rate)
    rigs = _rigs(root, top, given)

    def truth() -> Truth | None:
        path = next((root / name for name in TRUTH if (root / name).is_file()), None)
        imu = next((rig.imu for rig in (*rigs, *given.calibration) if rig.imu), None)
        if not (path and imu):
            return None
        of_imu = read_truth(path, np.array([frame.time for frame in paired.frames]), w_first=True)
        return Truth(of_imu.times, of_imu.poses @ np.linalg.inv(imu.T_camera_imu))

    recording = paired.recording(top.name, rigs, truth)
    if (root / "imu0/data.csv").is_file() and not given.rate:  # which would put the images on another clock
        recording.imu_rows = lambda: _imu_rows(root / "imu0/data.csv")
    return recording


def _imu_rows(path: Path) -> Iterator[np.ndarray]:
    lines, order = read_rows(path), list(range(7))
    for names in headings(lines[0]):
        if (
            len(named := named_columns(names, "(w|g|omega|ang).*") + named_columns(names, "(a(?!ng)|lin).*"))
            == 6
        ):
            order = [time_column(names), *named]
    rows = read_columns(lines, order)
    rows[:, 0] /= units_per_second(rows[:, 0])
    yield in_order(rows)


def _rigs(root: Path, top: Path, given: Given) -> list[Rig]:
    left, right, imu = (root / name / "sensor.yaml" for name in ("cam0", "cam1", "imu0"))
    if left.is_file():
        return read_calibration(left, right, *filter(Path.is_file, [imu]))
    return given.rigs_beside(top, [root, top / "dso"])  # TUM-VI's Kalibr files are in the last


def _root(folder: Path) -> Path:
    return folder / "mav0" if (folder / "mav0").is_dir() else folder
