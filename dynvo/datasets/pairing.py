"""Pairs the moments of two streams, one to one."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Protocol, TypeVar

import numpy as np

MAX_DEPTH_GAP = 0.02  # seconds between an image and its depth


class Stamped(Protocol):
    @property
    def time(self) -> float: ...


Item = TypeVar("Item", bound=Stamped)


def usual_step(stamps: np.ndarray) -> float:
    """The median gap between sorted stamps or frame numbers."""
    return float(np.quantile(np.diff(stamps), 0.5, method="lower")) if len(stamps) > 1 else 1.0


def pair_nearest(first: np.ndarray, second: np.ndarray, limit: float) -> list[tuple[int, int]]:
    """Indices into two sorted lists of stamps, paired one to one, smallest gap first, under `limit`."""
    starts, stops = np.searchsorted(second, first - limit, "right"), np.searchsorted(second, first + limit)
    near = [(abs(first[i] - second[j]), i, j) for i in range(len(first)) for j in range(starts[i], stops[i])]
    partner: dict[int, int] = {}
    taken = set()
    for _, i, j in sorted(near):
        if i not in partner and j not in taken:
            partner[i] = j
            taken.add(j)
    return sorted(partner.items())


def pair_streams(
    images: Iterator[Item], seconds: Iterator[Item], limit: float
) -> Iterator[tuple[Item, Item | None]]:
    """Every image, with a partner if each is the other's nearest in time."""

    def gap(a: Item | None, b: Item | None) -> float:
        return abs(a.time - b.time) if a and b else np.inf

    partner, following, used = None, next(seconds, None), None
    for image, upcoming in pairwise(chain(images, [None])):
        while following and gap(image, following) <= gap(image, partner):
            partner, following = following, next(seconds, None)
        is_mutual = partner is not used and gap(image, partner) < min(limit, gap(upcoming, partner))
        used = partner if is_mutual else used
        assert image
        yield image, partner if is_mutual else None
