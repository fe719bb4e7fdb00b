"""Keyframes: samples of the static world that later frames are aligned against."""

from collections.abc import Iterable
from itertools import combinations, islice, product, takewhile
from typing import NamedTuple

import numpy as np

from dynvo.direct.alignment import COARSE_TO_FINE, FINE, MEASURE_ONLY, NO_PRIOR, align
from dynvo.direct.frame import Frame
from dynvo.direct.samples import SAMPLE, select_samples
from dynvo.direct.self_calibration import SelfCalibration
from dynvo.geometry.matrices import inverted
from dynvo.geometry.pinhole import project
from dynvo.geometry.se3 import adjoint, inverse
from dynvo.localisation.corners import Corners, locate
from dynvo.localisation.covisibility import Covisibility, Link, Pair, view_change, view_variance
from dynvo.localisation.keyframe import LANDMARKS, MIN_SUPPORT, Keyframe, Match, Query
from dynvo.localisation.snapshot import Snapshot
from dynvo.localisation.uncertainty import sandwich_covariance
from dynvo.runtime.native import kernels, threads

LOCAL_LENGTH = 4  # a change of view: further along the links, drift may exceed what an alignment mends
LOCAL_KEYFRAMES, MOST_SEARCHED = 100, 600
USED_AT_ONCE = 3
HALF_OVERLAP_PARALLAX = 0.25  # radians of parallax at which a landmark counts half
MIN_OVERLAP = 0.15
GOOD_OVERLAP = 0.6  # of the best one
HIDDEN = 0.1  # what a landmark counts for, if the frame shows another surface in its place
ONE_VISIT = 12  # keyframes in a row
# Passes from a start that is good to a pixel or two. The coarsest level would pull it away: its contrast
# mixes near things with far ones, and so differs between views that are far apart.
NEARBY = COARSE_TO_FINE[1:]
# Passes for a depth sensor's links. With fewer, they only repeat the pose that they start at.
THOROUGH = [(1, 2, 8), (0, 1, 12)]
DEPTH_FIRST = (2, 8.0), (1, 4.0)  # levels, each with its sigma of brightness
# Changes of view that a link may ask for. A larger one must be verified as a loop.
SAME_MINIMUM, LARGEST_JUMP = 0.02, 0.2
READOUT_SIGMA, MIN_READOUT_SIGMA = 0.03, 0.001  # seconds: at first, and at last
# Samples that the shear moves by over a pixel drop out, so a frame mostly confirms the readout that it was
# aligned with. Trusted fully, the first frames would hold it at half its value for many seconds.
READOUT_TRUST = 0.2
ENOUGH_MEASUREMENTS = 6  # of one link. They share their errors, so more add little
IDENTITY, EXACT = np.eye(4), np.zeros((6, 6))


class LocalMap(NamedTuple):
    """The keyframes that a short path of links joins to one in their middle."""

    numbers: list[int]  # of those whose views are nearest to its own, the nearest first
    ways: dict[int, float]  # for all of them, by number: the length of that path


NO_LOCAL_MAP = LocalMap([], {})


class View(NamedTuple):
    """Where a frame has a keyframe."""

    number: int
    T_camera_keyframe: np.ndarray
    covariance: np.ndarray  # of a twist in the frame's camera


