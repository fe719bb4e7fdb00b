"""Where a mover was while it was hidden between two sightings."""

from itertools import product

import numpy as np

from dynvo.geometry.se3 import inverse, transform
from dynvo.imaging.lens import Lens
from dynvo.objects.reports import Frames

CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
ACCELERATION = 3.0  # m/s² that it may have had meanwhile, unseen


def bridged(states: np.ndarray, frames: Frames, times: np.ndarray, lens: Lens) -> np.ndarray:
    """One mover's smoothed rows, with rows of no cells where it was in the camera's view but hidden.

    `times` are those of `frames`, in order. A gap is left if the mover could have strayed out of its box.
    """
    rows, places = [states], times.searchsorted(states["time"])
    for n in np.flatnonzero(np.diff(places) > 1):
        a, b, between = states[n], states[n + 1], times[places[n] + 1 : places[n + 1]]
        gap = b["time"] - a["time"]
        if ACCELERATION * gap**2 / 8 > a["size"][::2].max() / 2:
            continue
        hidden, share = states[n : n + 1].repeat(len(between)), (between[:, None] - a["time"]) / gap
        hidden["time"], hidden["cells"], hidden["label"] = between, 0, 0
        for name in ("centre", "velocity", "angular_velocity"):
            hidden[name] = a[name] + share * (b[name] - a[name])
        hidden["centre"] += gap * share * (1 - share) * (a["velocity"] - b["velocity"]) / 2
        corners = hidden["centre"][:, None] + CORNERS * a["size"] @ a["axes"].T
        corners = transform(inverse(np.array([frames[time].T_odom_camera for time in between])), corners)
        hidden["box"], in_view = lens.boxes_round(corners)
        rows.append(hidden[in_view])
    joined = np.concatenate(rows)
    return joined[joined["time"].argsort()]
