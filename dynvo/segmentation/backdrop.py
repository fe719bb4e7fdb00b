"""Notices that the wrong cluster was taken for the world. Movers are in front, and the world is behind."""

from typing import NamedTuple

import numpy as np

from dynvo.geometry.planes import is_flat
from dynvo.segmentation.clusters import Clusters
from dynvo.segmentation.flow import Flow
from dynvo.segmentation.static import StaticCluster, refine_cluster

BACKDROP = 0.08  # the furthest such share of the measured cells
OWNS = 0.25  # a cluster that explains this share of the backdrop, or twice that to end a contest
FURTHER = 1.15  # times as far as anything that the world has shown
MIN_INLIER_RATIO = 0.4  # of a rival
OVERTURN_FRAMES, OVERTURN_TIME = 3, 0.25  # for which a rival must own the backdrop; seconds


class Overturn(NamedTuple):
    steps: list[np.ndarray]  # T_previous_camera by the true world, for the frames before this one
    members: np.ndarray  # of each cell, from 0 to 1


class Backdrop:
    """A train behind a platform is no rival: the world has shown something as far before."""

    def __init__(self) -> None:
        self._horizon = np.inf  # the least inverse depth of any backdrop that the world has owned
        self._steps: list[np.ndarray] = []  # the rival's
        self._since = 0.0
        self.is_contested = False

    def challenge(self, flow: Flow, clusters: Clusters, static: StaticCluster) -> Overturn | None:
        """The backdrop is contested while it moves behind a flat world. In time its cluster takes over."""
        frame, steps, self._steps = flow.frame, self._steps, []
        contested, self.is_contested = self.is_contested, False
        inverse_depth = frame.cells[2]
        if not static.is_valid:
            return None
        measured = inverse_depth[frame.measured]
        rank = int(BACKDROP * len(measured))
        limit = float(np.partition(measured, rank)[rank])
        weights = flow.confidence * (frame.measured & (inverse_depth <= limit))
        weights /= weights.sum() + 1e-9
        if weights @ (static.evidence.residual_norm < 2) > OWNS * (1 + contested):
            self._horizon = min(self._horizon, limit)
            return None
        if FURTHER * (weights @ inverse_depth) > self._horizon or not (
            contested or is_flat(static.samples[:, :3])
        ):
            return None
        self.is_contested, self._since = True, self._since if contested else flow.previous.time

        shares = clusters.members @ weights
        members = clusters.members[rival := shares.argmax()]
        if shares[rival] < OWNS:
            return None
        found = refine_cluster(flow, clusters.motions[rival], members, np.ones_like(members))
        if not found.is_valid or found.inlier_ratio < MIN_INLIER_RATIO:
            return None
        if len(steps) + 1 >= OVERTURN_FRAMES and frame.time - self._since >= OVERTURN_TIME:
            self.is_contested = False
            return Overturn(steps, members)
        self._steps = [*steps, found.alignment.motion]
        return None
