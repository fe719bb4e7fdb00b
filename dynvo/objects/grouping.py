"""Which moving cells are one body, and which track it carries on."""

from math import dist, hypot

import numpy as np

from dynvo.direct.frame import Frame
from dynvo.objects.tracks import NONE

LEAST_CELLS = 3  # with depth, to start a track
MOST_TRACKS = 200
RIVAL_SHARE = 0.15  # of a part's cells, for a track to keep its own among them
ALONG = np.linspace([0], [1], 6, dtype=np.float32)


def assign(
    frame: Frame, parts: np.ndarray, carried: np.ndarray, seeds: np.ndarray, tracks: np.ndarray
) -> np.ndarray:
    """Each cell's track. `carried` has those that the flow brought; new ones follow the last row."""
    moving = (parts != NONE).nonzero()[0]
    parts, wide = parts[moving], len(tracks) + 1
    ordered, counts = moving[parts.argsort(kind="stable")], np.bincount(parts)
    bounds = [0, *counts.cumsum().tolist()]
    claims: list[dict[int, int]] = [{} for _ in counts]  # by part and row: how many cells came from there
    pairs = np.bincount(parts * wide + carried[moving] - NONE)
    for pair, count in zip((some := pairs.nonzero()[0]).tolist(), pairs[some].tolist(), strict=True):
        if pair % wide:
            claims[pair // wide][pair % wide + NONE] = count

    rows, next_row = np.full(len(carried), NONE), len(tracks)
    main: dict[int, np.ndarray] = {}  # the cells of each track's largest part
    ids, breadths = tracks["id"].tolist(), tracks["breadth"].tolist()
    deep, seeded = (np.bincount(parts, flags[moving]).tolist() for flags in (frame.measured, seeds))
    for part in (-counts).argsort(kind="stable").tolist():
        cells, votes = ordered[bounds[part] : bounds[part + 1]], claims[part]
        heirs = [row for row in votes if row not in main or _reaches(frame, main[row], cells, breadths[row])]
        heirs.sort(key=lambda row: (not ids[row], -votes[row]))
        if not heirs:
            if deep[part] >= LEAST_CELLS and seeded[part] and next_row < MOST_TRACKS:
                rows[cells], next_row = next_row, next_row + 1
            continue
        named = [row for row in heirs if ids[row] and votes[row] > RIVAL_SHARE * len(cells)]
        rivals = heirs[:1] + [row for row in named[1:] if _distinct(tracks[heirs[0]], tracks[row])]
        if len(rivals) == 1:
            rows[cells] = row = min(named, default=heirs[0])  # the oldest
            main.setdefault(row, cells)
        else:  # movers that touch: each new cell goes to the nearest old one
            old = cells[(carried[cells, None] == rivals).any(1)]
            apart = frame.points[cells, None] - frame.points[old]
            rows[cells] = carried[old[np.vecdot(apart, apart).argmin(1)]]
            for row in rivals:
                main.setdefault(row, (rows == row).nonzero()[0])
    return rows


def _reaches(frame: Frame, main: np.ndarray, cells: np.ndarray, breadth: float) -> bool:
    """Whether the cells can belong with a body's main part: something may hide what joins them."""
    points = frame.points[main]
    low, high, middle = points.min(0), points.max(0), frame.points[cells].sum(0) / len(cells)
    gap = np.maximum(np.maximum(low - middle, middle - high), 0)
    gap[2] = max(gap[2] - 2 * frame.noise.inverse_depth * middle[2] ** 2, 0)
    if (distance := hypot(*gap.tolist())) < 0.2 * (high - low)[:2].max() + 16 * middle[2] / frame.camera.fx:
        return True
    return bool(distance < breadth) and _hidden_between(frame, middle, middle.clip(low, high))


def _hidden_between(frame: Frame, a: np.ndarray, b: np.ndarray) -> bool:
    """Whether nothing is seen through the line that joins two of the camera's points."""
    line = frame.trace(np.eye(4)[None], a + ALONG * (b - a))
    return bool(((frame.cells[2, line.cells] > line.inverse_depth) | line.alike).sum() > 0.8 * len(ALONG))


def _diverge(a: np.ndarray | np.void, b: np.void) -> np.ndarray:
    mine, theirs = a["velocity"], b["velocity"]
    faster, apart = np.maximum(np.vecdot(mine, mine), theirs @ theirs), mine - theirs
    return np.vecdot(apart, apart) ** 0.5 > 0.7 * faster**0.5 + 0.2


def host(track: np.void, others: np.ndarray) -> int | None:
    """Which of these tracks this one is part of, if any: a limb, or an end that shows past a post."""
    reach = others["size"].max(1)
    offsets = np.einsum("ki,kij->kj", track["centre"] - others["centre"], others["axes"])
    close = (np.abs(offsets) < others["size"] / 2 + 0.2 * reach[:, None]).all(1)
    limb = close & (track["size"].max() < 0.4 * reach)
    together = np.hypot(*offsets.T[::2]) + (others["size"][:, ::2].max(1) + track["breadth"]) / 2
    end = (together < 1.4 * others["breadth"]) & (np.abs(offsets[:, 1]) < others["size"][:, 1] / 2)
    hosts = np.flatnonzero((limb | end) & ~_diverge(others, track))
    return int(hosts[0]) if len(hosts) else None


def _distinct(a: np.void, b: np.void) -> bool:
    apart = dist(a["centre"], b["centre"]) > 0.5 * max(*a["size"], *b["size"])
    return bool((apart and a["established"] and b["established"]) or _diverge(a, b))


def returning(track: np.void, absent: np.ndarray) -> int | None:
    """Which of the tracks out of sight would be where this one is by now, if any."""
    gone, speed = track["seen"] - absent["seen"], np.linalg.norm(absent["velocity"], axis=1)
    # It was last seen by its one end, and shows again by the other.
    extent = np.maximum(absent["breadth"], 0.5 * np.maximum(absent["size"].max(1), track["size"].max()))
    reach = extent + gone * (0.5 + 0.3 * speed)
    off = np.linalg.norm(absent["centre"] + gone[:, None] * absent["velocity"] - track["centre"], axis=1)
    turned = np.linalg.norm(absent["velocity"] - track["velocity"], axis=1) / (1 + speed)
    misses = np.hypot(off / reach, 0.7 * turned)
    return int(misses.argmin()) if misses.min(initial=np.inf) < 1 else None
