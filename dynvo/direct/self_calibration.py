"""Self-calibration: an information filter on a few constants of the camera, fed by each alignment."""

from collections.abc import Callable

import numpy as np

from dynvo.direct.alignment import BRIGHTNESS_NOISE, CORRELATION_FACTOR
from dynvo.direct.frame import Frame
from dynvo.geometry.matrices import EYE6, inverted

OVER_RELAXATION = 2  # noisy slopes and robust weights make a Gauss-Newton step fall short by half
MAX_FRAME_INFORMATION = 8  # that one frame may add, over the prior's


class SelfCalibration:
    def __init__(
        self, sigmas: list[float], min_sigma: float, kernel: Callable, stride: int = 1, trust: float = 1
    ) -> None:
        """They start at 0, within their `sigmas`. `kernel` is one of csrc/tracking/calibration.h.

        Older frames fade, so that the first constant is never known better than `min_sigma`: cameras warm up.
        `trust` is the share of the information so far that holds against a new frame.
        """
        self.prior, self.min_sigma = np.diag(np.power(sigmas, -2.0)), min_sigma
        self.kernel, self.stride, self.trust = kernel, stride, trust
        self.values, self.information = np.zeros(len(sigmas)), np.zeros_like(self.prior)

    def learn(self, samples: np.ndarray, frame: Frame, motion: np.ndarray, given: np.ndarray | float) -> None:
        """From samples that the values have corrected, and their aligned motion into a frame."""
        rows = np.empty((7 + len(self.values), len(samples) // self.stride), np.float32)
        self.kernel(samples, self.stride, frame.view, motion, BRIGHTNESS_NOISE, given, rows)
        sums = (rows @ rows.T).astype(float) * (self.stride / CORRELATION_FACTOR)
        # The Schur complement marginalises the motion out.
        reduced = sums[6:-1, 6:] - sums[6:-1, :6] @ inverted(sums[:6, :6] + EYE6) @ sums[:6, 6:]
        # The most informative frames, as in a fast rotation, are also those that the model fits worst.
        reduced /= 1 + reduced[0, 0] / (MAX_FRAME_INFORMATION * self.prior[0, 0])
        self.information *= 1 - min(reduced[0, 0] * self.min_sigma**2, 1)
        held = self.trust * (self.information + self.prior)
        self.values += OVER_RELAXATION * inverted(held + reduced[:, :-1]) @ reduced[:, -1]
        self.information += reduced[:, :-1]
