"""What one frame says of each cell's motion, as the cell network takes it."""

from math import exp
from typing import NamedTuple

import numpy as np

from dynvo.direct.frame import Frame
from dynvo.runtime.native import kernels
from dynvo.segmentation.segmenter import Segmentation
from dynvo.segmentation.surfaces import Surfaces

CUES, LARGEST_CUE = 64, 8  # csrc/tracking/cues.h lists them, and clamps them
STATE = 16  # channels that the network keeps for each cell from frame to frame
STATE_KEPT = 0.9  # a frame, so that the state cannot build up beyond what a training clip shows
# The drift's length, the parallax's error and the world's flow; the sigmas of the depth and of the flow.
TRACK_LEVEL_CUES = [7, 11, 12, 38, 39]
EMBEDDING_CUES = [43, 46]
# Those against the next cell to the right, and those with a sign in x.
RIGHT_CUES, SIDEWAYS_CUES = [41, 42, 43, 60, 61], [0, 1, 41, 48, 49, 52]
DRIFT_TIME = 0.3  # seconds over which a cell's residual flow is summed: motion adds up, and noise does not


class Cues(NamedTuple):
    values: np.ndarray  # rows × columns × (CUES + STATE)
    sources: np.ndarray  # N×4: the previous frame's cells that each cell's surface came from
    weights: np.ndarray  # N×4: their shares, which sum to less than 1
    # N×5 sums over frames: the residual flow, in pixels and sigmas of inverse depth, and the pixels' own.
    drift: np.ndarray


def describe_cells(
    segmentation: Segmentation,
    surfaces: Surfaces,
    sigma: np.ndarray | None,
    old: Frame,
    T_old_camera: np.ndarray,
    before: tuple[np.ndarray, np.ndarray] | None,
) -> "tuple[Cues, kernels.Call]":
    """With the call that fills them. `before` is the previous frame's drift and state.

    `old` is a frame from a while ago. `sigma` is that of each pixel's inverse depth.
    """
    flow, clusters, static = segmentation.flow, segmentation.clusters, segmentation.static
    frame, evidence, count = flow.frame, static.evidence, len(flow.field)
    cues = Cues(
        np.empty((*frame.grid, CUES + STATE), np.float32),
        np.empty((count, 4), np.int32),
        np.empty((count, 4), np.float32),
        np.empty((count, 5), np.float32),
    )
    drift, state = before or (np.zeros_like(cues.drift), np.zeros((count, STATE), np.float32))
    call = kernels.later.describe_cells(
        frame.view,
        flow.previous.view,
        old.view,
        flow.table,
        evidence.table,
        flow.embedding,
        sigma,
        clusters.members,
        static.alignment.motion,
        T_old_camera,
        surfaces.plane,
        evidence.noise_scale,
        flow.interval,
        frame.mean_inverse_depth,
        (exp(-min(flow.interval, DRIFT_TIME / 2) / DRIFT_TIME), STATE_KEPT),
        state,
        drift,
        cues.drift,
        cues.sources,
        cues.weights,
        cues.values.reshape(count, -1),
        0,
    )
    return cues, call
