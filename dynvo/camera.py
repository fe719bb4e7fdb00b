"""The pinhole camera. Axes are x right, y down, z forward; pixel (0, 0) is the first pixel's centre."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dynvo.errors import InputError


@dataclass(frozen=True, eq=False)
class Imu:
    """An IMU's place and noise. Its rows are seconds, then rad/s and m/s² along its own x, y and z."""

    T_camera_imu: np.ndarray  # 4×4, into the camera whose images are tracked
    gyroscope_noise: float = 2e-4  # rad/s/√Hz
    accelerometer_noise: float = 2e-3  # m/s²/√Hz
    gyroscope_walk: float = 2e-5  # of its bias, in rad/s²/√Hz
    accelerometer_walk: float = 3e-3  # m/s³/√Hz


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels, OpenCV's distortion (k1, k2, p1, p2, k3), and a stereo baseline in metres."""

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: Sequence[float] | None = None
    baseline: float | None = None

    def __post_init__(self) -> None:
        if not np.isfinite(self.intrinsics).all() or min(self.fx, self.fy) <= 0:
            raise InputError(f"intrinsics must be finite, with fx and fy above 0: got {self.intrinsics}")
        if self.baseline is not None and not 0 < self.baseline < np.inf:
            raise InputError(f"the baseline must be a positive number of metres: got {self.baseline}")
        if self.distortion is not None:
            values = tuple(np.ravel(self.distortion).astype(float).tolist())
            if len(values) not in (4, 5) or not np.isfinite(values).all():
                raise InputError(f"distortion must be k1, k2, p1, p2 and optionally k3: got {values}")
            object.__setattr__(self, "distortion", values if any(values) else None)

    @property
    def intrinsics(self) -> np.ndarray:
        return np.array([self.fx, self.fy, self.cx, self.cy], float)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    def scaled(self, x: float, y: float) -> "Camera":
        """The camera of an image resized by these factors."""
        cx, cy = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return Camera(self.fx * x, self.fy * y, cx, cy, self.distortion, self.baseline)
