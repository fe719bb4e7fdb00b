"""The pieces of the path. Within one, poses are measured. Between two, there is a guess."""

import numpy as np

from dynvo.geometry.se3 import adjoint, inverse


class Submaps:
    """They are numbered from 0, which is the first frame's world."""

    def __init__(self) -> None:
        self.current = 0
        self._joined = [0]  # by number: the submap that it is now part of
        self._covariances = [np.zeros((6, 6))]  # of where each lies, for a twist in the world

    def start(self, T_world_camera: np.ndarray, covariance: np.ndarray) -> None:
        """At a guessed pose, with this covariance within the current submap."""
        self._joined.append(len(self._joined))
        self._covariances.append(self._covariances[self.current])
        self.current = self._joined[-1]
        self.loosen(T_world_camera, covariance)

    def loosen(self, T_world_camera: np.ndarray, covariance: np.ndarray) -> None:
        """Adds an error that later poses of the current submap share."""
        to_world = adjoint(T_world_camera)
        self._covariances[self.current] = self._covariances[self.current] + to_world @ covariance @ to_world.T

    def join(self, submap: int, older: int) -> set[int]:
        """Returns the numbers under which poses of that submap were recorded."""
        parts = {number for number, joined in enumerate(self._joined) if joined == submap}
        self._joined = [older if joined == submap else joined for joined in self._joined]
        self.current = self._joined[self.current]
        return parts

    def covariance(self, T_world_camera: np.ndarray) -> np.ndarray:
        """What the current submap's own place adds to this pose's covariance."""
        if not self._covariances[self.current][0, 0]:
            return self._covariances[self.current]
        to_camera = adjoint(inverse(T_world_camera))
        return to_camera @ self._covariances[self.current] @ to_camera.T

    def after_joins(self, numbers: list[int]) -> np.ndarray:
        return np.array(self._joined)[numbers]
