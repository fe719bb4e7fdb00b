"""Splits one pair's full-size motion field into rigid bodies, with the kernel that clusters.py uses."""

import numpy as np

from dynvo.camera import Camera
from dynvo.geometry.pinhole import backproject, project
from dynvo.geometry.se3 import from_rows
from dynvo.runtime.native import kernels, threads

PROPOSALS, VOTERS, MAX_SEGMENTS = 200, 4000, 12
MIN_SUPPORT = 0.004  # of the measured pixels
FLOW_SIGMA = 0.7  # pixels
FLOW_SHARE, DEPTH_SHARE = 0.056, 0.014  # sigmas, as shares of the flow's length and of the inverse depth
INLIER, OUTLIER = 0.8, 0.2  # memberships: those at 1.4 and at 2.8 sigmas


def rigid_segments(field: np.ndarray, depth: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """H×W uint8 labels and K×4×4 motions, the largest body first. Label k + 1 moves by motion k.

    0 marks holes in the depth and pixels that follow no body. A sample of the pixels finds the motions.
    """
    labels, measured = np.zeros(depth.shape, np.uint8), depth > 0
    if not measured.any():
        return labels, np.empty((0, 4, 4))
    field, intrinsics = field[measured], (camera.fx, camera.fy, camera.cx, camera.cy)
    table = _table(field, depth, measured, camera)

    voters = np.random.default_rng(0).permutation(len(field))[:VOTERS]
    motions, votes = np.empty((MAX_SEGMENTS + 1, 4, 4)), np.empty((MAX_SEGMENTS + 1, len(voters)), np.float32)
    given = intrinsics, table[:, voters], field[voters], np.eye(4)
    # The last of them is the expected motion, and here none is expected.
    motions = motions[: kernels.cluster(*given, PROPOSALS, MIN_SUPPORT, motions, votes, threads()) - 1]

    members = np.empty((len(motions), len(field)), np.float32)
    kernels.explain(intrinsics, table, motions, members)
    # A pixel that a larger body explains stays with it.
    labels[measured] = (1 + np.minimum(members, INLIER).argmax(0)) * (members.max(0) > OUTLIER)
    return labels, motions


def _table(field: np.ndarray, depth: np.ndarray, measured: np.ndarray, camera: Camera) -> np.ndarray:
    """The table of csrc/tracking/flow.h, with a column for each measured pixel. All are equally confident."""
    (v, u), z = measured.nonzero(), depth[measured]
    points = backproject(camera, u, v, 1 / z)
    seen = project(camera, from_rows(field), points[:, None])[..., 0].T
    flow_sigma = np.hypot(FLOW_SIGMA, FLOW_SHARE * np.hypot(seen[0] - u, seen[1] - v))
    inverse_sigmas = 1 / flow_sigma, 1 / flow_sigma, z / DEPTH_SHARE
    return np.array([*points.T, *seen, *seen, *inverse_sigmas, np.ones_like(z)], np.float32)
