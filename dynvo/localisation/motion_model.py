"""The camera's motion without an IMU: a constant velocity, which fades while it is not measured.

Twists are linear, then angular velocity, per second and in the camera's frame.
"""

from collections import deque
from math import hypot

import numpy as np

from dynvo.geometry.se3 import adjoint, from_vector, inverse, to_vector
from dynvo.localisation.pose_filter import PoseFilter

# The least variance that each linear and each angular velocity gains in a second: m²/s³ and rad²/s³.
PROCESS_NOISE = np.array([0.2, 0.5])
BRAKING = 0.02  # 1/s: times the squared speed, more linear process noise
MAX_ACCELERATION = np.array([20.0, 60.0])  # m/s² and rad/s²: no hand or vehicle keeps up more
FIRST_SPEED = 0.5  # scene depths or radians a second: the sigma of a twist that was never measured
LONGEST_GUESS = 0.3  # seconds for which a velocity is taken as constant
FADING_TIMES = 0.2, 30  # seconds: the least and the most
FIRST_FADING_TIME = 1.0
AHEAD = 0.3  # of the last change of twist: the mean over a step is half a frame late


class MotionModel(PoseFilter):
    """The state is the pose and the twist. Unmeasured, the twist is an Ornstein-Uhlenbeck process."""

    def __init__(self, T_world_camera: np.ndarray, units: np.ndarray) -> None:
        """`units` are `twist_units`."""
        self.T_world_camera, self.T_previous_camera = T_world_camera, np.eye(4)
        self.twist = self._end_twist = np.zeros(6)  # the mean over the last step, and at its end
        self._first_variances = (FIRST_SPEED * units) ** 2
        self.covariance = np.diag([0] * 6 + [*self._first_variances])
        self.pose_jacobian = self.step_jacobian = np.eye(6, 12)
        self.steady = False  # whether the twist is fresh from a measured step
        self._history: deque[tuple[float, np.ndarray]] = deque(maxlen=90)  # measured twists, and their times
        self._before, self._interval = (
            self.twist,
            0.0,
        )  # the twist over the step before, and this one's seconds

    @property
    def end_twist(self) -> np.ndarray:
        return self._end_twist

    def predict(self, interval: float) -> None:
        """The pose and the step. `coast` then brings the covariance up to date, if it is needed."""
        self.steady = self.steady and interval < LONGEST_GUESS
        self._before, self._interval = self.twist, interval
        if self.steady:
            self.T_previous_camera = from_vector(self.twist * interval)
        else:
            fading_time = self._dynamics()[1]
            kept = np.exp(-interval / fading_time)
            self.T_previous_camera = from_vector(self.twist * fading_time * (1 - kept))
            self.twist = self.twist * kept
        self.T_world_camera = self.T_world_camera @ self.T_previous_camera

    def step_tolerance(self) -> np.ndarray:
        if not self._history:
            return np.full(2, np.inf)
        sigmas = 0 if self.steady else np.sqrt(self.covariance.diagonal()[6:].reshape(2, 3).max(1))
        return self._interval * (4 * sigmas + MAX_ACCELERATION * self._interval)

    def misfit(self, T_previous_camera: np.ndarray, units: np.ndarray, interval: float) -> float:
        """How much the twist must have changed, for this step to take so long."""
        return hypot(*((to_vector(T_previous_camera) / interval - self._before) / units).tolist())

    def twists(self, T_previous_camera: np.ndarray, interval: float) -> tuple[np.ndarray, ...]:
        """At the start of this step, over it, and at its end."""
        mean = to_vector(T_previous_camera) / interval
        change = (mean - self._before) * self.steady
        return mean - change / 2, mean, mean + AHEAD * change

    def follow(self, time: float, T_world_camera: np.ndarray, covariance: np.ndarray, twists: tuple) -> None:
        """Takes a pose that was measured in every direction, and the `twists` of its step."""
        self.T_world_camera, (_, self.twist, self._end_twist), self.steady = T_world_camera, twists, True
        self.covariance = np.zeros((12, 12))
        self.covariance[:6, :6] = covariance
        self._history.append((time, self.twist))

    def coast(self) -> None:
        """Grows the covariance over the predicted step. Observations of some directions may follow."""
        interval, (process_noise, fading_time) = self._interval, self._dynamics()
        kept = np.exp(-interval / fading_time)
        self.covariance[6:, 6:] += np.diag(process_noise * interval)
        transition = np.diag([0] * 6 + [*kept])
        transition[:6] = np.hstack([adjoint(inverse(self.T_previous_camera)), interval * np.eye(6)])
        self.covariance = transition @ self.covariance @ transition.T
        self.step_jacobian = np.hstack([np.zeros((6, 6)), np.diag(interval / np.maximum(kept, 0.1))])
        self._end_twist, self.steady = self.twist, False

    def take_over(self, other: PoseFilter) -> None:
        """Takes another filter's coasted pose, to go on from there if that stops."""
        self.T_world_camera, self.twist = other.T_world_camera, other.end_twist
        self.covariance = np.zeros((12, 12))
        self.covariance[:6, :6] = other.pose_covariance

    def _inject(self, error: np.ndarray) -> None:
        self.twist = self._end_twist = self.twist + error[6:]

    def _dynamics(self) -> tuple[np.ndarray, np.ndarray]:
        """Each axis's process noise, and the seconds over which its velocity fades, from the recent past.

        A car keeps its velocity for many seconds, and a hand for less than one.
        """
        if len(self._history) < 2:
            return 2 * self._first_variances / FIRST_FADING_TIME, np.full(6, FIRST_FADING_TIME)
        times, twists = map(np.array, zip(*self._history, strict=True))
        earlier = np.searchsorted(times, times - LONGEST_GUESS)
        changes = np.square(twists - twists[earlier]).reshape(-1, 2, 3).mean(2).sum(0)
        process_noise = changes / max((times - times[earlier]).sum(), LONGEST_GUESS)
        variance = np.square(twists).reshape(-1, 2, 3).mean((0, 2))
        fading_time = np.clip(2 * variance / (process_noise + 1e-12), *FADING_TIMES)
        least = PROCESS_NOISE + np.array([BRAKING * 3 * variance[0], 0])
        return np.repeat(np.maximum(process_noise, least), 3), np.repeat(fading_time, 3)
