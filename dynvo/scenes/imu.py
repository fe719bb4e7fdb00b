"""An IMU that rides with a generated scene's camera."""

import numpy as np

from dynvo.camera import Imu
from dynvo.geometry.se3 import inverse, to_vector
from dynvo.scenes.scene import Path, poses_at

DOWN = np.array([0, 9.807, 0])  # gravity in the scene's axes, m/s²
STEP = 1e-3  # seconds, of the finite differences
GYROSCOPE_BIAS, ACCELEROMETER_BIAS = 0.01, 0.05  # sigmas at the start: rad/s and m/s²


def imu_rows(path: Path, imu: Imu, times: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
    """N×7 at evenly spaced times, for a camera on this path. `rng` adds noise and wandering biases."""
    paths = np.array([path], float)
    before, now, after = (
        np.array([poses_at(paths, time)[0] for time in times + shift]) @ imu.T_camera_imu
        for shift in (-STEP, 0, STEP)
    )
    rates = to_vector(inverse(before) @ after)[:, 3:] / (2 * STEP)
    forces = np.einsum("nij,ni->nj", now[:, :3, :3], (before - 2 * now + after)[:, :3, 3] / STEP**2 - DOWN)
    values = np.hstack([rates, forces])
    if rng is not None:
        root = np.sqrt(times[1] - times[0])
        white, walk = rng.normal(size=(2, len(times), 6))
        values += white * np.repeat([imu.gyroscope_noise, imu.accelerometer_noise], 3) / root
        values += walk.cumsum(0) * np.repeat([imu.gyroscope_walk, imu.accelerometer_walk], 3) * root
        values += rng.normal(size=6) * np.repeat([GYROSCOPE_BIAS, ACCELEROMETER_BIAS], 3)
    return np.column_stack([times, values])
