"""Which rigid motion is the world's, judged with a memory of what has stood still."""

from math import exp, hypot
from typing import NamedTuple

import cv2
import numpy as np

from dynvo.direct.alignment import PLAIN, Alignment, align, pixel_prior
from dynvo.direct.frame import Frame
from dynvo.direct.samples import select_samples
from dynvo.geometry.pinhole import orbit
from dynvo.geometry.planes import is_flat
from dynvo.runtime.native import kernels
from dynvo.segmentation.clusters import Clusters
from dynvo.segmentation.evidence import Evidence
from dynvo.segmentation.flow import Flow
from dynvo.segmentation.prediction import Prediction
from dynvo.segmentation.surfaces import Surfaces

UNSEEN = 0.25  # the belief in a surface that has just come into view
SUSPECT = 0.02
BACKDROP = 0.2  # the furthest such share of the view is the background
FOREGROUND_RATIO = 1.3  # what is this many times nearer is foreground
NARROW, DEPTH_STEP_RATIO = 0.3, 1.2  # of the view's width, and times nearer than what is beside
RISE_TIME, FALL_TIME = 1.0, 0.06  # seconds over which belief rises and falls
FAR = 8  # sigmas of inverse depth: further points are mostly the blurred edges of nearer ones
FORGET_TIME = 3.0  # seconds, while the world is out of sight
LONGEST_OCCLUSION = 15.0  # seconds for which a mover that fills the view stays one
MIN_IN_SIGHT = 0.8  # of the samples in view, for the depth alone to count
# A cluster's mean belief: below the first it has been moving, and above the second it has stood still.
MOVER_BELIEF, FIRM_BELIEF = 0.06, 0.35
OCCLUDING, SIZEABLE = 0.3, 0.03  # shares of the view
MIN_BACKING, MIN_AGREEMENT = 0.01, 0.05  # shares of the view
MIN_INLIER_RATIO = 0.22  # by chance, up to half as many agree
ROUGH = 1.5  # times the usual error of the static cells' flow
SURPRISE = 2  # pixels by which a translation differs from the predicted one
FLOW_WEIGHT = 0.3  # 1/pixels², of the network's motion as a prior: on blank walls it follows passers-by
BRIGHTNESS_NOISE = 0.1  # between neighbouring frames, which look more alike than a frame and a keyframe
PASSES = [(2, 4, 3), (1, 2, 3), (0, 1, 4)]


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
    occluder: np.ndarray | None = None  # each cell's membership of a known mover that fills much of the view

    @property
    def is_valid(self) -> bool:
        """Whether enough of it is in view, and looks as it did, to believe its motion."""
        return (
            self.backing > MIN_BACKING
            and self.evidence.agreement > MIN_AGREEMENT
            and self.inlier_ratio > MIN_INLIER_RATIO
        )

    @property
    def is_rough(self) -> bool:
        """Whether the flow misses its motion by more than the noise model says.

        In a jerk, blur and a rolling shutter break the world into several clusters.
        Each piece alone trades rotation for translation.
        """
        return self.evidence.noise_scale > ROUGH

    @property
    def members(self) -> np.ndarray:
        """How well its motion explains each cell, from 0 to 1, at the noise that this frame really has."""
        return (1 - self.evidence.moves) / (1 + (self.evidence.residual_norm / 2) ** 4)

    @property
    def fits_depth(self) -> bool:
        """Whether its motion carries the surfaces onto the previous frame's, as it may on a blank view."""
        gaps = np.abs(self.alignment.errors[1])
        return self.backing > MIN_BACKING and (gaps < 2).sum() > MIN_IN_SIGHT * (gaps < np.inf).sum()

    @property
    def fault(self) -> str:
        """Why it is not valid, if so."""
        if self.is_valid:
            return ""
        if self.occluder is not None:
            return "a mover fills the view"
        return (
            "too little depth on what is static"
            if self.backing <= MIN_BACKING
            else "the view is blank or has changed"
        )

    @property
    def T_previous_camera(self) -> np.ndarray | None:
        """The camera's motion by this cluster, if that can be believed."""
        return self.alignment.motion if self.is_valid else None

    @property
    def weights(self) -> np.ndarray:
        """How much each cell counts when the camera is aligned."""
        return np.minimum(4 * self.belief + 0.3, 1) * (1 - 0.9 * self.evidence.moves)


def refine_cluster(
    flow: Flow, motion: np.ndarray, members: np.ndarray, belief: np.ndarray, by_flow: bool = True
) -> StaticCluster:
    """Takes a cluster for the world, and aligns it on its own pixels. Its flow may first refit the motion."""
    frame, backing = flow.frame, members * belief
    mean_inverse_depth = frame.mean_inverse_depth
    # Cells beside a mover are dragged along with it.
    kernels.erode_cells(frame.view, backing, weights := np.empty(len(backing), np.float32))
    motion = flow.fit(motion, weights) if by_flow else motion
    # A short baseline sees nothing but far points.
    far = min(FAR * frame.noise.inverse_depth, mean_inverse_depth / 2)
    samples = select_samples(frame, weights * (frame.cells[2] > far))
    found = align(
        samples,
        flow.previous,
        motion,
        prior=pixel_prior(frame, FLOW_WEIGHT),
        passes=PASSES,
        brightness_noise=BRIGHTNESS_NOISE,
        steps=PLAIN,
    )
    evidence = Evidence(flow, found.motion, belief)
    share = float(backing @ frame.measured) / len(backing)
    return StaticCluster(samples, found, belief, evidence, share, found.inliers.textured_ratio)


