"""An error-state Kalman filter on an IMU's rows and the camera's measured poses.

Its body frame lies at the IMU and has the camera's axes. Velocity and gravity are kept in that frame
(robocentric), so a correction of the world's frame changes only the pose.
"""

import numpy as np

from dynvo.camera import Imu
from dynvo.geometry.se3 import adjoint, from_vector, inverse, rigid, skew
from dynvo.localisation.pose_filter import PoseFilter

GRAVITY, GRAVITY_SIGMA = 9.807, 0.02  # m/s², anywhere on Earth
POSITION, ROTATION, VELOCITY, DOWN, GYRO_BIAS, ACCEL_BIAS = (slice(n, n + 3) for n in range(0, 18, 3))
OFFSET, STATES = 18, 19
# Sigmas at the start, in that order: m, rad, m/s, m/s², rad/s, m/s² and seconds.
FIRST_SIGMAS = np.append(np.repeat([0.05, 0.05, 20, 4, 0.1, 0.15], 3), 0.02)
BIAS_SIGMAS = np.repeat([2, 6], 3)
SETTLED_GRAVITY = 0.4  # m/s²: with a smaller sigma, its known length is a linear constraint
LONGEST_STEP = 0.1  # seconds that are linearised at once
# Data sheets give the noise at rest. Vibration, scale errors and the drift of the images' world add to it.
NOISE_INFLATION = 3
GYRO_SCALE_ERROR, ACCEL_SCALE_ERROR = 0.002, 0.005  # of the rate and of the acceleration, for each √s
TRANSLATION_DRIFT = 0.003  # of the speed, for each √s
# Between rows that are far apart and after the last one, the rates are unknown: rad/s and m/s², for each √s.
UNSEEN_RATES = np.array([2.0, 10.0])


