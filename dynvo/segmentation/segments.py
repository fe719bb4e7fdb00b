"""Splits one pair's full-size motion field into rigid bodies."""

import numpy as np

from dynvo.camera import Camera
from dynvo.datasets.pairs import points_of
from dynvo.geometry.pinhole import project
from dynvo.geometry.se3 import from_rows

PROPOSALS, VOTERS, MOST_SEGMENTS = 200, 4000, 12
LEAST_SHARE = 0.004  # of the measured pixels
SLACK, FLOW_SHARE, DEPTH_SHARE = 1.0, 0.08, 0.02  # pixels, and shares of the flow and of the inverse depth


def rigid_segments(field: np.ndarray, depth: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """H×W uint8 labels and K×4×4 motions, the largest body first. Label k + 1 moves by motion k.

    0 marks holes in the depth and pixels that follow no body. Two motions are alike at a pixel if they send
    its point to the same place, so the pixels' own motions are proposed and the best supported are kept.
    """
    labels, measured = np.zeros(depth.shape, np.uint8), depth > 0
    if not measured.any():
        return labels, np.empty((0, 4, 4))
    points, own = points_of(camera, depth)[measured], from_rows(field[measured])
    before, after = project(camera, np.eye(4), points), project(camera, own, points[:, None])[..., 0].T
    sideways = np.hypot(SLACK, FLOW_SHARE * np.hypot(*(after - before)[:2]))
    tolerance = np.stack([sideways, sideways, DEPTH_SHARE * before[2]])

    def miss(motion: np.ndarray, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        """…×N, squared, in tolerances."""
        return np.square(
            (project(camera, motion, points[which]) - after[:, which]) / tolerance[:, which]
        ).sum(-2)

    voters = np.random.default_rng(0).permutation(len(points))[:VOTERS]
    proposals = own[voters[:PROPOSALS]]
    misses, free = miss(proposals, voters), np.ones(len(voters), bool)
    chosen: list[int] = []
    while len(chosen) < MOST_SEGMENTS:
        support = np.maximum(1 - misses[:, free], 0).sum(1)
        if support.max() < LEAST_SHARE * len(voters):
            break
        chosen.append(support.argmax())
        free &= misses[chosen[-1]] > 4  # a wider claim, so that a body's fringe founds no other
    found, least = np.zeros(len(points), np.uint8), np.full(len(points), 4.0)
    for number, motion in enumerate(proposals[chosen], 1):
        distance = miss(motion)
        nearer = (distance < least) & (least > 1)  # a pixel that a larger body explains stays with it
        found[nearer], least[nearer] = number, distance[nearer]
    labels[measured] = found
    return labels, proposals[chosen]