def _with_inertia(flow: Flow, world: StaticCluster, prediction: Prediction) -> StaticCluster:
    """A narrow piece of the world fits a turn nearly as well as a shift, and the flow may mix them up.

    A camera's velocity changes slowly, though its turning need not. So a surprising translation competes
    with the predicted one, under the rotation that makes up for it. It is no surprise if the images, aligned
    from the prediction, have come to it too.
    """
    motion, frame = world.alignment.motion, flow.frame
    shift = (prediction.T_previous_camera - motion)[:3, 3] @ motion[:3, :3]  # in this camera
    metres = min(hypot(*shift), hypot(*(prediction.guess - motion)[:3, 3]))
    if metres * frame.mean_inverse_depth * frame.camera.fx < SURPRISE or not len(world.samples):
        return world
    start = motion @ orbit(world.samples[::8, :3], shift)
    rival = refine_cluster(flow, start, world.members, world.belief, by_flow=False)
    return rival if rival.is_valid and rival.evidence.agreement > world.evidence.agreement else world


def _tally(flow: Flow, members: np.ndarray, belief: np.ndarray) -> np.ndarray:
    """4×K: each cluster's size, its traced cells, their belief, and its score as the world."""
    frame, sums = flow.frame, np.empty((len(members), 4))
    given = members, flow.traced, belief, flow.confidence, frame.mean_inverse_depth / 2
    kernels.tally_clusters(frame.view, *given, sums)
    return sums.T


class StaticMemory:
    """A belief from 0 to 1 that each cell is part of the world. It follows surfaces along the flow."""

    def __init__(self, frame: Frame) -> None:
        self.belief = first_belief(frame)
        self._occluded = 0.0  # seconds

    def choose(self, flow: Flow, clusters: Clusters, prediction: Prediction) -> StaticCluster:
        """The world's cluster, with its motion refined on its own pixels.

        The largest may be a person. The world is the one that was static before, lies deep and spreads wide.
        It is none that has been moving, and no newcomer that needs an impossible motion of the camera.
        """
        motions, members = clusters
        belief = flow.carry(self.belief, UNSEEN)
        sizes, traced, believed, scores = _tally(flow, members, belief)
        mean_belief = (believed + UNSEEN) / (traced + 1)
        movers, allowed = mean_belief < MOVER_BELIEF, prediction.allows(motions)
        if not (prediction.binding and (allowed & ~movers & (sizes > SIZEABLE * len(belief))).any()):
            allowed |= mean_belief > FIRM_BELIEF
        movers |= ~allowed & (mean_belief <= UNSEEN + SUSPECT)  # never seen to stand still
        eligible, occluder = allowed & ~movers, None
        if (sizes * movers).max() > OCCLUDING * len(belief):
            occluder = members[(sizes * movers).argmax()]
            belief = np.where(flow.traced | (occluder < 0.1), belief, 0)  # more of it comes into view
            scores = _tally(flow, members, belief)[-1]

        # With no eligible cluster the last, which is the predicted motion, is taken without members.
        best = np.where(eligible, scores, -np.inf).argmax() if eligible.any() else -1
        world = refine_cluster(flow, motions[best], members[best] * eligible[best], belief)
        if eligible[best] and world.is_rough:
            whole = refine_cluster(
                flow, world.alignment.motion, np.maximum(world.members, members[best]), belief
            )
            world = whole if whole.is_valid else world
        if eligible[best] and prediction.reliable:
            world = _with_inertia(flow, world, prediction)
        return world._replace(occluder=occluder)

    def update(self, world: StaticCluster, movers: np.ndarray, interval: float) -> None:
        rise, fall = (1 - exp(-interval / time) for time in (RISE_TIME, FALL_TIME))
        self._occluded = 0
        belief, still = world.belief, (world.evidence.residual_norm < 2) & ~movers
        doubt = np.maximum(world.evidence.moves, movers)
        self.belief = belief + rise * (1 - belief) * still - fall * doubt * belief

    def forget(self, world: StaticCluster, frame: Frame, interval: float) -> None:
        """With the world out of sight for long, whatever is in view gets its chance to be the world."""
        self._occluded += interval
        occluder = world.occluder
        if (
            occluder is not None
            and self._occluded < LONGEST_OCCLUSION
            and is_flat(frame.points[occluder > 0.5])
        ):
            self.belief = world.belief * (1 - occluder)
            return
        rate = 1 - exp(-interval / FORGET_TIME)
        self.belief = world.belief + rate * (first_belief(frame) - world.belief)
