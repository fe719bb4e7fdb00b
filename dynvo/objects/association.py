"""Which track each part belongs to. A classifier judges each pair of a part and a track nearby."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dynvo.geometry.se3 import inverse
from dynvo.objects.cells import Cells
from dynvo.objects.expected import Expected
from dynvo.objects.grouping import Parts
from dynvo.objects.tracks import NONE
from dynvo.runtime.native import kernels

PAIR_CUES = 57  # csrc/tracking/pairs.h lists them
LEAST_CELLS, SOLID_SHARE = 2, 0.4  # of a part, that must be solid for it to start a track
MOST_TRACKS = 200
# A part goes to an older track than its best if the log-odds of that, summed over frames, pass these.
JOINS, NAMED_JOINS = 1.0, 3.0  # the second where its best track has an id
KEPT = 0.8  # of that sum, a frame
SUREST_APART = 2.0  # the most that one frame takes from it
Affinities = dict[tuple[int, int], float]  # those sums, by the two tracks' serials


class Pairs(NamedTuple):
    parts: Parts
    numbers: np.ndarray  # of each pair's part
    rows: np.ndarray  # of its track
    carried: np.ndarray  # the share of the part that the flow brought from that track
    features: np.ndarray


def describe_pairs(
    parts: Parts, expected: Expected, cells: Cells, bins: np.ndarray, carried: np.ndarray, claims: np.ndarray
) -> Pairs:
    """Of each cell: its colour's bin, the track that it `carried`, and its row of `Claims.table`."""
    flow, most = cells.segmentation.flow, parts.count * len(expected.table)
    pairs, shares = np.empty((2, most), int), np.empty(most, np.float32)
    features = np.empty((most, PAIR_CUES), np.float32)
    count = kernels.describe_pairs(
        flow.frame.view,
        flow.table,
        inverse(cells.segmentation.static.alignment.motion),
        flow.interval,
        cells.cues.drift,
        cells.links,
        bins,
        parts.of_cell,
        parts.count,
        carried,
        claims,
        *expected,
        pairs,
        shares,
        features,
    )
    return Pairs(parts, pairs[0, :count], pairs[1, :count], shares[:count], features[:count])


def assign(
    pairs: Pairs, log_odds: np.ndarray, tracks: np.ndarray, solid: np.ndarray, before: Affinities
) -> tuple[np.ndarray, Affinities]:
    """Each part's track, or NONE, with new ones after the last row; and the affinities from now on.

    A `solid` cell has depth and is not the ground, over which shadows slide.
    """
    parts = pairs.parts
    options: list[list[tuple[bool, float, int]]] = [[] for _ in range(parts.count)]
    given = pairs.numbers, pairs.carried > 0.5, np.maximum(log_odds, -SUREST_APART), pairs.rows
    columns = (column.tolist() for column in given)
    for part, was_its, odds, row in zip(*columns, strict=True):
        options[part].append((was_its, odds, row))
    named, serials, labels = (tracks["id"] > 0).tolist(), tracks["serial"].tolist(), parts.labels.tolist()
    deep = np.bincount(parts.of_cell[solid] - NONE, minlength=parts.count + 1)[1:].tolist()
    rows, labelled, next_row, affinities = [NONE] * parts.count, set(), len(tracks), Affinities()
    for part in (-parts.sizes).argsort(kind="stable").tolist():
        free = [option for option in options[part] if not (labels[part] and option[2] in labelled)]
        if likely := [option for option in free if option[1] > 0]:
            stays, _, best = max(likely)
            sure = [best]
            for _, odds, row in free:
                key = serials[best], serials[row]
                total = affinities.setdefault(key, odds + KEPT * before.get(key, 0))
                if odds > 0 and total > (NAMED_JOINS if named[best] and stays else JOINS):
                    sure.append(row)
            rows[part] = min(sure, key=lambda row: (not named[row], row))  # the oldest
        elif deep[part] >= max(LEAST_CELLS, SOLID_SHARE * parts.sizes[part]) and next_row < MOST_TRACKS:
            rows[part], next_row = next_row, next_row + 1
        if labels[part]:
            labelled.add(rows[part])
    return np.array(rows), affinities


def absorbed(tracks: np.ndarray, carried: np.ndarray, rows: np.ndarray) -> Iterator[tuple[int, int]]:
    """The rows of each track whose cells have gone to another, and of that other."""
    size = len(tracks) + 1
    moves = np.bincount((carried - NONE) * size + (rows - NONE) * (rows < len(tracks)), minlength=size**2)
    moves = moves.reshape(size, size)[:, 1:]  # from no track or each, to each
    is_absorbed = (2 * moves[1:].sum(1) >= np.maximum(tracks["cells"], 1)) & (moves.sum(0) == 0)
    for row in is_absorbed.nonzero()[0].tolist():
        yield row, int(moves[1 + row].argmax())
