"""The odds that each cell is part of a mover, gathered over frames so that slow and distant ones show."""

import numpy as np

from dynvo.runtime.native import kernels, threads
from dynvo.segmentation.evidence import Evidence
from dynvo.segmentation.flow import Flow
from dynvo.segmentation.surfaces import Surfaces

LOWEST, HIGHEST = -2.0, 3.0  # log-odds stay within these, so that a few frames can overturn them
UNSEEN = -0.5
SEED = 2.0  # from which a cell can start a track
FADING = 0.7  # a frame, of a cell that is in none
FLOW_WEIGHT, NEIGHBOUR_WEIGHT = 0.7, 0.7


def weigh(
    odds: np.ndarray, flow: Flow, evidence: Evidence, surfaces: Surfaces, telling: np.ndarray | float
) -> np.ndarray:
    """This frame's log-odds from the previous one's. Moving with the world counts by `telling`, 0 to 1."""
    said = np.minimum(np.maximum(evidence.residual_norm / 2 - 1, -telling), 1)
    odds = flow.carry(odds, UNSEEN) + FLOW_WEIGHT * said + evidence.gain
    odds[surfaces.ground] = -HIGHEST
    kernels.spread_odds(flow.frame.view, flow.embedding, NEIGHBOUR_WEIGHT, odds, threads())
    return np.minimum(np.maximum(odds, LOWEST), HIGHEST)
