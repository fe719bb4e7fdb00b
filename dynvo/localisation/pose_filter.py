"""What the motion model and the IMU's filter share: an error-state Kalman filter on the camera's pose."""

from abc import ABC, abstractmethod

import numpy as np

from dynvo.geometry.se3 import from_vector, inverse, to_vector

OUTLIER = 60  # a squared Mahalanobis distance with 6 degrees of freedom, wide because errors have long tails
# Radians by which an observed direction may be off. Without this, its noise would seem to reveal a blind one.
TILT = 0.15


class PoseFilter(ABC):
    """A pose's error is a twist in its own frame: the truth is T exp(error)."""

    T_world_camera: np.ndarray
    T_previous_camera: np.ndarray  # the last step
    covariance: np.ndarray  # N×N, of the state's error. The first six are a pose's
    pose_jacobian: np.ndarray  # 6×N: the camera pose's error by the state's
    step_jacobian: np.ndarray  # 6×N: the step's

    @property
    def pose_covariance(self) -> np.ndarray:
        return self.pose_jacobian @ self.covariance @ self.pose_jacobian.T

    def observe_pose(self, T_world_camera: np.ndarray, information: np.ndarray) -> bool:
        """False for an outlier, which changes nothing."""
        innovation = to_vector(inverse(self.T_world_camera) @ T_world_camera)
        return self._update(self.pose_jacobian, innovation, information) is not None

    def observe_step(self, T_previous_camera: np.ndarray, information: np.ndarray) -> bool:
        innovation = to_vector(inverse(self.T_previous_camera) @ T_previous_camera)
        if (error := self._update(self.step_jacobian, innovation, information)) is not None:
            self.T_previous_camera = self.T_previous_camera @ from_vector(self.step_jacobian @ error)
        return error is not None

    def _update(
        self, jacobian: np.ndarray, innovation: np.ndarray, information: np.ndarray
    ) -> np.ndarray | None:
        """The state's estimated error. Directions without information keep their prediction."""
        cross = self.covariance @ jacobian.T
        predicted = jacobian @ cross
        predicted += np.diag(TILT**2 * predicted.diagonal().reshape(2, 3).sum(1).repeat(3))
        weight = np.linalg.solve(np.eye(6) + information @ predicted, information)
        if innovation @ weight @ innovation > OUTLIER:
            return None
        covariance, error = self.covariance - cross @ weight @ cross.T, cross @ (weight @ innovation)
        self.covariance = (covariance + covariance.T) / 2
        self.T_world_camera = self.T_world_camera @ from_vector(self.pose_jacobian @ error)
        self._inject(error)
        return error

    @property
    @abstractmethod
    def end_twist(self) -> np.ndarray:
        """The camera's linear and angular velocity now, in its own frame."""

    @abstractmethod
    def step_tolerance(self) -> np.ndarray:
        """Metres and radians by which the real step may differ from the predicted one."""

    @abstractmethod
    def _inject(self, error: np.ndarray) -> None:
        """Adds an estimated error to the rest of the state."""
