"""The IMU, if there is one: its rows, its filter, and how far it has earned trust."""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from dynvo.camera import Imu
from dynvo.errors import InputError
from dynvo.geometry.planes import is_flat
from dynvo.geometry.se3 import inverse, to_vector
from dynvo.localisation.inertial_checks import diagnose, gravity_fault
from dynvo.localisation.inertial_filter import ACCEL_BIAS, GYRO_BIAS, OFFSET, VELOCITY, InertialFilter
from dynvo.localisation.pose_filter import OUTLIER

MEMORY = 5.0  # seconds of rows and steps that are kept for a diagnosis
LONGEST_SILENCE = 0.15  # seconds without a row, after which the filter stops
MAX_OUTLIERS = 3  # frames in a row, after which the filter starts again
MAX_FAILURES = 3  # such starts without being proven, after which the IMU is set aside
PROVEN_AFTER = 1.5  # seconds of agreement
EXCITED = 0.15  # rad/s by which the angular velocity has changed meanwhile, so that wrong axes would show
QUIET = 0.3  # m/s²: with less, the IMU says that the velocity is constant, wherever its axes point
KNOWN_TILT, GRAVITY_WAIT = np.radians(1), 2.0  # the sigma at which gravity is given; or after these seconds
LONGEST_VETO = 5.0  # seconds for which the IMU may overrule the images
LONGEST_COAST = 10.0  # seconds without images, after which its pose is no better than a guess


def checked_rows(rows: np.ndarray | None) -> np.ndarray | None:
    if rows is None or not np.size(rows):
        return None
    rows = np.asarray(rows)
    if rows.ndim != 2 or rows.shape[1] != 7 or rows.dtype.kind not in "fiu":
        raise InputError(
            f"imu= must be N×7 numbers (seconds, rad/s, m/s²): it is {rows.dtype} of shape {rows.shape}"
        )
    return rows[np.isfinite(rows).all(1)].astype(float)


