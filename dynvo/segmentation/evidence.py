"""Whether each cell moves: the network says so, and the cell's own pixels bear it out."""

import numpy as np

from dynvo.runtime.native import kernels, threads
from dynvo.segmentation.flow import Flow

TABLE_ROWS = 26  # see csrc/tracking/evidence.h


class Evidence:
    # Blur and rolling shutters make some frames this many times worse than the noise model says.
    noise_scale: float
    agreement: float  # the share of the textured cells that the world's motion carries onto their like

    def __init__(self, flow: Flow, motion: np.ndarray, belief: np.ndarray) -> None:
        """`motion` is the world's, from this camera into the previous one."""
        self.table = table = np.empty((TABLE_ROWS, len(belief)), np.float32)
        self.noise_scale, self.agreement = kernels.weigh_evidence(
            flow.frame.view,
            flow.previous.view,
            flow.table,
            flow.patch_cues(),
            motion,
            belief,
            table,
            threads(),
        )
        # Where the cells' own motions send them, less where the world's does, and its length: in deviations.
        self.residual, self.residual_norm = table[:3], table[3]
        self.gain = table[4]  # above 0 where the cell's own motion fits its pixels better than the world's
        self.moves = table[5]  # 0 to 1
