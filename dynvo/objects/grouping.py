"""The moving cells, grouped into parts. Each part is of one body, which may have several."""

import numpy as np

from dynvo.depth.intake import Measurement
from dynvo.direct.frame import Frame
from dynvo.geometry.se3 import transform
from dynvo.objects.cells import Cells
from dynvo.objects.shape import unit_boxes
from dynvo.objects.tracks import NONE
from dynvo.runtime.native import kernels

CLAIM_WEIGHT = 0.8  # against links: the claims on neighbouring cells share their errors
RESTING_CLAIM = 2.0  # log-odds
MOVING_SHARE = 0.35  # of an instance's cells, for the whole to be tracked


def claim_at_rest(
    claims: np.ndarray, tracks: np.ndarray, cells: Cells, before: np.ndarray, T_odom_camera: np.ndarray
) -> None:
    """In `Claims.table`: a mover at rest shows no motion, so it keeps the cells that stay in its box."""
    frame, sources = cells.surfaces.frame, before[cells.cues.sources]
    weights = cells.cues.weights * np.concatenate([tracks["resting"], [False]])[sources]
    doubted = np.flatnonzero((weights.sum(1) > 0.1) & (cells.log_odds <= 0) & ~cells.surfaces.ground)
    rows = sources[doubted, weights[doubted].argmax(1)]
    # The box of one that has not stopped follows its cells, and so would grow with any margin.
    margins = np.where(tracks["stopped"], 1.15, 1)[:, None, None]
    T_box_camera = unit_boxes(tracks, frame.time, margins) @ T_odom_camera
    inside = np.abs(transform(T_box_camera[rows], frame.points[doubted, None])).max((1, 2)) < 1
    np.maximum.at(claims, (doubted[inside], rows[inside]), RESTING_CLAIM)


def moving_cells(cells: Cells, claims: np.ndarray, measurement: Measurement) -> np.ndarray:
    """Those that the network finds or a track claims, and whole instances. `claims` is `Claims.table`."""
    frame, moving = cells.surfaces.frame, cells.log_odds > 0
    moving[(claims.ravel() > 0).nonzero()[0] // max(claims.shape[1], 1)] = True
    if measurement.instances is not None:
        instances = frame.at_centres(measurement.instances)
        which = np.unique(instances, return_inverse=True)[1]
        whole = np.bincount(which, moving) > MOVING_SHARE * np.bincount(which)
        moving = np.where(instances > 0, whole[which], moving)
    if measurement.ignored is not None:
        moving &= ~frame.at_centres(measurement.ignored)
    return moving


class Parts:
    """Sets of moving cells that are linked, and claimed alike. Each of the caller's instances is one."""

    def __init__(
        self,
        frame: Frame,
        moving: np.ndarray,
        links: np.ndarray,
        claims: np.ndarray,
        instances: np.ndarray | None,
    ) -> None:
        """`claims` is `Claims.table`. `instances` is on the working pixels."""
        self.of_cell, given = (
            np.empty(len(moving), int),
            None if instances is None else frame.at_centres(instances),
        )
        free = moving if given is None else moving & (given == 0)
        count = kernels.contract_edges(frame.view, free, links, claims, CLAIM_WEIGHT, self.of_cell)
        self.labels = np.zeros(count, int)  # the caller's, or 0
        if given is not None:
            labelled = moving & (given > 0)
            labels, numbers = np.unique(given[labelled], return_inverse=True)
            self.of_cell[labelled], self.labels = count + numbers, np.append(self.labels, labels.astype(int))
        self.count, self.sizes = len(self.labels), np.bincount(self.of_cell - NONE)[1:]
