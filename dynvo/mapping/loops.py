"""Finds that the camera has come back, and checks it against the path's drift and over several frames.

Relocalisation is the same search, where the old keyframe lies in another submap.
"""

from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from dynvo.direct.observability import twist_units
from dynvo.geometry.se3 import inverse, to_vector
from dynvo.localisation.covisibility import view_change
from dynvo.localisation.keyframe import Match
from dynvo.localisation.keyframes import MOST_SEARCHED, NEARBY, ONE_VISIT
from dynvo.localisation.localiser import Localiser
from dynvo.mapping.places import Contest, Places

NEAR, DRIFT_SHARE = 0.7, 0.08  # a candidate lies within these scene depths, plus that share of the way round
MAX_AXIS_ANGLE = 0.8  # radians between its viewing direction and the camera's
DETOUR, MIN_DETOUR = 2, 2.5  # the way round is so many times the direct one, plus that change of view
SAME_VIEW = 0.6  # the change of view within which any keyframe of an earlier visit is a candidate
SEARCH_INTERVAL, SPREAD_OVER = 0.25, 0.2  # seconds: between two searches, and that one's work may take
SEARCHES = 3  # after each new keyframe: without any, the view is known
EAGER_FRAMES = 15  # at the start of a submap, which all search for an older one
EAGER_PIECES = 2  # of such a search's work in one frame. Others do one
CONFIRMATIONS = 3  # frames
SURPRISING_CONFIRMATIONS = 10  # for another submap, where the camera can hardly be unless it was carried
AGREEMENT = 0.02  # radians, or that share of the scene's depth, between one frame's answer and the next's
CARRIED_SPEED, CARRIED_SLACK = 1.5, 0.3  # m/s while it was blind, and scene depths on top
MAX_DRIFT = 6  # a Mahalanobis distance
DRIFT_FACTOR = 2  # times the sigmas that links claim: they leave out blur, reflections and calibration
LEAST_DRIFT = 0.03  # radians, or that share of the scene's depth
SMALL_JUMP = 0.1  # a change of view that the links of tracking surely mend
FIRM = (SMALL_JUMP / (3 * DRIFT_FACTOR)) ** 2  # the variance along links that keeps any jump small


class Candidate(NamedTuple):
    numbers: list[int]  # the old keyframes round it
    T_old_new: np.ndarray  # from the world as the camera has it into the world as they have it
    missing: int  # confirmations
    patience: int  # frames that may still fail to match, as blurred ones do


