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
    state: np.ndarray  # the network's rows, whose first STATE channels are for the next frame
    log_odds: np.ndarray  # that each moves
    links: np.ndarray  # N×2 log-odds that the cells to its right and below it are of the same mover

    @classmethod
    def of(cls, segmentation: Segmentation, surfaces: Surfaces, cues: Cues, output: np.ndarray) -> "Cells":
        """`output` is the network's."""
        rows = output.reshape(-1, STATE + 3)
        return cls(segmentation, surfaces, cues, rows, rows[:, STATE].copy(), rows[:, STATE + 1 :])
