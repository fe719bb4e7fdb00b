"""What the camera is known to be doing, for the choice of the static cluster."""

from math import hypot
from typing import NamedTuple

import numpy as np

from dynvo.direct.frame import Frame
from dynvo.geometry.se3 import inverse, to_vector

ERROR_PIXELS, ERROR_SHARE, TRADED_SHARE = 4, 0.1, 0.5  # the most by which a cluster misses the true motion


class Prediction(NamedTuple):
    T_previous_camera: np.ndarray
    tolerance: np.ndarray  # metres and radians by which a cluster that is the world may differ from it
    reliable: bool  # whether it is more than a guess
    binding: bool  # whether it is an IMU's, which outranks the memory of what stood still
    guess: np.ndarray  # where the network starts: `T_previous_camera`, unless the images have corrected it

    @classmethod
    def of(
        cls,
        frame: Frame,
        step: np.ndarray,
        tolerance: np.ndarray,
        timing: float,
        reliable: bool,
        binding: bool,
    ) -> "Prediction":
        """Widens the tolerance by a cluster's own error, and by `timing`: the interval's relative error."""
        distance, angle = (hypot(*part) for part in to_vector(step).reshape(2, 3).tolist())
        pixels, share = ERROR_PIXELS / frame.camera.fx, ERROR_SHARE + timing
        # In a quick turn, a cluster trades some of the rotation for translation.
        metres = (pixels + TRADED_SHARE * angle) / frame.mean_inverse_depth + share * distance
        return cls(step, tolerance + np.array([metres, pixels + share * angle]), reliable, binding, step)

    def allows(self, T_previous_camera: np.ndarray) -> np.ndarray:
        """For one step, or for each of K."""
        errors = to_vector(inverse(self.T_previous_camera) @ T_previous_camera)
        return (np.square(errors).reshape(*errors.shape[:-1], 2, 3).sum(-1) < self.tolerance**2).all(-1)
