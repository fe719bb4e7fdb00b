"""Which tracks could own each cell. A classifier judges each claim of a track on a cell nearby.

A track remembers where a body is, and the cell network does not. So claims keep apart people who touch,
and hold on to a mover in frames that hardly show its motion.
"""

from typing import NamedTuple

import numpy as np

from dynvo.objects.cells import Cells
from dynvo.objects.expected import Expected
from dynvo.runtime.native import kernels, threads

CLAIM_CUES, MOST_CLAIMS = 40, 4  # csrc/tracking/claims.h lists the cues
SUREST_CLAIM = 5.0  # log-odds
TENURE_RATE = 0.2  # a frame


class Claims(NamedTuple):
    cells: np.ndarray
    rows: np.ndarray
    tenure: np.ndarray  # from 0 to 1: for how long the cell's surface has been the track's
    features: np.ndarray

    def table(self, log_odds: np.ndarray, cells: int, tracks: int) -> np.ndarray:
        """Cells × tracks."""
        table = np.full((cells, tracks), -SUREST_CLAIM, np.float32)
        table[self.cells, self.rows] = np.minimum(np.maximum(log_odds, -SUREST_CLAIM), SUREST_CLAIM)
        return table

    def tenure_of(self, rows: np.ndarray) -> np.ndarray:
        """Of each cell, now that it has this track."""
        tenure, granted = np.full(len(rows), TENURE_RATE, np.float32), rows[self.cells] == self.rows
        tenure[self.cells[granted]] += (1 - TENURE_RATE) * self.tenure[granted]
        return tenure


def describe_claims(
    expected: Expected, cells: Cells, bins: np.ndarray, before: np.ndarray, tenure: np.ndarray
) -> Claims:
    """`bins` are the cells' colours. `before` and `tenure` are of the previous frame's cells."""
    flow, cues, most = cells.segmentation.flow, cells.cues, MOST_CLAIMS * len(bins)
    pairs, tenures = np.empty((2, most), int), np.empty(most, np.float32)
    features = np.empty((most, CLAIM_CUES), np.float32)
    count = kernels.describe_claims(
        flow.frame.view,
        flow.previous.view,
        flow.table,
        flow.interval,
        cells.log_odds,
        cells.surfaces.ground,
        cues.drift,
        cues.sources,
        cues.weights,
        bins,
        before,
        tenure,
        *expected,
        pairs,
        tenures,
        features,
        threads(),
    )
    return Claims(pairs[0, :count], pairs[1, :count], tenures[:count], features[:count])
