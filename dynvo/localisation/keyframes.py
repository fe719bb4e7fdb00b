"""Keyframes: samples of the static world that later frames are aligned against."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from dynvo.direct.alignment import COARSE_TO_FINE, CORRELATION_FACTOR, FINE, NO_PRIOR, Alignment, align
from dynvo.direct.frame import Frame
from dynvo.direct.samples import SAMPLE, select_samples
from dynvo.direct.self_calibration import SelfCalibration
from dynvo.geometry.pinhole import project
from dynvo.geometry.se3 import adjoint, inverse
from dynvo.localisation.places import PlaceDescriptor
from dynvo.localisation.pose_graph import PoseGraph
from dynvo.runtime.native import kernels, threads

LANDMARKS = 48  # samples that stand for a keyframe when overlaps are judged
MAX_KEYFRAMES = 200
MIN_SUPPORT, MIN_INLIER_RATIO = 15, 0.35  # of a valid match: the inliers' weight, and their share
SURE_INLIER_RATIO = 0.45  # of one that had no pose to start from
USED_AT_ONCE = 3
HALF_OVERLAP_PARALLAX = 0.25  # radians of parallax at which a landmark counts half
MIN_OVERLAP = 0.15
GOOD_OVERLAP = 0.6  # of the best one
WINDOW = 24  # keyframes that are adjusted at once
READOUT_SIGMA, MIN_READOUT_SIGMA = 0.03, 0.002  # seconds: at first, and at last
IDENTITY = np.eye(4)


@dataclass
class Keyframe:
    number: int  # its row in `Keyframes.T_world_keyframe` and `Keyframes.submaps`
    samples: np.ndarray  # `select_samples`, in its own camera
    place: PlaceDescriptor
    last_used: float  # the time of the last frame that was aligned against it
    weight: float  # of all its samples
    twist: np.ndarray  # its camera's, per second

    @cached_property
    def landmarks(self) -> np.ndarray:
        return self.samples[np.linspace(0, len(self.samples) - 1, LANDMARKS).astype(int), :3]


class Query(NamedTuple):
    """A frame that is to be aligned against keyframes."""

    frame: Frame
    weights: np.ndarray  # of its cells
    twist: np.ndarray  # its camera's, per second, which a rolling shutter turns into shear


@dataclass
class Match:
    """A frame aligned against some keyframes at once."""

    query: Query
    keyframes: list[Keyframe]
    T_world_camera: np.ndarray
    alignment: Alignment
    samples: np.ndarray  # of all those keyframes, in the camera that the alignment started from
    readout_jacobians: np.ndarray  # 3×N: how they move with the readout time

    @property
    def is_valid(self) -> bool:
        inliers = self.alignment.inliers
        return inliers.support >= max(MIN_SUPPORT, MIN_INLIER_RATIO * inliers.shown)

    @property
    def is_sure(self) -> bool:
        inliers = self.alignment.inliers
        return inliers.support >= max(MIN_SUPPORT, SURE_INLIER_RATIO * inliers.shown)


class Keyframes:
    """The map. A keyframe keeps its number and its pose for good, and its samples while there is room."""

    def __init__(self) -> None:
        self.T_world_keyframe = np.empty((0, 4, 4))  # of every keyframe there has been, by number
        self.submaps = np.empty(0, int)
        self.kept: list[Keyframe] = []  # those that still have their samples, oldest first
        self.graph = PoseGraph()
        # Seconds from the top row's exposure to the bottom one's. A rotation shears a rolling shutter's
        # image, which looks like a translation of centimetres.
        self.readout = SelfCalibration(
            [READOUT_SIGMA], MIN_READOUT_SIGMA, kernels.linearise_readout, stride=3
        )

    def add(
        self, query: Query, T_world_camera: np.ndarray, belief: np.ndarray, submap: int
    ) -> Keyframe | None:
        """None if too little of the frame is static. The least recently used keyframe makes room."""
        frame = query.frame
        samples = select_samples(frame, belief)
        if (weight := float(samples[:, 3].sum())) < 2 * MIN_SUPPORT:
            return None
        if len(self.kept) == MAX_KEYFRAMES:
            self.kept.pop(min(range(MAX_KEYFRAMES), key=lambda n: self.kept[n].last_used))
        number = len(self.submaps)
        self.kept.append(Keyframe(number, samples, PlaceDescriptor(frame), frame.time, weight, query.twist))
        self.T_world_keyframe = np.concatenate([self.T_world_keyframe, T_world_camera[None]])
        self.submaps = np.append(self.submaps, submap)
        return self.kept[-1]

    def numbered(self, number: int) -> Keyframe | None:
        return next((keyframe for keyframe in reversed(self.kept) if keyframe.number == number), None)

    def revise_twist(self, time: float, twist: np.ndarray) -> None:
        """Of the keyframe that was made at that time, if any: the step after it shows its twist better."""
        if self.kept and self.kept[-1].place.time == time:
            self.kept[-1].twist = twist

    def overlapping(
        self, frame: Frame, T_world_camera: np.ndarray, submap: int
    ) -> tuple[list[Keyframe], float]:
        """The submap's keyframes that best cover the view from this pose, and the best overlap, up to 1."""
        here = [keyframe for keyframe in self.kept if self.submaps[keyframe.number] == submap]
        if not here:
            return [], 0
        T_camera_keyframe = inverse(T_world_camera) @ self.T_world_keyframe[[k.number for k in here]]
        seen = frame.trace(T_camera_keyframe, np.array([keyframe.landmarks for keyframe in here]))
        baselines = np.square(T_camera_keyframe[:, :3, 3] / HALF_OVERLAP_PARALLAX).sum(1, keepdims=True)
        overlap = (
            (seen.inside / (1 + baselines * np.square(seen.inverse_depth))).sum(1) / LANDMARKS
        ).tolist()
        ranked = sorted(range(len(here)), key=overlap.__getitem__, reverse=True)
        chosen, best = [n for n in ranked[: 4 * USED_AT_ONCE] if overlap[n] > MIN_OVERLAP], overlap[ranked[0]]
        chosen.sort(key=lambda n: -overlap[n] * here[n].weight ** 0.5)
        # The oldest with a good overlap has drifted least.
        if oldest := [n for n in sorted(chosen) if overlap[n] > GOOD_OVERLAP * best][:1]:
            chosen = [n for n in chosen if n != oldest[0]][: USED_AT_ONCE - 1] + oldest
        return [here[n] for n in chosen], best

    def match(
        self,
        keyframes: list[Keyframe],
        query: Query,
        T_world_camera: np.ndarray,
        prior: np.ndarray = NO_PRIOR,
        passes: list[tuple[int, int, int]] = COARSE_TO_FINE,
    ) -> Match:
        """Refines the frame's pose from this one, of which `prior` is the information."""
        sets, readout = [keyframe.samples for keyframe in keyframes], float(self.readout.values[0])
        T_camera_keyframe = inverse(T_world_camera) @ self.T_world_keyframe[[k.number for k in keyframes]]
        twists = np.array([*(keyframe.twist for keyframe in keyframes), query.twist])
        samples = np.empty((sum(map(len, sets)), SAMPLE), np.float32)
        by_readout, by_depth = np.empty((2, 3, len(samples)), np.float32)
        placed = samples, by_readout, by_depth
        kernels.place_samples(query.frame.view, sets, T_camera_keyframe, twists, readout, *placed, threads())
        found = align(samples, query.frame, IDENTITY, query.weights, prior, passes, depth_jacobians=by_depth)
        return Match(query, keyframes, T_world_camera @ inverse(found.motion), found, samples, by_readout)

    def locate(self, keyframe: Keyframe, query: Query, place: PlaceDescriptor) -> Match | None:
        """Matches the frame against one keyframe, with no pose to start from."""
        if (T_camera_keyframe := keyframe.place.locate(place)) is None:
            return None
        rough = self.T_world_keyframe[keyframe.number] @ inverse(T_camera_keyframe)
        match = self.match([keyframe], query, rough)
        return match if match.is_sure else None

    def revise(self, match: Match, belief: np.ndarray) -> float:
        """Samples take on the belief in the surface that they land on. Those seen through lose their weight.

        Parallax refines a stereo sample's depth.
        Returns the share of the frame's static surfaces that the keyframes cover.
        """
        frame, found, covered = match.query.frame, match.alignment, np.empty(len(belief), bool)
        sets = [keyframe.samples for keyframe in match.keyframes]
        weights = kernels.revise_samples(
            sets, found.errors, found.cells, belief, frame.noise.passive, covered
        )
        for keyframe, weight in zip(match.keyframes, weights, strict=True):
            keyframe.last_used, keyframe.weight = frame.time, weight
        static = belief * frame.measured
        return float(1 - static @ ~covered / (static.sum() + 0.05 * len(static)))

    def learn_readout(self, match: Match) -> None:
        self.readout.learn(match.samples, match.query.frame, match.alignment.motion, match.readout_jacobians)

    def add_constraints(self, match: Match, added: Keyframe | None) -> None:
        """Aligns the frame against each keyframe alone, which links them in pairs, and adjusts the graph."""
        views = []  # a keyframe's number, T_camera_keyframe, and its covariance in this camera
        for keyframe in sorted(match.keyframes, key=lambda keyframe: keyframe.number):
            alone = self.match([keyframe], match.query, match.T_world_camera, passes=FINE)
            if alone.is_valid:
                covariance = np.linalg.inv(alone.alignment.information / CORRELATION_FACTOR + np.eye(6))
                T_camera_keyframe = inverse(alone.T_world_camera) @ self.T_world_keyframe[keyframe.number]
                views.append((keyframe.number, T_camera_keyframe, covariance))
        pairs = [(view, (added.number, IDENTITY, 0)) for view in views] if added else combinations(views, 2)
        for (first, T_camera_first, a), (second, T_camera_second, b) in pairs:
            to_camera = adjoint(T_camera_first)
            information = to_camera.T @ np.linalg.inv(a + b) @ to_camera
            self.graph.link(first, second, inverse(T_camera_first) @ T_camera_second, information)
        recent = sorted(self.kept, key=lambda keyframe: -keyframe.last_used)[:WINDOW]
        self.T_world_keyframe = self.graph.adjusted(self.T_world_keyframe, [k.number for k in recent])

    def share_under(self, mask: np.ndarray) -> float:
        """Of the most recently used keyframe's weight: the share on these working pixels."""
        if not self.kept:
            return 0
        keyframe = max(self.kept, key=lambda keyframe: keyframe.last_used)
        u, v, _ = project(keyframe.place.camera, IDENTITY, keyframe.samples[:, :3]).round().astype(int)
        return float(np.average(mask[v, u], weights=keyframe.samples[:, 3] + 1e-9))

    def join(self, submap: int, older: int, T_old_new: np.ndarray) -> None:
        moved = self.submaps == submap
        self.T_world_keyframe[moved], self.submaps[moved] = T_old_new @ self.T_world_keyframe[moved], older

    def forget(self, since: float) -> None:
        """Drops the samples of those that were used at that time or later."""
        self.kept = [keyframe for keyframe in self.kept if keyframe.last_used < since]
