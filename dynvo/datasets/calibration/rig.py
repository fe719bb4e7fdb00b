"""Calibrated cameras as they are built: any lens, and for stereo, any relative pose."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import cv2
import numpy as np

from dynvo.camera import Camera, Imu
from dynvo.errors import InputError
from dynvo.geometry.se3 import is_rigid, rigid

RADIAL = ("radtan", "radial-tangential", "plumb_bob", "rational_polynomial", "none")
FISHEYE = ("equidistant", "equi", "fisheye")
MIN_FOCAL_LENGTH = 5  # pixels; less is a placeholder, or a fraction of the image's size

Size = tuple[int, int]  # width and height


@dataclass(frozen=True, eq=False)
class Optics:
    """One camera."""

    matrix: np.ndarray  # 3×3
    model: str = "radtan"
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(4))  # in OpenCV's order
    size: Size | None = None
    T_camera_rig: np.ndarray = field(default_factory=lambda: np.eye(4))  # the rig's frame is any shared one
    other: "Optics | None" = None  # the same camera after rectification, or before it if this is after
    is_model_known: bool = True  # false for four coefficients that may be either model's
    topic: str | None = None  # of its images in a bag

    @classmethod
    def of(cls, intrinsics: Any, distortion: Any = None, **rest: Any) -> Self:
        """From fx, fy, cx, cy."""
        fx, fy, cx, cy = intrinsics
        lens = np.zeros(4) if distortion is None else np.array(distortion, float)
        return cls(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1.0]]), distortion=lens, **rest)

    @classmethod
    def rectified(cls, projection: np.ndarray, size: Size | None = None) -> Self:
        """From a 3×4 projection matrix P. The rig's frame is the rectified camera whose P has no offset."""
        x, y = projection[:2, 3] / np.maximum(projection.diagonal()[:2], 1e-9)
        offset = np.array([x, 0, 0] if abs(x) >= abs(y) else [0, y, 0])
        return cls(projection[:, :3], size=size, T_camera_rig=rigid(np.eye(3), offset))

    def with_rectification(self, rotation: np.ndarray, projection: np.ndarray) -> Self:
        """Takes its pose from R and P, as OpenCV's stereoRectify and ROS give them."""
        if not (rotation.any() and projection[0, 0]):  # a single camera may leave them empty
            return self
        after = self.rectified(projection, self.size)
        return replace(self, T_camera_rig=rigid(rotation.T, np.zeros(3)) @ after.T_camera_rig, other=after)

    @property
    def is_fisheye(self) -> bool:
        return self.model in FISHEYE

    @property
    def is_distorted(self) -> bool:
        return self.is_fisheye or bool(self.distortion.any())

    def undistorted(self, pixels: np.ndarray) -> np.ndarray:
        """N×3: the ray of each of N×2 pixels, with z = 1."""
        model: Any = cv2.fisheye if self.is_fisheye else cv2
        packed = np.ascontiguousarray(pixels).reshape(-1, 1, 2)  # cv2.fisheye misreads a strided array
        points = model.undistortPoints(packed, self.matrix, self.distortion).reshape(-1, 2)
        return np.column_stack([points, np.ones(len(points), points.dtype)])

    def fault(self) -> str | None:
        (fx, skew, _), (zero, fy, _), last = self.matrix
        if min(fx, fy) <= 0 or abs(skew) + abs(zero) > fx / 100 or last.tolist() != [0, 0, 1]:
            return "the camera matrix must be fx 0 cx, 0 fy cy, 0 0 1, with fx and fy above 0"
        if min(fx, fy) < MIN_FOCAL_LENGTH:
            return f"a focal length of {fx:g} is a placeholder or not in pixels"
        if self.model not in (*RADIAL, *FISHEYE):
            return f"the lens model {self.model!r} is not supported; calibrate as radtan or equidistant"
        if len(self.distortion) not in ((4,) if self.is_fisheye else (4, 5, 8, 12, 14)):
            return f"{len(self.distortion)} distortion coefficients do not fit the lens model {self.model}"
        if not is_rigid(self.T_camera_rig):
            return "the camera's pose is not a rotation and a translation"
        return None


@dataclass(frozen=True, eq=False)
class Rig:
    """`left` is the first camera, whose path is tracked. The second may be on any side of it."""

    source: str  # for messages
    left: Optics
    right: Optics | None = None
    imu: Imu | None = None  # with its pose in `left`
    imu_clock_offset: float = 0  # seconds: a moment's stamp from the IMU, minus that from the camera
    imu_topic: str | None = None  # in a bag
    depth_scale: float | None = None  # units per metre
    is_colour: bool | None = None  # where a file holds both a grey and a colour pair

    def __post_init__(self) -> None:
        for optics in (self.left, self.right):
            if optics and (fault := optics.fault()):
                raise InputError(f"{self.source}: {fault}")
        if self.imu and not is_rigid(self.imu.T_camera_imu):
            raise InputError(f"{self.source}: the IMU's pose is not a rotation and a translation")
        if self.depth_scale is not None and self.depth_scale <= 0:
            raise InputError(f"{self.source}: its depth scale must be above 0")

    @property
    def T_right_left(self) -> np.ndarray:
        return self.right.T_camera_rig @ np.linalg.inv(self.left.T_camera_rig) if self.right else np.eye(4)

    @property
    def baseline(self) -> float | None:
        length = float(np.linalg.norm(self.T_right_left[:3, 3]))
        return length if length > 1e-9 else None

    @property
    def camera(self) -> Camera:
        """The left one, without its lens."""
        (fx, _, cx), (_, fy, cy), _ = self.left.matrix.tolist()
        return Camera(fx, fy, cx, cy, baseline=self.baseline)

    def with_pose(self, T_right_left: np.ndarray) -> Self:
        """A rig with one camera gains a second one like it."""
        right = replace(self.right or self.left, T_camera_rig=T_right_left @ self.left.T_camera_rig)
        return replace(self, right=right)

    def with_baseline(self, baseline: float) -> Self:
        """The second camera keeps its direction. Where it has none, it is put on the right."""
        T_right_left = self.T_right_left
        direction = T_right_left[:3, 3] / self.baseline if self.baseline else np.array([-1.0, 0, 0])
        return self.with_pose(rigid(T_right_left[:3, :3], baseline * direction))
