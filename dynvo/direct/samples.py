"""Which of a frame's pixels the camera is aligned on."""

import numpy as np

from dynvo.direct.frame import LEVELS, Frame
from dynvo.runtime.native import kernels, threads

SAMPLE = 5 + LEVELS  # a row of x, y, z, a weight, the variance of 1/z, and the brightness at each level


def select_samples(frame: Frame, belief: np.ndarray) -> np.ndarray:
    """The most textured static pixels, spread over the view, away from depth edges, weighted by belief."""
    pixels, merit = frame.candidates
    rows = np.empty((int(frame.noise.sample_share * merit.size), SAMPLE), np.float32)
    return rows[: kernels.select_samples(frame.view, pixels, merit, belief, rows, threads())]