class InertialFilter(PoseFilter):
    def __init__(self, imu: Imu, time: float, rows: np.ndarray, T_world_camera: np.ndarray) -> None:
        """Starts in motion or at rest. `rows` are recent ones, in the camera's axes."""
        self._imu, self._T_camera_body = imu, rigid(np.eye(3), imu.T_camera_imu[:3, 3])
        self._T_body_camera = inverse(self._T_camera_body)
        self._time = min(time, rows[-1, 0])  # of the state, on the IMU's clock
        self._T_world_body = T_world_camera @ self._T_camera_body
        self.T_world_camera, self.T_previous_camera = T_world_camera, np.eye(4)
        self.state = np.zeros(STATES)  # all but the pose. OFFSET is the IMU's clock less the images'
        self.state[DOWN] = -rows[rows[:, 0] > self._time - LONGEST_STEP, 4:].mean(0)
        self.covariance = np.diag(FIRST_SIGMAS**2)
        self.has_gravity = False
        self._rates, self._interval, self._stamp = rows[-1, 1:], 0.0, time
        self._look_ahead(time - self._time)

    @property
    def end_twist(self) -> np.ndarray:
        body = np.append(self.state[VELOCITY], self._rates[:3] - self.state[GYRO_BIAS])
        return adjoint(self._T_camera_body) @ body

    @property
    def down(self) -> np.ndarray:
        """The unit vector of gravity, in the world."""
        down = self._T_world_body[:3, :3] @ self.state[DOWN]
        return down / np.linalg.norm(down)

    @property
    def tilt_sigma(self) -> float:
        """Radians, of gravity's direction, once its length is imposed."""
        return float(np.sqrt(self.covariance[DOWN, DOWN].trace()) / GRAVITY)

    @property
    def is_plausible(self) -> bool:
        """The biases can hide a wrong mounting for a while, by growing beyond those of any real IMU."""
        biases = np.s_[GYRO_BIAS.start : ACCEL_BIAS.stop]
        return bool((np.abs(self.state[biases]) < BIAS_SIGMAS * FIRST_SIGMAS[biases]).all())

    def predict(self, stamp: float, rows: np.ndarray) -> None:
        """Integrates up to the image's time. What the rows do not reach yet is extrapolated, not kept."""
        T_world_previous, time = self.T_world_camera, stamp + self.state[OFFSET]
        self._interval, self._stamp = stamp - self._stamp, stamp
        end = min(time, rows[-1, 0])
        while end - self._time > 1e-5:
            self._integrate(min(end, self._time + LONGEST_STEP), rows)
        self._look_ahead(time - self._time)
        self.T_world_camera = self._T_world_body @ self._T_body_ahead @ self._T_body_camera
        self.T_previous_camera = inverse(T_world_previous) @ self.T_world_camera
        if not self.has_gravity and self.covariance[DOWN, DOWN].trace() < 3 * SETTLED_GRAVITY**2:
            self._constrain_gravity()

    def step_tolerance(self) -> np.ndarray:
        variances = (self.step_jacobian @ self.covariance * self.step_jacobian).sum(1)
        return 4 * np.sqrt(variances.reshape(2, 3).max(1))

    def place(self, T_world_camera: np.ndarray) -> None:
        """From now on the world is one in which the camera has exactly this pose."""
        self._T_world_body = T_world_camera @ inverse(self.T_world_camera) @ self._T_world_body
        self.T_world_camera = T_world_camera
        keep = np.eye(STATES)
        keep[:6] -= adjoint(self._T_body_camera) @ self.pose_jacobian
        self.covariance = keep @ self.covariance @ keep.T

    def _integrate(self, end: float, rows: np.ndarray) -> None:
        """Preintegrates by the midpoint rule, and propagates the covariance over the whole step."""
        imu, state, span = self._imu, self.state, end - self._time
        first, last = np.searchsorted(rows[:, 0], [self._time, end], "right")
        near = rows[max(first - 1, 0) : last + 1]
        times = np.concatenate([[self._time], rows[first:last, 0], [end]])
        rates = np.array([np.interp(times, near[:, 0], column) for column in near.T[1:]]).T
        self._time, self._rates = end, rates[-1]
        gaps, middles = np.diff(times)[:, None], (rates[1:] + rates[:-1]) / 2 - state[12:18]
        rotation, changes = np.eye(3), np.empty((len(gaps), 3))
        halves = from_vector(np.hstack([0 * middles[:, :3], middles[:, :3] * gaps / 2]))[:, :3, :3]
        for n, half in enumerate(halves):
            rotation = rotation @ half
            changes[n] = rotation @ middles[n, 3:]
            rotation = rotation @ half
        changes = (changes + state[DOWN]) * gaps  # of velocity, in the first body frame
        change = changes.sum(0)
        translation = span * state[VELOCITY] + (end - (times[1:] + times[:-1]) / 2) @ changes
        felt, back = change - span * state[DOWN], rotation.T
        self._T_world_body = self._T_world_body @ rigid(rotation, translation)
        state[VELOCITY], state[DOWN] = back @ (state[VELOCITY] + change), back @ state[DOWN]

        F = np.eye(STATES)
        F[POSITION, POSITION] = F[ROTATION, ROTATION] = F[VELOCITY, VELOCITY] = F[DOWN, DOWN] = back
        F[POSITION, ROTATION] = -back @ skew(translation)
        F[POSITION, VELOCITY] = F[VELOCITY, DOWN] = span * back
        F[POSITION, DOWN] = span**2 / 2 * back
        F[:9, ACCEL_BIAS] = -F[:9, DOWN]
        F[ROTATION, GYRO_BIAS] = -span * np.eye(3)
        F[VELOCITY, GYRO_BIAS] = -span * skew(state[VELOCITY] - back @ felt / 2)
        F[DOWN, GYRO_BIAS] = -span * skew(state[DOWN])

        # White noise acts as a bias does for one step.
        densities = NOISE_INFLATION * np.array([imu.gyroscope_noise, imu.accelerometer_noise])
        scale_errors = (
            GYRO_SCALE_ERROR * np.abs(middles[:, :3]).max(),
            ACCEL_SCALE_ERROR * np.abs(change).max() / span,
        )
        unseen = UNSEEN_RATES * np.diff(near[:, 0]).max(initial=0) ** 1.5
        white = np.repeat(densities**2 + np.square(scale_errors) + unseen**2, 3) / span
        walks = np.repeat([imu.gyroscope_walk, imu.accelerometer_walk], 3)
        noise = (
            np.diag([TRANSLATION_DRIFT**2 * state[VELOCITY] @ state[VELOCITY]] * 3 + [0] * 9 + [*walks**2, 0])
            * span
        )
        noise[:12, :12] += F[:12, 12:18] * white @ F[:12, 12:18].T
        self.covariance = F @ self.covariance @ F.T + noise

    def _look_ahead(self, ahead: float) -> None:
        """From the state's time to the image's, at the last rates."""
        state, to_camera = self.state, adjoint(self._T_camera_body)
        rate, acceleration = (
            self._rates[:3] - state[GYRO_BIAS],
            self._rates[3:] - state[ACCEL_BIAS] + state[DOWN],
        )
        twist = np.append(state[VELOCITY] + ahead / 2 * acceleration, rate)
        self._T_body_ahead = from_vector(ahead * twist)
        by_twist = np.zeros((6, STATES))
        by_twist[:3, VELOCITY], by_twist[3:, GYRO_BIAS] = np.eye(3), -np.eye(3)
        by_pose = np.eye(6, STATES) + ahead * by_twist
        by_pose[:, OFFSET] = twist
        self.pose_jacobian, self.step_jacobian = to_camera @ by_pose, self._interval * to_camera @ by_twist
        # The variance of that extrapolation, which counts as noise of the measured pose.
        self.ahead_covariance = np.diag(
            np.repeat((UNSEEN_RATES[::-1] * [ahead**2, ahead]) ** 2 * abs(ahead) / 3, 3)
        )

    def _constrain_gravity(self) -> None:
        jacobian, length = np.zeros((6, STATES)), np.linalg.norm(self.state[DOWN])
        jacobian[0, DOWN] = self.state[DOWN] / length
        error = self._update(jacobian, np.eye(6)[0] * (GRAVITY - length), np.eye(6) / GRAVITY_SIGMA**2)
        self.has_gravity = error is not None

    def _inject(self, error: np.ndarray) -> None:
        self._T_world_body = self._T_world_body @ from_vector(error[:6])
        self.state[6:] += error[6:]
