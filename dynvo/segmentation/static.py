"""Which rigid motion is the world's, judged with a memory of what has stood still."""

from functools import cache
from math import exp
from typing import NamedTuple

import cv2
import numpy as np

from dynvo.direct.alignment import Alignment, align
from dynvo.direct.frame import Frame
from dynvo.direct.samples import select_samples
from dynvo.segmentation.clusters import Clusters
from dynvo.segmentation.evidence import Evidence
from dynvo.segmentation.flow import Flow
from dynvo.segmentation.surfaces import Surfaces

UNSEEN = 0.25  # the belief in a surface that has just come into view
SUSPECT = 0.02
BACKDROP = 0.2  # the furthest such share of the view is the background
FOREGROUND_RATIO = 1.3  # what is this many times nearer is foreground
NARROW, DEPTH_STEP_RATIO = 0.3, 1.2  # of the view's width, and times nearer than what is beside
RISE_TIME, FALL_TIME = 1.0, 0.06  # seconds over which belief rises and falls
FAR = 8  # sigmas of inverse depth: further points are mostly the blurred edges of nearer ones
FORGET_TIME = 3.0
MIN_BACKING, MIN_AGREEMENT = 0.01, 0.05  # shares of the view
MIN_INLIER_RATIO = 0.22  # by chance, up to half as many agree
FLOW_WEIGHT = 0.3  # 1/pixels², of the network's motion as a prior: on blank walls it follows passers-by
BRIGHTNESS_NOISE = 0.1  # between neighbouring frames, which look more alike than a frame and a keyframe
PASSES = [(2, 4, 3), (1, 2, 3), (0, 1, 4)]
NEIGHBOURS = np.ones((3, 3), np.uint8)


@cache
def _moments(rows: int, columns: int) -> np.ndarray:
    """N×4: 1, u, v and u² + v² of each cell, from the middle."""
    v, u = np.indices((rows, columns)).reshape(2, -1) - [[rows / 2], [columns / 2]]
    return np.stack([np.ones_like(u), u, v, u * u + v * v], 1, dtype=np.float32)


def first_belief(frame: Frame) -> np.ndarray:
    """With no memory, the backdrop is trusted first, and the foreground must earn its belief.

    One motion can nearly explain both a mover close by and a far wall, by trading rotation for translation.
    """
    inverse_depth, everywhere = frame.cells[2], np.ones(len(frame.points), np.float32)
    if frame.measured.mean() <= BACKDROP:
        return UNSEEN * everywhere
    surfaces = Surfaces(frame, everywhere)
    standing = ~surfaces.ground & frame.measured  # feet and filled holes join things to what is behind them
    parts = surfaces.parts(standing, np.zeros_like(frame.cells))
    behind = (
        inverse_depth
        < FOREGROUND_RATIO * np.sort(inverse_depth[frame.measured])[int(BACKDROP * len(inverse_depth))]
    )
    backdrop = behind | np.isin(parts, parts[behind & standing]) | surfaces.ground
    # Feet or a hand may still join a walker to it, but it is narrow and stands before what is on both sides.
    across = np.ones((1, int(NARROW * frame.grid[1]) | 1), np.uint8)
    furthest = cv2.erode(inverse_depth.reshape(frame.grid), across).ravel()  # stands in for what is hidden
    beside = cv2.morphologyEx(
        np.where(backdrop, inverse_depth, furthest).reshape(frame.grid), cv2.MORPH_OPEN, across
    ).ravel()
    backdrop &= inverse_depth < DEPTH_STEP_RATIO * beside + 2 * frame.noise.inverse_depth
    return np.where(backdrop, np.float32(UNSEEN), np.float32(SUSPECT))


class StaticCluster(NamedTuple):
    """The static cluster of one frame."""

    samples: np.ndarray
    alignment: Alignment  # its motion, into the previous camera
    belief: np.ndarray
    evidence: Evidence
    backing: float  # the share of the view that is in it and was static before
    inlier_ratio: float  # the share of its textured samples in sight that match the previous frame

    @property
    def is_valid(self) -> bool:
        """Whether enough of it is in view, and looks as it did, to believe its motion."""
        return (
            self.backing > MIN_BACKING
            and self.evidence.agreement > MIN_AGREEMENT
            and self.inlier_ratio > MIN_INLIER_RATIO
        )

    @property
    def T_previous_camera(self) -> np.ndarray | None:
        """The camera's motion by this cluster, if that can be believed."""
        return self.alignment.motion if self.is_valid else None

    @property
    def weights(self) -> np.ndarray:
        """How much each cell counts when the camera is aligned."""
        return np.minimum(4 * self.belief + 0.3, 1) * (1 - 0.9 * self.evidence.moves)


class StaticMemory:
    """A belief from 0 to 1 that each cell is part of the world. It follows surfaces along the flow."""

    def __init__(self, frame: Frame) -> None:
        self.belief = first_belief(frame)

    def choose(self, flow: Flow, clusters: Clusters) -> StaticCluster:
        """The world's cluster, with its motion refined on its own pixels.

        The largest may be a person. The world is the one that was static before, lies deep and spreads wide.
        """
        motions, members = clusters
        frame, previous, belief = flow.frame, flow.previous, flow.carry(self.belief, UNSEEN)
        mean_inverse_depth, inverse_depth = frame.mean_inverse_depth, frame.cells[2]
        votes = members * (
            belief * np.sqrt(flow.confidence) / np.maximum(inverse_depth, mean_inverse_depth / 2)
        )
        total, u, v, square = (votes @ _moments(*frame.grid)).T
        best = (total * square - u * u - v * v).argmax()  # the square of the votes' total times their spread
        backing = members[best] * belief

        # Cells beside a mover are dragged along with it.
        weights = cv2.erode(backing.reshape(frame.grid), NEIGHBOURS).ravel()
        motion = flow.fit(motions[best], weights)
        prior = FLOW_WEIGHT * frame.camera.fx**2 * np.diag([mean_inverse_depth**2] * 3 + [1] * 3)
        # A short baseline sees nothing but far points.
        far = min(FAR * frame.noise.inverse_depth, mean_inverse_depth / 2)
        samples = select_samples(frame, weights * (inverse_depth > far))
        found = align(
            samples, previous, motion, prior=prior, passes=PASSES, brightness_noise=BRIGHTNESS_NOISE
        )
        evidence = Evidence(flow, found.motion, belief)
        inlier_ratio = found.inliers.textured_agreeing / (found.inliers.textured_in_sight + 5)
        return StaticCluster(
            samples, found, belief, evidence, float(backing @ frame.measured) / len(backing), inlier_ratio
        )

    def update(self, world: StaticCluster, movers: np.ndarray, interval: float) -> None:
        rise, fall = (1 - exp(-interval / time) for time in (RISE_TIME, FALL_TIME))
        belief, still = world.belief, (world.evidence.residual_norm < 2) & ~movers
        doubt = np.maximum(world.evidence.moves, movers)
        self.belief = belief + rise * (1 - belief) * still - fall * doubt * belief

    def forget(self, world: StaticCluster, frame: Frame, interval: float) -> None:
        """With the world out of sight for long, whatever is in view gets its chance to be the world."""
        rate = 1 - exp(-interval / FORGET_TIME)
        self.belief = world.belief + rate * (first_belief(frame) - world.belief)
