"""The ways in which a stereo calibration is often meant, or wrongly written. The images choose among them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dynvo.datasets.calibration.rig import Optics, Rig
from dynvo.geometry.se3 import rigid

R_OPTICAL_BODY = np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]])  # ROS's body axes: x forward, y left, z up


class Reading(NamedTuple):
    rig: Rig
    note: str = ""  # for the user, if it is chosen

    def noting(self, note: str) -> "Reading":
        return Reading(self.rig, f"{self.note}; {note}" if self.note else note)


def as_other(rig: Rig) -> Reading | None:
    """The cameras after rectification in place of those before it, or the other way round."""
    left, right = rig.left.other, rig.right and rig.right.other
    if not left or (rig.right and not right) or any(optics and optics.fault() for optics in (left, right)):
        return None
    T_other_left = left.T_camera_rig @ np.linalg.inv(rig.left.T_camera_rig)
    imu = rig.imu and replace(rig.imu, T_camera_imu=T_other_left @ rig.imu.T_camera_imu)
    note = "not rectified, so K and D are used" if left.is_distorted else "rectified already, so P is used"
    return Reading(replace(rig, left=left, right=right, imu=imu), f"the images are {note}")


def other_model(rig: Rig) -> Reading | None:
    """Four coefficients fit both lens models."""
    lenses = [optics.distortion for optics in (rig.left, rig.right) if optics]
    if not rig.right or not all(len(lens) == 4 and lens.any() for lens in lenses):
        return None
    model = "radtan" if rig.left.is_fisheye else "fisheye"
    other = replace(rig, left=replace(rig.left, model=model), right=replace(rig.right, model=model))
    return Reading(other, f"the images show that the lens model is {model}")


def other_poses(rig: Rig) -> Iterator[Reading]:
    assert rig.right and rig.baseline
    rotation, translation = rig.T_right_left[:3, :3], rig.T_right_left[:3, 3]
    if translation[0] > 0 or abs(translation[1]) > abs(translation[0]):  # not on the right, which is unusual
        note = "the images show that the calibration has "
        yield Reading(rig.with_pose(rigid(rotation, -translation)), note + "the wrong sign on its baseline")
        yield Reading(rig.with_pose(np.linalg.inv(rig.T_right_left)), note + "the inverse of the stereo pose")
        if not rig.imu:
            yield Reading(replace(rig, left=rig.right, right=rig.left), note + "its two cameras swapped")
    elif is_rectified(rig):
        for side, y in (("below", -1), ("above", 1)):
            T_right_left = rigid(np.eye(3), np.array([0, y * rig.baseline, 0]))
            yield Reading(rig.with_pose(T_right_left), f"the images show the second camera {side} the first")


def from_body_axes(left: Optics, right: Optics) -> Optics:
    """A ZED's raw right CameraInfo has its R in ROS's body axes, and the left focal length in its offset."""
    assert left.other and right.other
    rotation = R_OPTICAL_BODY @ right.T_camera_rig[:3, :3] @ R_OPTICAL_BODY.T
    offset = right.other.T_camera_rig[:3, 3] * right.other.matrix[0, 0] / left.other.matrix[0, 0]
    return replace(right, T_camera_rig=rigid(rotation, rotation @ offset))


def is_rectified(rig: Rig) -> bool:
    """Two equal pinhole cameras, with the second on the right."""
    assert rig.right and rig.baseline
    return (
        not (rig.left.is_distorted or rig.right.is_distorted)
        and np.allclose(rig.left.matrix, rig.right.matrix)
        and np.allclose(rig.T_right_left, rigid(np.eye(3), np.array([-rig.baseline, 0, 0])), atol=1e-6)
    )
