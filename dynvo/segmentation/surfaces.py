"""How a frame's cells hang together."""

from math import hypot

import numpy as np

from dynvo.direct.frame import Frame
from dynvo.runtime.native import kernels


class Surfaces:
    def __init__(self, frame: Frame, belief: np.ndarray) -> None:
        """Finds the largest static plane below the camera, and its normal, if there is one.

        Movers touch it and their shadows slide over it, and neither may make it part of them.
        """
        self.frame, self.ground = frame, np.empty(len(belief), bool)
        self.plane = plane = kernels.find_ground(frame.view, belief, self.ground)
        self.down = np.divide(plane, hypot(*plane)) if any(plane) else None

    def parts(self, included: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """Numbers from 0 for included cells that touch and move roughly alike, as limbs do; else NONE."""
        parts = np.empty(len(included), int)
        kernels.connect(self.frame.view, included, residual, parts)
        return parts

    def standing_out(self, bodies: np.ndarray, count: int) -> np.ndarray:
        """The share of each body's border where it stands in front of what is beside it. Takes each cell's.

        A shadow or a picture on a screen lies flush with its surroundings, and a gap lies behind them.
        """
        shares = np.empty(count)
        kernels.stand_out(self.frame.view, bodies, self.ground, shares)
        return shares