class Inertial:
    """Without an IMU, or with one that was set aside, it does nothing."""

    def __init__(self, imu: Imu | None) -> None:
        self.imu = imu and replace(imu, T_camera_imu=np.array(imu.T_camera_imu, float))
        self.fault = ""  # why it was set aside
        self.filter: InertialFilter | None = None
        self._rows = np.empty((0, 7))  # in the camera's axes
        self._steps: deque[tuple[float, ...]] = deque(maxlen=150)  # for `diagnose`
        self._stamps: deque[float] = deque(maxlen=2)
        self._recent: deque[tuple[float, np.ndarray]] = deque(maxlen=30)  # times, and velocities in the world
        self._failures = self._outliers = 0
        self._started = self._agreed = self._overruled = -np.inf  # times
        self._rates = np.zeros((2, 3))  # the least and the most angular velocity since it started
        self._has_run = self._unclaimed = False

    @property
    def is_running(self) -> bool:
        """Whether its filter runs, with no failure to make up for."""
        return self.filter is not None and not self._failures

    @property
    def is_usable(self) -> bool:
        """Whether it should carry the pose when the images cannot."""
        return bool(self.filter and self.filter.has_gravity and not (self._failures or self._outliers))

    @property
    def predicts(self) -> bool:
        """Whether its step is what the images are held to: it has followed them through enough motion.

        With little motion behind it, that is so only for a while after the images have failed.
        """
        if not (self.is_usable and self._is_seasoned):
            return False
        return self._is_excited or self._agreed < self._stamps[0] < self._agreed + LONGEST_VETO

    @property
    def _is_seasoned(self) -> bool:
        return self._agreed - self._started >= PROVEN_AFTER

    @property
    def _is_excited(self) -> bool:
        return bool(np.ptp(self._rates, axis=0).max() > EXCITED)

    @property
    def down(self) -> np.ndarray | None:
        """Once rotation has told gravity from the accelerometer's bias, or has had time to."""
        if not (self.filter and self.filter.has_gravity) or self._failures:
            return None
        waited = self._agreed - self._started >= GRAVITY_WAIT
        return self.filter.down if waited or self.filter.tilt_sigma < KNOWN_TILT else None

    def predict(self, stamp: float, rows: np.ndarray | None) -> None:
        self._stamps.append(stamp)
        self._unclaimed |= rows is not None and self.imu is None
        if self.imu is None or self.fault:
            return
        if rows is not None:
            rotation = self.imu.T_camera_imu[:3, :3]
            rows = np.hstack([rows[:, :1], rows[:, 1:4] @ rotation.T, rows[:, 4:] @ rotation.T])
            rows = np.concatenate([self._rows, rows])
            rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
            self._rows = rows[rows[:, 0] > rows[-1:, 0] - MEMORY]
        if self.filter and (not self._is_current() or stamp - self._agreed > LONGEST_COAST):
            self.stop()
        if self.filter:
            self.filter.predict(stamp, self._rows)

    def start(self, T_world_camera: np.ndarray) -> None:
        """At a measured pose, unless the filter is running."""
        if self.imu is None or self.fault or self.filter or not self._is_current():
            return
        self._started = self._agreed = self._stamps[-1]
        self.filter, self._has_run = InertialFilter(self.imu, self._started, self._rows, T_world_camera), True
        self._rates, self._outliers = np.tile(self._rows[-1, 1:4], (2, 1)), 0
        self._recent.clear()

    def stop(self) -> None:
        self.filter = None

    def overrules(
        self, T_world_camera: np.ndarray, covariance: np.ndarray, matched: bool, samples: np.ndarray
    ) -> bool:
        """Whether this measured pose follows a mover that fills the view, as when a bus pulls away.

        The IMU must be beyond doubt, it must agree on the rotation, and the static `samples` must be flat.
        A pose that is not `matched` to keyframes cannot end a disagreement: it starts from the IMU's.
        """
        if not (self.filter and self.is_usable and self._is_seasoned):
            return False
        whole, rotation = self._distances(self.filter, T_world_camera, covariance)
        now, differs = self._stamps[-1], whole > OUTLIER or (self._overruled > self._agreed and not matched)
        if not differs or rotation > OUTLIER / 2 or now - self._agreed > LONGEST_VETO:
            return False
        time, velocity = self._recent[0]
        quiet = np.linalg.norm(self._velocity(self.filter) - velocity) < QUIET * (now - time)
        if (self._is_excited or quiet) and is_flat(samples[:, :3]):
            self._overruled = now
        return self._overruled == now

    def observe_pose(self, T_world_camera: np.ndarray, covariance: np.ndarray) -> None:
        if not self.filter:
            return
        information = np.linalg.inv(covariance + self.filter.ahead_covariance)
        if not (self.filter.observe_pose(T_world_camera, information) and self.filter.is_plausible):
            self._outliers += 1
            if self._outliers == MAX_OUTLIERS:
                self._fail()
            return
        self._outliers, self._agreed, rate = 0, self._stamps[-1], self.filter.end_twist[3:]
        if self.filter.has_gravity:
            self._rates = np.array([np.minimum(self._rates[0], rate), np.maximum(self._rates[1], rate)])
        else:
            self._rates = np.array([rate, rate])
        self._recent.append((self._agreed, self._velocity(self.filter)))
        if self._is_seasoned and self._is_excited:
            self._failures = 0
        elif fault := not self.filter.has_gravity and self._gravity_fault():
            self.filter, self.fault = None, fault

    def observe_step(self, T_previous_camera: np.ndarray, covariance: np.ndarray) -> None:
        if self.filter:
            self.filter.observe_step(T_previous_camera, np.linalg.inv(covariance))

    def place(self, T_world_camera: np.ndarray) -> None:
        if self.filter:
            self.filter.place(T_world_camera)
            self._agreed = self._stamps[-1]

    def remember(self, T_previous_camera: np.ndarray) -> None:
        """A measured step, in case a diagnosis is needed."""
        if self.imu and not self.fault:
            self._steps.append((*self._stamps, *to_vector(T_previous_camera)[3:]))

    def notes(self) -> list[str]:
        if self.imu is None:
            return ["The IMU's rows were not used: Odometry was made without imu=."] * self._unclaimed
        fault = self.fault or (self._diagnose() if self._failures > 1 else "")
        if not self._has_run and self._stamps:
            apart = len(self._rows) and self._rows[-1, 0] - self._stamps[-1]
            fault = f"its clock is {apart:+.3g} s from the images'" if apart else "it gave no rows"
        return [f"The IMU was set aside: {fault}."] if fault else []

    def describe(self) -> dict[str, Any] | None:
        if self.imu is None:
            return None
        if self.filter is None or self.notes():
            return {"used": not self.notes()}
        state, to_imu = self.filter.state, self.imu.T_camera_imu[:3, :3].T
        return {
            "used": True,
            "clock_offset_s": float(state[OFFSET]),
            "gyroscope_bias": (to_imu @ state[GYRO_BIAS]).tolist(),
            "accelerometer_bias": (to_imu @ state[ACCEL_BIAS]).tolist(),
        }

    def _is_current(self) -> bool:
        """Whether the rows reach the last frame."""
        stamp, times = self._stamps[-1], self._rows[:, 0]
        return len(times) > 0 and times[0] - LONGEST_SILENCE < stamp < times[-1] + LONGEST_SILENCE

    def _gravity_fault(self) -> str:
        return gravity_fault(self._rows) if np.ptp(self._rows[:, 0]) > 2 * LONGEST_SILENCE else ""

    def _diagnose(self) -> str:
        return gravity_fault(self._rows) or diagnose(self._rows, np.array(self._steps).reshape(-1, 5))

    def _fail(self) -> None:
        self.filter, self._failures = None, self._failures + 1
        if self._failures >= MAX_FAILURES and self._stamps[-1] - self._steps[0][0] > PROVEN_AFTER:
            self.fault = self._diagnose()

    @staticmethod
    def _velocity(filter: InertialFilter) -> np.ndarray:
        return filter.T_world_camera[:3, :3] @ filter.state[VELOCITY]

    @staticmethod
    def _distances(
        filter: InertialFilter, T_world_camera: np.ndarray, covariance: np.ndarray
    ) -> tuple[float, float]:
        """Squared Mahalanobis distances from the prediction: of a measured pose, and of its rotation."""
        error = to_vector(inverse(filter.T_world_camera) @ T_world_camera)
        total = filter.pose_covariance + filter.ahead_covariance + covariance
        return error @ np.linalg.solve(total, error), error[3:] @ np.linalg.solve(total[3:, 3:], error[3:])
