"""Finds an older submap again, and checks that over several frames."""

from typing import NamedTuple

import numpy as np

from dynvo.direct.observability import twist_units
from dynvo.geometry.se3 import inverse, to_vector
from dynvo.localisation.keyframes import Keyframes, Match, Query
from dynvo.localisation.places import PlaceDescriptor

PLACES_TRIED = 5  # the most similar keyframes take turns
MIN_SIMILARITY = 0.5
EAGER_FRAMES = 10  # at the start of a submap, when even dissimilar keyframes are tried
CONFIRMATIONS = 3  # frames in a row
SURPRISING_CONFIRMATIONS = 10  # for a place that the camera can hardly have reached
AGREEMENT = 0.02  # radians, or that share of the scene's depth, between one frame's answer and the next's
DRIFT = 0.05  # in those units: the sigma of what the odometry itself may have added to the guess
SURPRISING = 36  # a squared Mahalanobis distance


class Candidate(NamedTuple):
    submap: int
    T_old_new: np.ndarray  # from the current submap's world into that one's
    missing: int  # confirmations


class Relocaliser:
    def __init__(self, keyframes: Keyframes) -> None:
        self._keyframes = keyframes
        self._candidate: Candidate | None = None
        self._submap, self._frames = 0, 0  # the camera's, and for how many frames it has searched from there

    def search(
        self, query: Query, T_world_camera: np.ndarray, submap: int, covariance: np.ndarray
    ) -> tuple[int, Match] | None:
        """An older submap and the frame's match in it, once enough frames agree on where it lies.

        The pose is measured in `submap`, and `covariance` is that of the guess which placed this.
        """
        if submap != self._submap:
            self._submap, self._frames, self._candidate = submap, 0, None
        self._frames += 1
        candidate, self._candidate = self._candidate, None
        if candidate is None:
            self._candidate = self._propose(query, T_world_camera, covariance)
            return None
        T_old_camera = candidate.T_old_new @ T_world_camera
        keyframes, _ = self._keyframes.overlapping(query.frame, T_old_camera, candidate.submap)
        if not keyframes or not (match := self._keyframes.match(keyframes, query, T_old_camera)).is_sure:
            return None
        if (np.abs(to_vector(match.alignment.motion)) > AGREEMENT * twist_units(query.frame)).any():
            return None
        if candidate.missing == 1:
            return candidate.submap, match
        self._candidate = candidate._replace(missing=candidate.missing - 1)
        return None

    def _propose(self, query: Query, T_world_camera: np.ndarray, covariance: np.ndarray) -> Candidate | None:
        submaps = self._keyframes.submaps
        if not (older := [k for k in self._keyframes.kept if submaps[k.number] < self._submap]):
            return None
        place = PlaceDescriptor(query.frame)
        ranked = sorted(older, key=lambda keyframe: -place.similarity(keyframe.place))[:PLACES_TRIED]
        keyframe = ranked[(self._frames - 1) % len(ranked)]
        if self._frames > EAGER_FRAMES and place.similarity(keyframe.place) < MIN_SIMILARITY:
            return None
        if (match := self._keyframes.locate(keyframe, query, place)) is None:
            return None
        jump = to_vector(inverse(T_world_camera) @ match.T_world_camera)
        covariance = covariance + np.diag(np.square(DRIFT * twist_units(query.frame)))
        needed = (
            SURPRISING_CONFIRMATIONS
            if jump @ np.linalg.solve(covariance, jump) > SURPRISING
            else CONFIRMATIONS
        )
        return Candidate(
            int(submaps[keyframe.number]), match.T_world_camera @ inverse(T_world_camera), needed - 1
        )
