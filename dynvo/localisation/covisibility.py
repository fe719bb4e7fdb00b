"""The covisibility graph: which keyframes have been aligned with each other, and what that measured."""

from collections.abc import Iterable, Iterator, KeysView
from heapq import heappop, heappush
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from dynvo.geometry.matrices import inverted
from dynvo.geometry.se3 import adjoint, from_vector, inverse, to_vector

Pair = tuple[int, int]  # of keyframes' numbers, the earlier first
HALVES = np.eye(2).repeat(3, 0)  # sums a twist's translation, and its rotation


class Link(NamedTuple):
    T_first_second: np.ndarray
    information: np.ndarray  # of a twist in the first keyframe's camera
    length: float  # its `view_change`
    variance: float  # its `view_variance`
    measurements: int = 1


def view_change(T_a_b: np.ndarray, inverse_depth: float | np.ndarray) -> np.ndarray:
    """How far apart two cameras are: their angle in radians, plus their distance in scene depths."""
    return _in_views(np.square(to_vector(T_a_b)), inverse_depth)


def view_variance(covariance: np.ndarray, inverse_depth: float | np.ndarray) -> np.ndarray:
    """The squared change of view that an error with this 6×6 covariance makes."""
    return np.square(_in_views(covariance.diagonal(0, -2, -1), inverse_depth))


def _in_views(squares: np.ndarray, inverse_depth: float | np.ndarray) -> np.ndarray:
    sizes = np.sqrt(squares @ HALVES)
    return sizes[..., 0] * inverse_depth + sizes[..., 1]


class Covisibility:
    def __init__(self) -> None:
        self.links: dict[Pair, Link] = {}
        self.revision = 0  # counts the measurements
        self._lengths: dict[int, dict[int, float]] = {}  # by either keyframe's number, then the other's
        self._variances: dict[int, dict[int, float]] = {}

    def add(self, pair: Pair, link: Link) -> None:
        """A pair's measurements share errors, so they are averaged, not summed."""
        if old := self.links.get(pair):
            total, count = old.measurements * old.information + link.information, old.measurements + 1
            difference = to_vector(link.T_first_second @ inverse(old.T_first_second))
            step = inverted(total) @ (link.information @ difference)
            variance = count / (old.measurements / old.variance + 1 / link.variance)
            link = Link(from_vector(step) @ old.T_first_second, total / count, old.length, variance, count)
        self.links[pair], self.revision = link, self.revision + 1
        for one, other in (pair, pair[::-1]):
            self._lengths.setdefault(one, {})[other] = link.length
            self._variances.setdefault(one, {})[other] = link.variance

    def remove(self, pair: Pair) -> None:
        del self.links[pair]
        for one, other in (pair, pair[::-1]):
            del self._lengths[one][other], self._variances[one][other]

    def neighbours(self, number: int) -> KeysView[int]:
        return self._lengths.get(number, {}).keys()

    def touching(self, numbers: Iterable[int]) -> dict[Pair, Link]:
        pairs = ((a, b) if a < b else (b, a) for a in numbers for b in self.neighbours(a))
        return {pair: self.links[pair] for pair in pairs}

    def nearest(self, start: int, by_variance: bool = False) -> Iterator[tuple[float, int, int]]:
        """Dijkstra's search: each keyframe's length of path from the start, its number and the one before."""
        steps = self._variances if by_variance else self._lengths
        heap, best = [(0.0, start, start)], {start: 0.0}
        while heap:
            length, number, _ = found = heappop(heap)
            if length == best[number]:
                yield found
                for other, step in steps.get(number, {}).items():
                    if length + step < best.get(other, inf):
                        best[other] = length + step
                        heappush(heap, (length + step, other, number))

    def in_parts(self, start: int, count: int, size: int) -> Iterator[tuple[list[int], dict[Pair, Link]]]:
        """The keyframes that a search from the start reaches, and their links, about `size` links at a time.

        Only the first `count` keyframes are taken, so more may be added meanwhile.
        """
        numbers: list[int] = []
        links: dict[Pair, Link] = {}
        done = set()
        for _, number, _ in self.nearest(start):
            if number >= count:
                continue
            if len(links) >= size:
                yield numbers, links
                numbers, links = [], {}
            done.add(number)
            numbers.append(number)
            links |= {pair: link for pair, link in self.touching([number]).items() if done.issuperset(pair)}
        yield numbers, links

    def covariance(self, start: int, end: int, T_camera_keyframe: np.ndarray) -> np.ndarray:
        """Of a twist in that camera: what the links on the shortest path between two keyframes add up to."""
        before, path = {}, [end]
        for _, number, before[number] in self.nearest(start):
            if number == end:
                break
        while path[-1] != start:
            path.append(before[path[-1]])
        pairs = [(min(pair), max(pair)) for pair in pairwise(path)]
        to_camera = adjoint(T_camera_keyframe[[first for first, _ in pairs]])
        informations = np.reshape([self.links[pair].information for pair in pairs], (-1, 6, 6))
        return (to_camera @ inverted(informations) @ to_camera.mT).sum(0)
