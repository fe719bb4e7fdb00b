"""Rigid motions in the scene flow. Every motion here takes this frame's points into the previous camera."""

from typing import NamedTuple

import numpy as np

from dynvo.runtime.native import kernels, threads
from dynvo.segmentation.flow import Flow

PROPOSALS = 24
MOST_CLUSTERS = 5
LEAST_SUPPORT = 0.03  # of the view


class Clusters(NamedTuple):
    motions: np.ndarray  # K×4×4
    members: np.ndarray  # K×N, from 0 to 1: how well each motion explains each cell


def rigid_clusters(flow: Flow, expected: np.ndarray) -> Clusters:
    """The larger rigid clusters, by sequential RANSAC.

    Confident cells propose their motions. The best supported one is fitted to its cells and claims them,
    and so on with the rest. `expected` is always tried: the world may show through a small gap.
    """
    motions = np.empty((MOST_CLUSTERS + 1, 4, 4))
    members = np.empty((len(motions), len(flow.field)), np.float32)
    camera = flow.frame.camera
    given = (camera.fx, camera.fy, camera.cx, camera.cy), flow.table, flow.field, expected
    count = kernels.cluster(*given, PROPOSALS, LEAST_SUPPORT, motions, members, threads())
    return Clusters(motions[:count], members[:count])
