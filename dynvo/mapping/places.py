"""Place recognition: which old keyframe the camera is at, in its own submap or in another."""

from collections.abc import Generator

import numpy as np

from dynvo.geometry.se3 import inverse
from dynvo.localisation.corners import frame_corners
from dynvo.localisation.covisibility import view_change
from dynvo.localisation.keyframe import Match, Query
from dynvo.localisation.keyframes import Keyframes
from dynvo.mapping.index import PlaceIndex

DESCRIBED_AT_ONCE = 2  # keyframes
MOST_STALE = 1.2  # times the kept keyframes: with more in the index, the dropped ones are taken out
MIN_VOTES = 6
TRIED_AT_ONCE = 3
RIVAL_VOTES = 0.4  # the share of the best place's from which another is tried too
RIVAL_FIT = 0.88  # the share of the best inlier ratio from which it is as good
CONTESTED_WINS = 3
SAME_PLACE, SAME_POSE = 0.4, 0.2  # changes of view


class Places:
    """A keyframe's corners are only found once it is a candidate, so a run with no loop pays nothing."""

    def __init__(self, keyframes: Keyframes) -> None:
        self._keyframes, self._index = keyframes, PlaceIndex()
        self._described: set[int] = set()
        for number in keyframes.kept:
            self._describe(number)

    def recognise(
        self, query: Query, belief: np.ndarray, candidates: np.ndarray
    ) -> Generator[None, None, list[Match]]:
        """The frame at each of the places that look most like it. The likeliest candidates come first.

        It yields between pieces of that work, which may so be spread over frames.
        """
        keyframes = self._keyframes
        if len(self._described) > MOST_STALE * len(keyframes.kept):
            self._described &= keyframes.kept.keys()
            self._index.keep_only(list(self._described))
        for number in [n for n in candidates.tolist() if n not in self._described][:DESCRIBED_AT_ONCE]:
            if number in keyframes.kept:
                self._describe(number)
                yield
        corners = frame_corners(query.frame, belief)
        votes = self._index.votes(corners.descriptors, len(keyframes.submaps))[candidates]
        least, matches = max(MIN_VOTES, RIVAL_VOTES * votes.max()), []
        for _ in range(TRIED_AT_ONCE):
            if votes.max() < least:
                break
            yield
            number = candidates[votes.argmax()]
            T_best_other = (
                inverse(keyframes.T_world_keyframe[number]) @ keyframes.T_world_keyframe[candidates]
            )
            votes[view_change(T_best_other, keyframes.inverse_depths[number]) < SAME_PLACE] = 0
            if (old := keyframes.kept.get(number)) and (
                match := keyframes.match_corners(old, query, corners)
            ):
                matches.append(match)
        best = max(matches, key=lambda match: match.inlier_ratio, default=None)
        return [match for match in matches if best is None or match is best or self._is_other(match, best)]

    def _is_other(self, match: Match, best: Match) -> bool:
        """If its keyframe fits better at the best pose, it is the same place, and was only misaligned."""
        there = self._keyframes.match(match.keyframes, best.query, best.T_world_camera)
        return not there.is_sure or there.alignment.inliers.support < match.alignment.inliers.support

    def _describe(self, number: int) -> None:
        keyframe = self._keyframes.kept[number]
        keyframe.corners = keyframe.find_corners()
        self._index.add(number, keyframe.corners.descriptors)
        self._described.add(number)


class Contest:
    """Chooses among the places that fit. Once one has had a rival, places are known to repeat here.

    The true one may then not even be among those tried, so the same one must win several searches in a row.
    """

    def __init__(self) -> None:
        self.wins, self.has_had_rivals = 0, False
        self._T_old_new = np.eye(4)  # the last winner's

    def winner(self, matches: list[Match], submaps: np.ndarray, T_world_camera: np.ndarray) -> Match | None:
        wins, self.wins = self.wins, 0
        if not matches:
            return None
        best = max(matches, key=lambda match: match.inlier_ratio)

        def differs(pose: np.ndarray) -> bool:
            T_best_other = inverse(best.T_world_camera) @ pose
            return bool(view_change(T_best_other, best.query.frame.mean_inverse_depth) > SAME_POSE)

        submap = submaps[best.keyframes[0].number]
        rivals = [
            m for m in matches if submaps[m.keyframes[0].number] == submap and differs(m.T_world_camera)
        ]
        self.has_had_rivals |= bool(rivals)
        if any(rival.inlier_ratio > RIVAL_FIT * best.inlier_ratio for rival in rivals):
            return None
        wins = 1 if differs(self._T_old_new @ T_world_camera) else wins + 1
        self.wins = wins % CONTESTED_WINS if self.has_had_rivals else 0
        self._T_old_new = best.T_world_camera @ inverse(T_world_camera)
        return None if self.wins else best
