"""Looks for a new mover in the frames just before it was found, by its motion."""

from collections.abc import Iterable, Iterator

import numpy as np

from dynvo.geometry.se3 import inverse
from dynvo.imaging.lens import Lens
from dynvo.objects import masks
from dynvo.objects.tracks import LIKELY, NONE, Moment, steps
from dynvo.result import Mask
from dynvo.runtime.native import kernels

FRAMES = 3
LEAST_SHARE = 0.4  # of its cells, that an earlier frame must show at the right depth


def trace_back(
    tracks: np.ndarray, now: Moment, past: Iterable[Moment], lens: Lens
) -> Iterator[tuple[np.ndarray, Moment, Mask]]:
    """Once for each likely track, and for each frame that shows it: a table of it alone, and its pixels."""
    for row in ((tracks["confidence"] > LIKELY) & ~tracks["traced_back"]).nonzero()[0]:
        track, own = tracks[row : row + 1], np.where(now.rows == row, 0, NONE)
        track["traced_back"] = True
        for then in [then for then in past if then.frame.time < track["born"][0]][::-1][:FRAMES]:
            since = steps(track, track["centre"], now.frame.time - then.frame.time)
            motion, found = inverse(now.T_odom_camera) @ since @ then.T_odom_camera, np.empty_like(own)
            kernels.follow_cells(then.frame.view, now.frame.view, own, np.ones(1, bool), motion, found)
            found[then.rows != NONE] = 0
            if found.sum() <= LEAST_SHARE * track["cells"][0]:
                break
            runs = masks.encode(then.frame, lens, masks.label_pixels(then._replace(rows=found - 1)))
            yield track, then, masks.as_mask(lens, runs, [1], track["serial"].tolist())
