"""Which of a frame's pixels the camera is aligned on."""

import numpy as np

from dynvo.frame import LEVELS, Frame
from dynvo.native import kernels

SAMPLE = 5 + LEVELS  # a row of x, y, z, a weight, the variance of 1/z, and the brightness at each level
SHARE = 0.52  # of the candidates, at most
STEREO_SHARE = 0.38  # faint texture has poor disparities, which on the ground make the path curve upwards


def select_samples(frame: Frame, belief: np.ndarray) -> np.ndarray:
    """The most textured static pixels, spread over the view, away from depth edges, weighted by belief."""
    pixels, merit = frame.candidates
    rows = np.empty((int((STEREO_SHARE if frame.stereo else SHARE) * merit.size), SAMPLE), np.float32)
    return rows[: kernels.select_samples(frame.view, pixels, merit, belief, rows)]
