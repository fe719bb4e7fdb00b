"""Which track each part belongs to. A classifier judges each pair of a part and a track nearby."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dynvo.geometry.se3 import inverse, transform
from dynvo.objects.appearance import likeness
from dynvo.objects.grouping import Parts
from dynvo.objects.tracks import COLOURS, NONE, centres_at, length
from dynvo.segmentation.segmenter import Segmentation

PAIR_CUES = 45
LEAST_CELLS, SOLID_SHARE = 2, 0.4  # of a part, that must be solid for it to start a track
MOST_TRACKS = 200
# A part goes to an older track than its best if the log-odds of that, summed over frames, pass these.
JOINS, NAMED_JOINS = 1.0, 3.0  # the second where its best track has an id
KEPT = 0.8  # of that sum, a frame
ALONG = np.linspace(0.1, 0.9, 5, dtype=np.float32)[:, None]
Affinities = dict[tuple[int, int], float]  # those sums, by the two tracks' serials


class Pairs(NamedTuple):
    parts: Parts
    numbers: np.ndarray  # of each pair's part
    rows: np.ndarray  # of its track
    serials: np.ndarray
    track_cells: np.ndarray
    carried: np.ndarray  # the share of the part that the flow brought from that track
    features: np.ndarray


def describe_pairs(
    parts: Parts,
    tracks: np.ndarray,
    carried: np.ndarray,
    bins: np.ndarray,
    drift: np.ndarray,
    segmentation: Segmentation,
    T_odom_camera: np.ndarray,
) -> Pairs:
    """Of each cell: the track that it `carried`, and its `Cues.drift`. `bins` are the parts' colours."""
    flow, cells = segmentation.flow, parts.cells
    frame, points, T_camera_odom = flow.frame, flow.frame.points[cells], inverse(T_odom_camera)
    if not len(tracks):
        none = np.empty(0, int)
        return Pairs(parts, none, none, none, none, none, np.empty((0, PAIR_CUES), np.float32))
    # All is in the camera's frame.
    origins = transform(inverse(segmentation.static.alignment.motion), flow.origins(cells))
    means = parts.mean(np.hstack([points, (points - origins) / flow.interval, drift[cells]]))
    middle, velocity, drift = means[:, :3], means[:, 3:6], means[:, 6:]
    low, high = np.minimum.reduceat(points, parts.starts), np.maximum.reduceat(points, parts.starts)
    colours = parts.histogram(bins, COLOURS)
    shares = parts.histogram(carried[cells] - NONE, len(tracks) + 1)[:, 1:]
    votes = shares * parts.sizes[:, None]

    centres, gone = transform(T_camera_odom, centres_at(tracks, frame.time)), frame.time - tracks["time"]
    speed = length(tracks["velocity"])
    reach = (
        0.7 * length(tracks["size"])
        + gone * (1 + 0.5 * speed)
        + 3 * frame.noise.inverse_depth * centres[:, 2] ** 2
    )
    p, t = np.nonzero((length(middle[:, None] - centres) < reach + 0.1) | (shares > 0))
    own, depth, size = middle[p], middle[p, 2], tracks["size"][t]
    ray, pixel = own / length(own)[:, None], depth / frame.camera.fx
    depth_sigma = (frame.noise.inverse_depth * depth + 0.015) * depth

    def by_ray(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their lengths across the ray and along it, where depth is far less certain."""
        along = np.vecdot(vectors, ray)
        return length(vectors - along[:, None] * ray), along

    # Against where the track should be by now, and how it should move.
    offset = own - centres[t]
    in_box = np.abs((offset @ T_camera_odom[:3, :3])[:, None] @ tracks["axes"][t])[:, 0] / (
        size / 2 + 4 * pixel[:, None]
    )
    across, along = by_ray(offset)
    slip_across, slip_along = by_ray(velocity[p] - tracks["velocity"][t] @ T_odom_camera[:3, :3])
    # Against the part that has most of the track's cells, if that is another.
    main, total = votes.argmax(0)[t], votes.sum(0)[t]
    beside = (main != p) & (total > 0)
    gap = np.maximum(np.maximum(low[p] - high[main], low[main] - high[p]), 0)
    union = np.maximum(high[p], high[main]) - np.minimum(low[p], low[main])
    line = frame.trace(
        np.tile(np.eye(4), (len(p), 1, 1)),
        (own[:, None] + ALONG * (middle[main] - own)[:, None]).astype(np.float32),
    )
    seen_through = ((frame.cells[2, line.cells] < line.inverse_depth) & ~line.alike).mean(1)
    to_main = [
        *(length(gap[:, :2]) / pixel / 8, gap[:, 2] / depth_sigma, (depth - middle[main, 2]) / depth_sigma),
        *(parts.links[p, main] / 2, length(drift[p] - drift[main]) / 2, 2 * union[:, 0], 2 * union[:, 2]),
        *(2 * seen_through, 2 * likeness(colours[p], colours[main]), parts.sizes[p] / parts.sizes[main]),
    ]
    # Against the track that most of the part came from, if that is another. Its velocity is filtered.
    source = shares.argmax(1)[p]
    rival = (source != t) & (shares[p, source] > 0.3)
    apart_across, apart_along = by_ray(
        (tracks["velocity"][source] - tracks["velocity"][t]) @ T_odom_camera[:3, :3]
    )
    to_source = [
        *(4 * apart_across, 2 * apart_along, 4 * np.hypot(apart_across, apart_along) / (speed[t] + 0.2)),
        *(tracks["frames"][source] / 4, 2 * likeness(tracks["colours"][source], tracks["colours"][t])),
    ]
    of_named = shares @ (tracks["id"] > 0)
    features = [
        *(
            2 * shares[p, t],
            2 * votes[p, t] / (total + 1),
            beside,
            total / 4,
            of_named[p] - shares[p, t] * (tracks["id"][t] > 0),
        ),
        *(
            parts.sizes[p] / 4,
            tracks["cells"][t] / 4,
            5 * gone[t],
            tracks["frames"][t] / 4,
            tracks["confidence"][t],
        ),
        *(3 * across, 3 * along, along / depth_sigma, in_box[:, 1], in_box[:, ::2].max(1), 30 * pixel),
        *(2 * size[:, ::2].max(1), 2 * size[:, 1], *(2 * (high - low)[p].T)),
        *(2 * slip_across, slip_across * flow.interval / pixel, slip_along, speed[t], length(velocity[p])),
        *(2 * likeness(colours[p], tracks["colours"][t]), *(np.array(to_main) * beside)),
        *(
            rival,
            *(np.array(to_source) * rival),
            4 * np.abs((high - low)[p, 1] - size[:, 1]) / (size[:, 1] + pixel),
        ),
        np.abs(low[p, 1] - low[main, 1]) / pixel / 4,
    ]
    return Pairs(
        parts,
        p,
        t,
        tracks["serial"][t],
        tracks["cells"][t],
        shares[p, t],
        np.arcsinh(np.array(features, np.float32).T),
    )


def assign(
    pairs: Pairs, log_odds: np.ndarray, tracks: np.ndarray, solid: np.ndarray, before: Affinities
) -> tuple[np.ndarray, Affinities]:
    """Each part's track, or NONE, with new ones after the last row; and the affinities from now on.

    A `solid` cell has depth and is not the ground, over which shadows slide.
    """
    parts, likely = pairs.parts, log_odds > 0
    options: list[list[tuple[float, float, int]]] = [[] for _ in range(parts.count)]
    columns = (column[likely].tolist() for column in (pairs.numbers, log_odds, pairs.carried, pairs.rows))
    for part, odds, share, row in zip(*columns, strict=True):
        options[part].append((odds, share, row))
    named, serials, labels = (tracks["id"] > 0).tolist(), tracks["serial"].tolist(), parts.labels.tolist()
    deep = np.add.reduceat(solid[parts.cells], parts.starts, dtype=int).tolist()
    rows, labelled, next_row, affinities = [NONE] * parts.count, set(), len(tracks), Affinities()
    for part in (-parts.sizes).argsort(kind="stable").tolist():
        if free := [option for option in options[part] if not (labels[part] and option[2] in labelled)]:
            _, share, best = max(free)
            sure = [best]
            for odds, _, row in free:
                key = serials[best], serials[row]
                total = affinities.setdefault(key, odds + KEPT * before.get(key, 0))
                if total > (NAMED_JOINS if named[best] and share > 0.5 else JOINS):
                    sure.append(row)
            rows[part] = min(sure, key=lambda row: (not named[row], row))  # the oldest
        elif deep[part] >= max(LEAST_CELLS, SOLID_SHARE * parts.sizes[part]) and next_row < MOST_TRACKS:
            rows[part], next_row = next_row, next_row + 1
        if labels[part]:
            labelled.add(rows[part])
    return np.array(rows), affinities


def absorbed(tracks: np.ndarray, carried: np.ndarray, rows: np.ndarray) -> Iterator[tuple[int, int]]:
    """The rows of each track whose cells have gone to another, and of that other."""
    for row in set(carried.tolist()) - set(rows.tolist()) - {NONE}:
        heirs = rows[(carried == row) & (rows != NONE) & (rows < len(tracks))]
        if 2 * len(heirs) >= tracks["cells"][row]:
            yield row, int(np.bincount(heirs).argmax())
