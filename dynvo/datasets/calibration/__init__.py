"""Calibration files. Each format is one module with `recognises(file)` and `read(file)`.

`read` gives a rig for each set-up in the file, such as each resolution. The images then show which one it is.
"""

from dataclasses import replace
from pathlib import Path

from dynvo.datasets.calibration import kalibr, kitti, named, open3d, opencv, orb_slam, plain, ros, zed
from dynvo.datasets.calibration.rig import Rig
from dynvo.datasets.calibration.section import INI, JSON, XML, YAML, Section, load
from dynvo.errors import InputError

FORMATS = (zed, kalibr, orb_slam, named, kitti, ros, open3d, opencv)


def read_calibration(*paths: Path) -> list[Rig]:
    """One file, or two: left and right, or OpenCV's intrinsics and extrinsics. An IMU's file may be added."""
    source = " and ".join(map(str, paths))
    files = [(path, load(path)) for path in paths]
    imus = [file for _, file in files if kalibr.describes_imu(file)]
    files = [(path, file) for path, file in files if file not in imus]
    if not files:
        raise InputError(f"{source}: describes only an IMU; give the camera's file too")
    if len(files) == 2 and any(opencv.holds_pose(file) for _, file in files):
        files = [(paths[0], _merged(source, files[0][1], files[1][1]))]
    found = [rigs for path, file in files for rigs in _read(path, file)]
    if len(found) == 1:
        rigs = found[0]
    elif (cameras := sum(1 + bool(rigs[0].right) for rigs in found)) == 2:
        rigs = [replace(found[0][0], source=source, right=found[1][0].left)]
    else:
        raise InputError(f"{source}: {cameras} cameras are described; give one, or a left and a right")
    for file in imus:
        rigs = [kalibr.with_imu(rig, file) for rig in rigs]
    return rigs


def _read(path: Path, file: Section) -> list[list[Rig]]:
    """More than one list where the file holds cameras one after the other."""
    for each in FORMATS:
        if each.recognises(file):
            return [each.read(file)]
    if path.suffix.lower() in YAML + JSON + XML + INI:
        advice = (
            "give the intrinsics' file too" if opencv.holds_pose(file) else "docs/data.md lists the formats"
        )
        raise file.error(f"has no camera_matrix, K, intrinsics or fx; {advice}")
    return [ros.read(camera) for camera in ros.ost_cameras(path)] or [plain.read(path)]


def _merged(source: str, first: Section, second: Section) -> Section:
    for name in first.values.keys() & second.values.keys():
        if isinstance(first.values[name], dict | list) and first.values[name] != second.values[name]:
            raise InputError(f"{source}: {name} is set twice, to different values")
    return Section(source, first.values | second.values)
