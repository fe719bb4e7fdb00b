"""Pose graph optimisation: keyframe poses from what alignments measure of each pair."""

from typing import NamedTuple

import numpy as np

from dynvo.geometry.se3 import adjoint, from_vector, inverse, to_vector

CAUCHY_SCALE = 30  # the squared Mahalanobis error at which a link counts half


class Link(NamedTuple):
    T_first_second: np.ndarray
    information: np.ndarray  # of a twist in the first keyframe's camera
    measurements: int = 1


class PoseGraph:
    def __init__(self) -> None:
        self.links: dict[int, dict[int, Link]] = {}  # by the later keyframe's number, then the earlier's
        self._later: dict[int, set[int]] = {}  # by a keyframe's number: the later ones that link to it

    def link(self, first: int, second: int, T_first_second: np.ndarray, information: np.ndarray) -> None:
        """`first` is the earlier. A pair's measurements share errors, so they are averaged, not summed."""
        links = self.links.setdefault(second, {})
        self._later.setdefault(first, set()).add(second)
        if old := links.get(first):
            total, count = old.measurements * old.information + information, old.measurements + 1
            step = np.linalg.solve(
                total, information @ to_vector(T_first_second @ inverse(old.T_first_second))
            )
            links[first] = Link(from_vector(step) @ old.T_first_second, total / count, count)
        else:
            links[first] = Link(T_first_second, information)

    def adjusted(self, T_world_keyframe: np.ndarray, numbers: list[int]) -> np.ndarray:
        """All poses after one IRLS step on these keyframes. The others are held fixed."""
        numbers = sorted(n for n in numbers if n in self.links)  # one with no earlier link is an origin
        free = set(numbers)
        pairs = [
            (a, b, link)
            for b in sorted(free.union(*(self._later.get(n, ()) for n in free)))
            for a, link in self.links[b].items()
        ]
        pairs = [(a, b, link) for a, b, link in pairs if a in free or b in free]
        if not pairs:
            return T_world_keyframe
        first, second, links = zip(*pairs, strict=True)
        # Twists are taken in the newest keyframe's camera, which keeps them well scaled.
        T_local_world = inverse(T_world_keyframe[numbers[-1]])
        T_local_first, T_local_second = (T_local_world @ T_world_keyframe[list(n)] for n in (first, second))
        T_first_second = np.array([link.T_first_second for link in links])
        error = to_vector(T_local_first @ T_first_second @ inverse(T_local_second))
        to_first = adjoint(inverse(T_local_first))
        information = to_first.mT @ np.array([link.information for link in links]) @ to_first
        information /= 1 + error[:, None] @ information @ error[..., None] / CAUCHY_SCALE

        # The incidence matrix. Its last column takes the fixed keyframes.
        column = {number: n for n, number in enumerate(numbers)}
        signs = np.zeros((len(pairs), len(numbers) + 1))
        for sign, ends in ((-1, first), (1, second)):
            signs[np.arange(len(pairs)), [column.get(number, -1) for number in ends]] = sign
        signs, size = signs[:, :-1], 6 * len(numbers)
        blocks = (signs[:, :, None] * signs[:, None]).reshape(len(pairs), -1).T @ information.reshape(-1, 36)
        hessian = blocks.reshape(len(numbers), -1, 6, 6).swapaxes(1, 2).reshape(size, size)
        gradient = (signs.T @ (information @ error[..., None])[..., 0]).ravel()
        steps = from_vector(np.linalg.solve(hessian + np.eye(size), gradient).reshape(-1, 6))
        adjusted = T_world_keyframe.copy()
        adjusted[numbers] = inverse(T_local_world) @ steps @ T_local_world @ T_world_keyframe[numbers]
        return adjusted
