"""Which tracks were only parts of others, as the whole run shows."""

from collections import Counter, defaultdict

import numpy as np

from dynvo.objects.tracks import length

PART_FRAMES = 15  # with an id, under which a track is brief
AKIN_SHARE = 0.3  # of its cells
LIMB_SHARE = 1 / 3  # of a body's cells, at most
TOUCH, ALL_ALONG = 0.45, 0.8  # shares of the two tracks' widths, and of its cells


def hosts_of(tracks: dict[int, np.ndarray], merged: dict[int, int]) -> dict[int, int]:
    """The serial of the larger track that each is a part of.

    It mostly fitted that track, or soon went into it. Or it never left its side, and did either at times
    or was brief and small. It also counts if that track fitted this one, which may have shown more by then.
    """
    hosts, sizes = {}, {serial: (states["cells"].sum(), serial) for serial, states in tracks.items()}
    in_view, fitted_by = defaultdict(list), defaultdict(list)
    for serial, states in tracks.items():
        for other in set(states["akin"].tolist()):
            fitted_by[other].append(serial)
        for time, count in states[["time", "cells"]].tolist():
            in_view[time].append((serial, count))
    for serial, states in tracks.items():
        cells, akin = states["cells"], states["akin"]
        is_brief = (states["id"] > 0).sum() < PART_FRAMES
        shares = Counter({other: cells[akin == other].sum() / cells.sum() for other in set(akin.tolist())})
        shares.update(dict.fromkeys(fitted_by[serial], 0))
        if serial in merged:
            shares[merged[serial]] += is_brief
        if is_brief:
            others = in_view[states["time"][len(states) // 2]]
            shares.update({other: 0 for other, count in others if np.median(cells) < LIMB_SHARE * count})
        for other, share in shares.most_common():
            is_larger = other in sizes and sizes[other] > sizes[serial]
            if is_larger and (share > AKIN_SHARE or _touching(states, tracks[other])):
                hosts[serial] = other
                break
    return hosts


def _touching(part: np.ndarray, host: np.ndarray) -> bool:
    """Whether its box was all along deep in the host's. Where that was hidden, its place is interpolated."""
    times, down = part["time"], part["axes"][..., 1]
    apart = part["centre"] - np.transpose([np.interp(times, host["time"], x) for x in host["centre"].T])
    sizes, above = np.median(part["size"], 0) + np.median(host["size"], 0), np.vecdot(apart, down)
    near = (length(apart - above[:, None] * down) < TOUCH * sizes[::2].max()) & (
        np.abs(above) < 0.6 * sizes[1]
    )
    near &= (times >= host["time"][0]) & (times <= host["time"][-1])
    return bool(np.average(near, weights=part["cells"]) > ALL_ALONG)
