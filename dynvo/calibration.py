"""Learns a few constants of the camera from one alignment after another."""

from collections.abc import Callable

import numpy as np

from dynvo.alignment import BRIGHTNESS_NOISE, CORRELATED
from dynvo.frame import Frame

OVERSTEP = 2  # noisy slopes and robust weights make a Gauss-Newton step fall short by half
MOST_SAID = 8  # by one frame, over the prior


class Constants:
    def __init__(self, deviations: list[float], surest: float, kernel: Callable, stride: int = 1) -> None:
        """They start at 0, within their `deviations`. `kernel` is one of csrc/calibration.h.

        Older frames fade, so that the first constant is never known better than `surest`: cameras warm up.
        """
        self.prior, self.surest = np.diag(np.power(deviations, -2.0)), surest
        self.kernel, self.stride = kernel, stride
        self.values, self.information = np.zeros(len(deviations)), np.zeros_like(self.prior)

    def learn(self, samples: np.ndarray, frame: Frame, motion: np.ndarray, given: np.ndarray | float) -> None:
        """From samples that the values have corrected, and their aligned motion into a frame."""
        rows = np.empty((7 + len(self.values), len(samples) // self.stride), np.float32)
        self.kernel(samples, self.stride, frame.view, motion, BRIGHTNESS_NOISE, given, rows)
        sums = (rows @ rows.T).astype(float) * (self.stride / CORRELATED)
        left = sums[6:-1, 6:] - sums[6:-1, :6] @ np.linalg.solve(sums[:6, :6] + np.eye(6), sums[:6, 6:])
        # The frames that say most, as in a sharp turn, are also those that the model fits worst.
        left /= 1 + left[0, 0] / (MOST_SAID * self.prior[0, 0])
        self.information += left[:, :-1] - self.information * min(left[0, 0] * self.surest**2, 1)
        self.values += OVERSTEP * np.linalg.solve(self.information + self.prior, left[:, -1])
