"""Calibrated cameras as they are built: any lens, and for stereo, any relative pose."""

from dataclasses import dataclass, field

import numpy as np

from dynvo.camera import Camera
from dynvo.errors import InputError
from dynvo.geometry.se3 import is_rigid, rigid

RADIAL = ("radtan", "radial-tangential", "plumb_bob", "rational_polynomial", "none")
FISHEYE = ("equidistant", "equi", "fisheye")


@dataclass(frozen=True)
class Optics:
    """One camera."""

    matrix: np.ndarray  # 3×3
    model: str = "none"
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(4))  # in OpenCV's order
    size: tuple[int, int] | None = None  # width and height
    pose: np.ndarray = field(default_factory=lambda: np.eye(4))  # from a frame that the pair shares

    @property
    def fisheye(self) -> bool:
        return self.model in FISHEYE

    @property
    def bends(self) -> bool:
        return self.fisheye or bool(self.distortion.any())

    def fault(self) -> str | None:
        (fx, skew, _), (zero, fy, _), last = self.matrix
        if min(fx, fy) <= 0 or abs(skew) + abs(zero) > fx / 100 or last.tolist() != [0, 0, 1]:
            return "the camera matrix must be fx 0 cx, 0 fy cy, 0 0 1, with fx and fy above 0"
        if self.model not in (*RADIAL, *FISHEYE):
            return f"the lens model {self.model!r} is not supported; calibrate as radtan or equidistant"
        if len(self.distortion) not in ((4,) if self.fisheye else (4, 5, 8, 12, 14)):
            return f"{len(self.distortion)} distortion coefficients do not fit the lens model {self.model}"
        if not is_rigid(self.pose):
            return "the camera's pose is not a rotation and a translation"
        return None


@dataclass(frozen=True)
class Rig:
    source: str  # for messages
    left: Optics
    right: Optics | None = None

    def __post_init__(self) -> None:
        for optics in (self.left, self.right):
            if optics and (fault := optics.fault()):
                raise InputError(f"{self.source}: {fault}")
        x, y, z = -self.right_from_left[:3, 3]
        if x < np.hypot(y, z) - 1e-9:
            raise InputError(f"{self.source}: the second camera is not to the right of the first; swap them")

    @property
    def right_from_left(self) -> np.ndarray:
        return self.right.pose @ np.linalg.inv(self.left.pose) if self.right else np.eye(4)

    @property
    def camera(self) -> Camera:
        """The left one, without its lens."""
        (fx, _, cx), (_, fy, cy), _ = self.left.matrix.tolist()
        baseline = float(np.linalg.norm(self.right_from_left[:3, 3]))
        return Camera(fx, fy, cx, cy, baseline=baseline if baseline > 1e-9 else None)


def ros_pose(rotation: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """From the rectified left camera to the raw one that has this R and P."""
    if not (rotation.any() and projection[0, 0]):  # single cameras may leave them empty
        return np.eye(4)
    return rigid(rotation.T, rotation.T[:, 0] * projection[0, 3] / projection[0, 0])
