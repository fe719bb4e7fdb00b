"""Keyframes: samples of the static world that later frames are aligned against."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from dynvo.direct.alignment import COARSE_TO_FINE, CORRELATION_FACTOR, FINE, NO_PRIOR, Alignment, align
from dynvo.direct.frame import Frame
from dynvo.direct.samples import SAMPLE, select_samples
from dynvo.direct.self_calibration import SelfCalibration
from dynvo.geometry.se3 import adjoint, inverse
from dynvo.localisation.places import PlaceDescriptor
from dynvo.localisation.pose_graph import WINDOW, PoseGraph
from dynvo.runtime.native import kernels, threads

LANDMARKS = 48  # samples that stand for a keyframe when overlaps are judged
MOST_KEYFRAMES = 200
LEAST_SUPPORT, LEAST_SHARE = 15, 0.35
USED_AT_ONCE = 3
HALF_LIKE_PARALLAX = 0.25  # radians
LIKE_ENOUGH = 0.6  # of the best likeness
DEPTH_RATE = 1.0  # how far a frame's word on a stereo sample's depth counts
READOUT, SUREST_READOUT = 0.03, 0.002  # seconds: its deviation at first, and at last
IDENTITY = np.eye(4)


@dataclass
class Keyframe:
    number: int
    samples: np.ndarray  # `select_samples`, in its own camera
    place: PlaceDescriptor
    used: float  # when it was last aligned against
    mass: float  # its samples' weight
    velocity: np.ndarray  # its camera's

    @cached_property
    def landmarks(self) -> np.ndarray:
        return self.samples[np.linspace(0, len(self.samples) - 1, LANDMARKS).astype(int), :3]


@dataclass
class Match:
    """A frame aligned against some keyframes at once."""

    keyframes: list[Keyframe]
    pose: np.ndarray
    found: Alignment
    samples: np.ndarray  # as they were placed for that
    readout_jacobians: np.ndarray  # 3×N: how they move with the readout time

    @property
    def is_valid(self) -> bool:
        return self.found.inliers.support >= max(LEAST_SUPPORT, LEAST_SHARE * self.found.inliers.shown)


class Keyframes:
    """They lie on islands: one starts when tracking is lost, and joins an old one that is found again."""

    def __init__(self) -> None:
        self.poses = np.empty((0, 4, 4))  # of every keyframe there has been, by number
        self.submaps = np.empty(0, int)
        self.submap = 0  # the camera's
        self.kept: list[Keyframe] = []
        self.newest: Keyframe | None = None  # if the last frame made one
        self.graph = PoseGraph()
        # Seconds from the top row's exposure to the bottom one's. A turn shears a rolling shutter's image,
        # which passes for a shift of centimetres.
        self.readout = SelfCalibration([READOUT], SUREST_READOUT, kernels.linearise_readout, stride=3)

    def add(self, frame: Frame, pose: np.ndarray, belief: np.ndarray) -> Keyframe | None:
        samples = select_samples(frame, belief)
        if (mass := float(samples[:, 3].sum())) < 2 * LEAST_SUPPORT:
            return None
        if len(self.kept) == MOST_KEYFRAMES:
            self.kept.pop(min(range(MOST_KEYFRAMES), key=lambda n: self.kept[n].used))
        self.kept.append(
            Keyframe(len(self.poses), samples, PlaceDescriptor(frame), frame.time, mass, frame.velocity)
        )
        self.poses, self.submaps = (
            np.concatenate([self.poses, pose[None]]),
            np.append(self.submaps, self.submap),
        )
        self.newest = self.kept[-1]
        return self.newest

    def overlapping(
        self, frame: Frame, pose: np.ndarray, count: int = USED_AT_ONCE
    ) -> tuple[list[Keyframe], float]:
        """This island's keyframes most like the view from this pose, and the best likeness, up to 1."""
        here = [keyframe for keyframe in self.kept if self.submaps[keyframe.number] == self.submap]
        if not here:
            return [], 0
        motions = inverse(pose) @ self.poses[[keyframe.number for keyframe in here]]
        seen = frame.trace(motions, np.array([keyframe.landmarks for keyframe in here]))
        apart = np.square(motions[:, :3, 3] / HALF_LIKE_PARALLAX).sum(1, keepdims=True)
        likeness = ((seen.inside / (1 + apart * np.square(seen.inverse_depth))).sum(1) / LANDMARKS).tolist()
        ranked = sorted(range(len(here)), key=likeness.__getitem__, reverse=True)
        like, best = [n for n in ranked[: 4 * count] if likeness[n] > 0.15], likeness[ranked[0]]
        like.sort(key=lambda n: -likeness[n] * here[n].mass ** 0.5)
        # The oldest that is like enough has drifted least.
        if oldest := [n for n in sorted(like) if likeness[n] > LIKE_ENOUGH * best][:1]:
            like = [n for n in like if n != oldest[0]][: count - 1] + oldest
        return [here[n] for n in like], best

    def match(
        self,
        keyframes: list[Keyframe],
        frame: Frame,
        pose: np.ndarray,
        trust: np.ndarray,
        prior: np.ndarray,
        passes: list[tuple[int, int, int]] = COARSE_TO_FINE,
    ) -> Match:
        """Refines the frame's pose from this one, of which `prior` is the information."""
        samples = np.empty((sum(len(keyframe.samples) for keyframe in keyframes), SAMPLE), np.float32)
        placings = inverse(pose) @ self.poses.take([keyframe.number for keyframe in keyframes], 0)
        readout_jacobians, depth_jacobians = np.empty((2, 3, len(samples)), np.float32)
        velocities = np.array([*(keyframe.velocity for keyframe in keyframes), frame.velocity])
        sets, readout = [keyframe.samples for keyframe in keyframes], float(self.readout.values[0])
        kernels.place_samples(
            frame.view,
            sets,
            placings,
            velocities,
            readout,
            samples,
            readout_jacobians,
            depth_jacobians,
            threads(),
        )
        found = align(samples, frame, IDENTITY, trust, prior, passes, depth_jacobians=depth_jacobians)
        return Match(keyframes, pose @ inverse(found.motion), found, samples, readout_jacobians)

    def revise(self, match: Match, frame: Frame, belief: np.ndarray) -> float:
        """Samples take on the belief in the surface that they land on; those seen through have left.

        Parallax refines a stereo sample's depth.
        Gives the share of the frame's static surfaces that the keyframes know.
        """
        found, known = match.found, np.empty(len(belief), bool)
        sets = [keyframe.samples for keyframe in match.keyframes]
        rate = DEPTH_RATE * frame.noise.passive
        masses = kernels.revise_samples(sets, found.errors, found.cells, belief, rate, known)
        for keyframe, mass in zip(match.keyframes, masses, strict=True):
            keyframe.used, keyframe.mass = frame.time, mass
        static = belief * frame.measured
        return float(1 - static @ ~known / (static.sum() + 0.05 * len(static)))

    def add_constraints(self, match: Match, frame: Frame, trust: np.ndarray, added: Keyframe | None) -> None:
        """Aligns the frame against each keyframe alone, which ties them to one another, and adjusts them."""
        views = []  # a keyframe's number, the motion from it into this camera, and its covariance here
        for keyframe in sorted(match.keyframes, key=lambda keyframe: keyframe.number):
            alone = self.match([keyframe], frame, match.pose, trust, NO_PRIOR, FINE)
            if alone.is_valid:
                covariance = np.linalg.inv(alone.found.information / CORRELATION_FACTOR + np.eye(6))
                views.append((keyframe.number, inverse(alone.pose) @ self.poses[keyframe.number], covariance))
        pairs = [(view, (added.number, IDENTITY, 0)) for view in views] if added else combinations(views, 2)
        for (first, from_first, a), (second, from_second, b) in pairs:
            into_here = adjoint(from_first)
            self.graph.link(
                first,
                second,
                inverse(from_first) @ from_second,
                into_here.T @ np.linalg.inv(a + b) @ into_here,
            )
        recent = sorted(self.kept, key=lambda keyframe: -keyframe.used)[:WINDOW]
        self.graph.adjust(self.poses, [keyframe.number for keyframe in recent])

    def join(self, submap: int, correction: np.ndarray) -> None:
        """Moves the camera's island onto that one."""
        moved = self.submaps == self.submap
        self.poses[moved], self.submaps[moved], self.submap = correction @ self.poses[moved], submap, submap
