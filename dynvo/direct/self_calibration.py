"""Learns a few constants of the camera from one alignment after another."""

from collections.abc import Callable

import numpy as np

from dynvo.direct.alignment import BRIGHTNESS_NOISE, CORRELATION_FACTOR
from dynvo.direct.frame import Frame

OVERSTEP = 2  # noisy slopes and robust weights make a Gauss-Newton step fall short by half
MOST_SAID = 8  # by one frame, over the prior


class SelfCalibration:
    def __init__(self, sigmas: list[float], min_sigma: float, kernel: Callable, stride: int = 1) -> None:
        """They start at 0, within their `sigmas`. `kernel` is one of csrc/tracking/calibration.h.

        Older frames fade, so that the first constant is never known better than `min_sigma`: cameras warm up.
        """
        self.prior, self.min_sigma = np.diag(np.power(sigmas, -2.0)), min_sigma
        self.kernel, self.stride = kernel, stride
        self.values, self.information = np.zeros(len(sigmas)), np.zeros_like(self.prior)

    def learn(self, samples: np.ndarray, frame: Frame, motion: np.ndarray, given: np.ndarray | float) -> None:
        """From samples that the values have corrected, and their aligned motion into a frame."""
        rows = np.empty((7 + len(self.values), len(samples) // self.stride), np.float32)
        self.kernel(samples, self.stride, frame.view, motion, BRIGHTNESS_NOISE, given, rows)
        sums = (rows @ rows.T).astype(float) * (self.stride / CORRELATION_FACTOR)
        left = sums[6:-1, 6:] - sums[6:-1, :6] @ np.linalg.solve(sums[:6, :6] + np.eye(6), sums[:6, 6:])
        # The frames that say most, as in a sharp turn, are also those that the model fits worst.
        left /= 1 + left[0, 0] / (MOST_SAID * self.prior[0, 0])
        self.information += left[:, :-1] - self.information * min(left[0, 0] * self.min_sigma**2, 1)
        self.values += OVERSTEP * np.linalg.solve(self.information + self.prior, left[:, -1])
