"""The cell network's verdict on a frame."""

from typing import NamedTuple

import numpy as np

from dynvo.objects.cell_cues import STATE, Cues
from dynvo.segmentation.segmenter import Segmentation
from dynvo.segmentation.surfaces import Surfaces


class Cells(NamedTuple):
    segmentation: Segmentation
    surfaces: Surfaces
    cues: Cues
    state: np.ndarray  # N×STATE, for the next frame
    log_odds: np.ndarray  # that each moves
    links: np.ndarray  # N×2 log-odds that the cells to its right and below it are of the same mover

    @classmethod
    def of(cls, segmentation: Segmentation, surfaces: Surfaces, cues: Cues, output: np.ndarray) -> "Cells":
        """`output` is the network's."""
        state, log_odds, links = np.split(output.reshape(-1, STATE + 3), [STATE, STATE + 1], 1)
        return cls(segmentation, surfaces, cues, state.copy(), log_odds[:, 0].copy(), links.copy())