class Keyframes:
    """A keyframe keeps its number and its pose for good. The mapper adjusts the poses."""

    def __init__(self) -> None:
        self.T_world_keyframe = np.empty((0, 4, 4))  # of every keyframe there has been, by number
        self.submaps = np.empty(0, int)
        self.inverse_depths = np.empty(0)  # the mean of each one's view
        self.kept: dict[int, Keyframe] = {}  # by number: those that still have their samples
        self.graph = Covisibility()
        self.local = NO_LOCAL_MAP  # which the camera is tracked against
        # Seconds from the top row's exposure to the bottom one's. A rotation shears a rolling shutter's
        # image, which looks like a translation of centimetres.
        self.readout = SelfCalibration(
            [READOUT_SIGMA], MIN_READOUT_SIGMA, kernels.linearise_readout, stride=3, trust=READOUT_TRUST
        )

    def add(
        self, query: Query, T_world_camera: np.ndarray, belief: np.ndarray, submap: int
    ) -> Keyframe | None:
        """None if too little of the frame is static."""
        frame = query.frame
        samples = select_samples(frame, belief)
        if (weight := float(samples[:, 3].sum())) < 2 * MIN_SUPPORT:
            return None
        number, snapshot = len(self.submaps), Snapshot(frame, query.weights)
        self.kept[number] = Keyframe(number, samples, snapshot, frame.time, weight, query.twist)
        self.T_world_keyframe = np.concatenate([self.T_world_keyframe, T_world_camera[None]])
        self.submaps = np.append(self.submaps, submap)
        self.inverse_depths = np.append(self.inverse_depths, frame.mean_inverse_depth)
        return self.kept[number]

    def made_at(self, time: float) -> Keyframe | None:
        """The newest keyframe, if it is the frame of that time."""
        newest = self.kept.get(len(self.submaps) - 1)
        return newest if newest and newest.snapshot and newest.snapshot.time == time else None

    def revise_twist(self, time: float, twist: np.ndarray) -> None:
        """Of the keyframe that was made at that time, if any: the step after it shows its twist better."""
        if keyframe := self.made_at(time):
            keyframe.twist = twist

    def around(self, number: int) -> LocalMap:
        near = takewhile(lambda found: found[0] < LOCAL_LENGTH, self.graph.nearest(number))
        ways = {other: length for length, other, _ in islice(near, MOST_SEARCHED)}
        numbers = np.fromiter(ways, int)
        T_own_other = inverse(self.T_world_keyframe[number]) @ self.T_world_keyframe.take(numbers, 0)
        nearest = view_change(T_own_other, self.inverse_depths[number]).argsort(kind="stable")
        return LocalMap(numbers[nearest[:LOCAL_KEYFRAMES]].tolist(), ways)

    def overlapping(
        self, frame: Frame, T_world_camera: np.ndarray, candidates: Iterable[int]
    ) -> tuple[list[Keyframe], float]:
        """Those of these keyframes that best cover the view from this pose, and the best overlap, up to 1."""
        if not (numbers := sorted(self.kept.keys() & candidates)):
            return [], 0
        here = [self.kept[number] for number in numbers]
        T_camera_keyframe = inverse(T_world_camera) @ self.T_world_keyframe.take(numbers, 0)
        landmarks = np.concatenate([keyframe.landmarks for keyframe in here])
        seen = frame.trace(T_camera_keyframe, landmarks.reshape(-1, LANDMARKS, 3))
        baselines = np.square(T_camera_keyframe[:, :3, 3] / HALF_OVERLAP_PARALLAX).sum(1, keepdims=True)
        counts = seen.inside / (1 + baselines * np.square(seen.inverse_depth))
        overlaps, shown = counts.sum(1) / LANDMARKS, np.vecdot(counts, seen.alike + HIDDEN)
        ranked = (-shown).argsort(kind="stable")[: 4 * USED_AT_ONCE]
        scores = {n: shown.item(n) for n in ranked.tolist() if overlaps.item(n) > MIN_OVERLAP}
        chosen = sorted(scores, key=lambda n: -scores[n] * here[n].weight ** 0.5)
        if chosen:  # the oldest with a good overlap has drifted least
            good = GOOD_OVERLAP * max(scores.values())
            chosen.remove(oldest := min(n for n, score in scores.items() if score >= good))
            chosen[USED_AT_ONCE - 1 :] = [oldest]
        return [here[n] for n in chosen], float(overlaps.max())

    def match(
        self,
        keyframes: list[Keyframe],
        query: Query,
        T_world_camera: np.ndarray,
        prior: np.ndarray = NO_PRIOR,
        passes: list[tuple[int, int, int]] = COARSE_TO_FINE,
    ) -> Match:
        """Refines the frame's pose from this one, of which `prior` is the information."""
        samples, by_readout, by_depth = self.place_samples(keyframes, query, T_world_camera)
        found = align(samples, query.frame, IDENTITY, query.weights, prior, passes, depth_jacobians=by_depth)
        return Match(query, keyframes, T_world_camera @ inverse(found.motion), found, samples, by_readout)

    def match_afresh(self, keyframe: Keyframe, query: Query, T_world_camera: np.ndarray) -> Match:
        """From a pose that may be a decimetre off. Brightness holds that, if rotation makes up for it.

        So a sensor's depth leads, and brightness gains weight level by level: graduated non-convexity.
        """
        frame, motion = query.frame, IDENTITY
        if frame.noise.passive:
            return self.match([keyframe], query, T_world_camera)
        few = self.place_samples([keyframe], query, T_world_camera)[0][::4].copy()
        for level, sigma in DEPTH_FIRST:
            passes = [(level, 1, 10), *MEASURE_ONLY]
            motion = align(few, frame, motion, query.weights, NO_PRIOR, passes, sigma).motion
        return self.match([keyframe], query, T_world_camera @ inverse(motion), passes=THOROUGH)

    def match_corners(self, keyframe: Keyframe, query: Query, corners: Corners) -> Match | None:
        """With no pose to start from. `corners` are the frame's."""
        if (T_camera_keyframe := locate(keyframe.find_corners(), corners, query.frame.camera)) is None:
            return None
        rough = self.T_world_keyframe[keyframe.number] @ inverse(T_camera_keyframe)
        match = self.match_afresh(keyframe, query, rough)
        return match if match.is_sure else None

    def place_samples(
        self, keyframes: list[Keyframe], query: Query, T_world_camera: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Where the frame's rolling shutter would show them, and their Jacobians by readout and by depth."""
        T_camera_keyframe = inverse(T_world_camera) @ self.T_world_keyframe.take(
            [k.number for k in keyframes], 0
        )
        sets, readout = [keyframe.samples for keyframe in keyframes], float(self.readout.values[0])
        twists = np.array([*(keyframe.twist for keyframe in keyframes), query.twist])
        samples = np.empty((sum(map(len, sets)), SAMPLE), np.float32)
        by_readout, by_depth = np.empty((2, 3, len(samples)), np.float32)
        placed = samples, by_readout, by_depth
        kernels.place_samples(query.frame.view, sets, T_camera_keyframe, twists, readout, *placed, threads())
        return placed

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

    def measure_links(self, match: Match, own: int | None) -> dict[Pair, Link]:
        """Aligns the frame against each keyframe alone. That links them to it, if it is keyframe `own`.

        Otherwise it links them to each other.
        """
        numbers = sorted(keyframe.number for keyframe in match.keyframes)
        known = (self.graph.links.get(pair) for pair in combinations(numbers, 2))
        if own is None and all(link and link.measurements >= ENOUGH_MEASUREMENTS for link in known):
            return {}
        views: list[View] = []
        for keyframe in match.keyframes:
            if alone := self._match_alone(keyframe, match.query, match.T_world_camera):
                T_camera_keyframe = inverse(alone.T_world_camera) @ self.T_world_keyframe[keyframe.number]
                views.append(View(keyframe.number, T_camera_keyframe, sandwich_covariance(alone)))
        pairs = combinations(views, 2) if own is None else product(views, [View(own, IDENTITY, EXACT)])
        return self._links([sorted(pair) for pair in pairs])

    def _match_alone(self, keyframe: Keyframe, query: Query, start: np.ndarray) -> Match | None:
        if query.frame.noise.passive:
            match = self.match([keyframe], query, start, passes=FINE)
        elif keyframe.number >= len(self.submaps) - ONE_VISIT:
            match = self.match([keyframe], query, start, passes=THOROUGH)
        else:
            return self._match_after_drift(keyframe, query, start)
        return match if match.is_valid else None

    def _match_after_drift(self, keyframe: Keyframe, query: Query, start: np.ndarray) -> Match | None:
        """The cost has several minima along an orbit of the scene. The one with more support is taken."""
        match = self.match_afresh(keyframe, query, start)
        jump = view_change(inverse(start) @ match.T_world_camera, query.frame.mean_inverse_depth)
        if jump > SAME_MINIMUM:
            stayed = self.match([keyframe], query, start, passes=FINE)
            match = max(stayed, match, key=lambda found: found.alignment.inliers.support)
            if match is not stayed and jump > LARGEST_JUMP:
                return None
        return match if match.is_valid else None

    def link_loosely(self, added: int, covariance: np.ndarray) -> None:
        """To the one before it in its submap, as their poses are: a submap must hang together."""
        if len(earlier := np.flatnonzero(self.submaps[:added] == self.submaps[added])):
            first = int(earlier[-1])
            T_camera_first = inverse(self.T_world_keyframe[added]) @ self.T_world_keyframe[first]
            links = self._links([[View(first, T_camera_first, covariance), View(added, IDENTITY, EXACT)]])
            self.graph.add((first, added), links[first, added])

    def contract(self, number: int) -> None:
        """Leaves a keyframe one link, to a host that takes over its other neighbours (edge contraction).

        Those within two links of the host get no new one, which keeps the graph sparse. New links hold the
        poses as they are adjusted now: one measurement alone may be an outlier that the others outvoted.
        """
        graph, T_own_world, views = self.graph, inverse(self.T_world_keyframe[number]), []
        for pair, link in sorted(graph.touching([number]).items(), key=lambda item: item[1].variance):
            graph.remove(pair)
            other, to_own = sum(pair) - number, adjoint(T_own_world @ self.T_world_keyframe[pair[0]])
            covariance = to_own @ inverted(link.information) @ to_own.T
            views.append(View(other, T_own_world @ self.T_world_keyframe[other], covariance))
        # The surest that has samples, or failing that any other links.
        host, *others = sorted(
            views, key=lambda v: (v.number not in self.kept, not graph.neighbours(v.number))
        )
        for view in *others, View(number, IDENTITY, EXACT):
            if graph.neighbours(host.number).isdisjoint([view.number, *graph.neighbours(view.number)]):
                graph.add(*self._links([sorted([host, view])]).popitem())

    def _links(self, pairs: list[list[View]]) -> dict[Pair, Link]:
        """Between two keyframes each, as one camera has them. The earlier comes first."""
        if not pairs:
            return {}
        numbers = [(first.number, second.number) for first, second in pairs]
        poses = np.array([[view.T_camera_keyframe for view in pair] for pair in pairs])
        covariances = np.array([first.covariance + second.covariance for first, second in pairs])
        to_camera, T_first_second = adjoint(poses[:, 0]), inverse(poses[:, 0]) @ poses[:, 1]
        informations = to_camera.mT @ inverted(covariances) @ to_camera
        inverse_depths = self.inverse_depths.take([first for first, _ in numbers])
        sizes = view_change(T_first_second, inverse_depths), view_variance(covariances, inverse_depths)
        links = map(Link, T_first_second, informations, *(size.tolist() for size in sizes))
        return dict(zip(numbers, links, strict=True))

    def share_under(self, mask: np.ndarray) -> float:
        """Of the most recently used keyframe's weight: the share on these working pixels."""
        keyframe = max(self.kept.values(), key=lambda keyframe: keyframe.last_used, default=None)
        if not keyframe or not keyframe.snapshot:
            return 0
        u, v, _ = project(keyframe.snapshot.camera, IDENTITY, keyframe.samples[:, :3]).round().astype(int)
        return float(np.average(mask[v, u], weights=keyframe.samples[:, 3] + 1e-9))

    def join(self, submap: int, older: int, T_old_new: np.ndarray) -> None:
        moved = self.submaps == submap
        self.T_world_keyframe[moved], self.submaps[moved] = T_old_new @ self.T_world_keyframe[moved], older

    def forget(self, since: float) -> None:
        """Drops the samples of those that were used at that time or later, unless a saved map gave them."""
        self.kept = {n: k for n, k in self.kept.items() if k.last_used < since or not k.snapshot}
        self.local = NO_LOCAL_MAP
