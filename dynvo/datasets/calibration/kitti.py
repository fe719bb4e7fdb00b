"""KITTI's calib.txt and calib_cam_to_cam.txt. Cameras 0 and 1 are grey, and 2 and 3 are colour."""

from dataclasses import replace

import numpy as np

from dynvo.datasets.calibration import opencv
from dynvo.datasets.calibration.rig import Optics, Rig
from dynvo.datasets.calibration.section import Section
from dynvo.geometry.se3 import rigid


def recognises(file: Section) -> bool:
    """OpenCV's files have P1 and P2 too, but beside the raw cameras."""
    is_opencvs = opencv.holds_pose(file) or opencv.recognises(file)
    return any(_has_camera(file, number) for number in range(4)) and not is_opencvs


def read(file: Section) -> list[Rig]:
    lefts = [left for left in (0, 2) if all(_has_camera(file, number) for number in (left, left + 1))]
    return [pair(file, left) for left in lefts or [1 if _has_camera(file, 1) else 2]]


def pair(file: Section, left: int) -> Rig:
    """Rectified. The cameras before rectification, where the file has them, are its `other` ones."""
    return Rig(file.source, _optics(file, left), _optics(file, left + 1), is_colour=left == 2)


def T_camera_cam0(file: Section, number: int, rectified: bool) -> np.ndarray:
    """From the unrectified camera 0, to which the lidar is calibrated."""
    if not rectified:
        return rigid(file.array((3, 3), f"R_0{number}"), file.array((3,), f"T_0{number}"))
    rotation = file.array((3, 3), "R_rect_00", "R_rect", "R0_rect")
    return T_camera_rectified0(file, number) @ rigid(rotation, np.zeros(3))


def T_camera_rectified0(file: Section, number: int) -> np.ndarray:
    """From the rectified camera 0, in which KITTI's poses and labels are given, to another rectified one."""
    projection = _projection(file, number)
    return rigid(np.eye(3), np.linalg.solve(projection[:, :3], projection[:, 3]))


def _has_camera(file: Section, number: int) -> bool:
    return file.has(f"P{number}", f"P_rect_0{number}")


def _projection(file: Section, number: int) -> np.ndarray:
    return file.array((3, 4), f"P{number}", f"P_rect_0{number}")


def _optics(file: Section, number: int) -> Optics:
    size = file.sides(f"S_rect_0{number}") if file.has(f"S_rect_0{number}") else None
    projection = _projection(file, number)
    projection[1:, 3] = 0  # a millimetre or so, which the pair is rectified without
    optics = Optics.rectified(projection, size)
    if not file.has(f"K_0{number}"):
        return optics
    raw = Optics(
        file.array((3, 3), f"K_0{number}"),
        distortion=file.array((5,), f"D_0{number}"),
        size=file.sides(f"S_0{number}"),
        T_camera_rig=T_camera_cam0(file, number, rectified=False),
    )
    return replace(optics, other=raw)