class LoopDetector:
    def __init__(self, localiser: Localiser, close_loops: bool) -> None:
        """Without `close_loops`, it only looks for other submaps."""
        self._localiser, self._keyframes, self._close_loops = localiser, localiser.keyframes, close_loops
        self._places = Places(self._keyframes)
        self._candidate: Candidate | None = None
        self._proposing: Iterator[None] | None = None  # a search that is under way
        # For each keyframe: at least the length of the way that leads to it, along links and across losses.
        self._way = np.zeros(len(self._keyframes.submaps))
        self._submap, self._frames = 0, 0  # the camera's, and for how long it has been there
        self._searches, self._searched = 0, -np.inf  # those that are left, and the last one's time
        self._contest = Contest()
        self._measured, self._blind = np.inf, 0.0  # the last such frame's time; seconds lost since submap 0

    def follow(self) -> None:
        """Takes note of a new keyframe, which lies a step further from all the others."""
        keyframes = self._keyframes
        if (added := len(self._way)) < len(keyframes.submaps):
            step = min((link.length for link in keyframes.graph.touching([added]).values()), default=0)
            self._way, self._searches = np.append(self._way + step, 0), SEARCHES

    def measure_ways(self) -> None:
        """After a new link that is a short cut."""
        self.follow()
        self._searches = 0  # or the keyframe that closed one loop would start the search for the next
        for length, number, _ in self._keyframes.graph.nearest(self._localiser.anchor):
            self._way[number] = length

    def search(self, belief: np.ndarray) -> Match | None:
        """The last frame against old keyframes, once enough frames agree on where they lie."""
        localiser, (candidate, self._candidate) = self._localiser, (self._candidate, None)
        time = localiser.query.frame.time
        if localiser.submaps.current != self._submap:
            self._blind = self._blind + max(time - self._measured, 0) if localiser.submaps.current else 0
            self._submap, self._frames = localiser.submaps.current, 0
            candidate, self._contest, self._proposing = None, Contest(), None
        if not localiser.fix.measured or not self._keyframes.local.numbers:
            self._proposing = None
            return None
        self._frames, self._measured = self._frames + 1, time
        if candidate:
            return self._confirm(candidate)
        eager = self._contest.wins or (self._submap and self._frames <= EAGER_FRAMES)
        is_due = (self._submap or self._searches) and time - self._searched >= SEARCH_INTERVAL
        if not self._proposing and (eager or is_due):
            self._searched, self._searches = time, max(self._searches - 1, 0)
            self._proposing = self._propose(belief)
        for pieces, _ in enumerate(self._proposing or (), 1):
            if pieces >= (EAGER_PIECES if eager else 1) and time - self._searched < SPREAD_OVER:
                return None
        self._proposing = None
        if self._candidate and time > self._searched:  # it is an earlier frame's, so this one can confirm it
            candidate, self._candidate = self._candidate, None
            return self._confirm(candidate)
        return None

    def _candidates(self) -> np.ndarray:
        """Nearest first: all keyframes of older submaps, and any other that may be in view again."""
        keyframes, localiser = self._keyframes, self._localiser
        self._way[list(keyframes.local.ways)] = list(keyframes.local.ways.values())
        numbers = np.fromiter(keyframes.kept, int)
        T_camera_keyframe = inverse(localiser.fix.T_world_camera) @ keyframes.T_world_keyframe[numbers]
        inverse_depth = np.minimum(
            keyframes.inverse_depths[numbers], localiser.query.frame.mean_inverse_depth
        )
        direct, submaps = view_change(T_camera_keyframe, inverse_depth), keyframes.submaps[numbers]
        way = np.where(submaps == self._submap, self._way[numbers], 0)
        near = np.linalg.norm(T_camera_keyframe[:, :3, 3], axis=1) * inverse_depth < NEAR + DRIFT_SHARE * way
        near &= T_camera_keyframe[:, 2, 2] > np.cos(MAX_AXIS_ANGLE)
        # A short way may itself have drifted, or hold links that tracking made at a wrong pose.
        revisit = (numbers < len(keyframes.submaps) - ONE_VISIT) & (direct < SAME_VIEW)
        loop = self._close_loops & (revisit | (way > DETOUR * direct + MIN_DETOUR))
        chosen = (submaps < self._submap) | (near & (loop | (submaps > self._submap)))
        if chosen.any():
            chosen &= np.isin(numbers, self._firmly_linked(), invert=True, kind="table")
        return numbers[chosen][direct[chosen].argsort(kind="stable")]

    def _firmly_linked(self) -> list[int]:
        """Keyframes of the local map that tracking will find where they are, with no search."""
        found = self._keyframes.graph.nearest(self._localiser.anchor, by_variance=True)
        firm = islice(takewhile(lambda path: path[0] < FIRM, found), MOST_SEARCHED)
        return [number for _, number, _ in firm if number in self._keyframes.local.ways]

    def _propose(self, belief: np.ndarray) -> Iterator[None]:
        """Sets the candidate, by the frame at which it starts. It yields between pieces of its work."""
        query, pose = self._localiser.query, self._localiser.fix.T_world_camera
        if len(candidates := self._candidates()):
            matches = yield from self._places.recognise(query, belief, candidates)
        else:
            matches = []
        self._candidate = self._choose(matches, pose, candidates)

    def _choose(self, matches: list[Match], pose: np.ndarray, candidates: np.ndarray) -> Candidate | None:
        submaps = self._keyframes.submaps
        plausible = [match for match in matches if self._drift(match, pose) < MAX_DRIFT]
        elsewhere = [match for match in matches if submaps[match.keyframes[0].number] != self._submap]
        if not (match := self._contest.winner(plausible or elsewhere, submaps, pose)):
            return None
        if not plausible and (self._contest.has_had_rivals or not self._is_within_reach(match, pose)):
            return None
        number, inverse_depth = match.keyframes[0].number, match.query.frame.mean_inverse_depth
        jump = view_change(inverse(pose) @ match.T_world_camera, inverse_depth)
        if jump < SMALL_JUMP and number in self._keyframes.local.numbers:  # tracking will link it anyway
            return None
        numbers = self._keyframes.around(number).numbers
        if submaps[number] == self._submap:  # those that the camera came by would confirm nothing
            numbers = np.intersect1d(numbers, candidates).tolist()
        needed = CONFIRMATIONS if plausible else SURPRISING_CONFIRMATIONS
        return Candidate(numbers, match.T_world_camera @ inverse(pose), needed - 1, needed // 3)

    def _drift(self, match: Match, pose: np.ndarray) -> float:
        """The Mahalanobis distance of the jump that the match asks for."""
        keyframes, localiser, number = self._keyframes, self._localiser, match.keyframes[0].number
        ways, submap = [(localiser.anchor, number)], keyframes.submaps[number]
        if submap != self._submap:  # back to where this submap began, and on from where that one was left
            first = int((keyframes.submaps == self._submap).argmax())
            earlier = np.flatnonzero(keyframes.submaps[:first] == submap)
            ways = [(localiser.anchor, first), (int(earlier[-1]) if len(earlier) else number, number)]
        T_camera_keyframe = inverse(pose) @ keyframes.T_world_keyframe
        covariance = np.sum([keyframes.graph.covariance(*way, T_camera_keyframe) for way in ways], 0)
        # An error that the links know nothing of may lie in any direction.
        means = covariance.diagonal().reshape(2, 3).mean(1).repeat(3)
        covariance = DRIFT_FACTOR**2 * (covariance + np.diag(means)) / 2
        covariance += np.diag(np.square(LEAST_DRIFT * twist_units(match.query.frame)))
        if submap != self._submap:
            covariance += localiser.submaps.covariance(pose)
        jump = to_vector(inverse(pose) @ match.T_world_camera)
        return float(np.sqrt(jump @ np.linalg.solve(covariance, jump)))

    def _is_within_reach(self, match: Match, pose: np.ndarray) -> bool:
        """Whether the camera can have been carried there. If not, it is a twin of the true place."""
        distance = np.linalg.norm((match.T_world_camera - pose)[:3, 3])
        depths = CARRIED_SLACK + DRIFT_SHARE * self._way[match.keyframes[0].number]
        return bool(distance < CARRIED_SPEED * self._blind + depths / match.query.frame.mean_inverse_depth)

    def _confirm(self, candidate: Candidate) -> Match | None:
        keyframes, query = self._keyframes, self._localiser.query
        T_old_camera = candidate.T_old_new @ self._localiser.fix.T_world_camera
        nearby, _ = keyframes.overlapping(query.frame, T_old_camera, candidate.numbers)
        match = keyframes.match(nearby, query, T_old_camera, passes=NEARBY) if nearby else None
        if not match or not match.confirms(AGREEMENT):
            if candidate.patience:
                self._candidate = candidate._replace(patience=candidate.patience - 1)
            return None
        if candidate.missing == 1:
            return match
        T_old_new = match.T_world_camera @ inverse(self._localiser.fix.T_world_camera)
        self._candidate = candidate._replace(T_old_new=T_old_new, missing=candidate.missing - 1)
        return None
