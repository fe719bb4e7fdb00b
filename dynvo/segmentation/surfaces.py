"""How a frame's cells hang together."""

import numpy as np

from dynvo.direct.frame import Frame
from dynvo.runtime.native import kernels


class Surfaces:
    def __init__(self, frame: Frame, belief: np.ndarray) -> None:
        """Finds the largest static plane below the camera, if there is one.

        Movers touch it and their shadows slide over it, and neither may make it part of them.
        """
        self.frame, self.ground = frame, np.empty(len(belief), bool)
        x, y, z = kernels.find_ground(frame.view, belief, self.ground)
        self.plane = x, y, z  # its normal over its distance, so that plane · point = 1; or zeros

    def parts(self, included: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """Numbers from 0 for included cells that touch and move roughly alike, as limbs do; else NONE."""
        parts = np.empty(len(included), int)
        kernels.connect(self.frame.view, included, residual, parts)
        return parts
