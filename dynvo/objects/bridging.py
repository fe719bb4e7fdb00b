"""Where a mover was while it was hidden, in part or wholly between two sightings."""

import numpy as np

from dynvo.geometry.se3 import inverse, transform
from dynvo.imaging.lens import Lens
from dynvo.objects.reports import Frames

# Points round a body in its unit box. Its corners are mostly empty, so they lie on an upright cylinder.
RIM = np.array([(np.cos(a), y, np.sin(a)) for a in np.arange(12) * np.pi / 6 for y in (-1, 1)]) / 2
# Shares of a whole body's box in the image, under which the box in view does not stand for it. Noise of depth
# lengthens a body, so its height is the surer of the two.
LEAST_AREA, LEAST_HEIGHT = 0.3, 0.65
ACCELERATION = 3.0  # m/s² that it may have had meanwhile, unseen


def _whole_boxes(states: np.ndarray, frames: Frames, lens: Lens) -> tuple[np.ndarray, np.ndarray]:
    """`Lens.boxes_round` the whole body."""
    T_odom_camera = np.array([frames[time].T_odom_camera for time in states["time"].tolist()])
    rim = states["centre"][:, None] + RIM * states["size"][:, None] @ states["axes"].mT
    return lens.boxes_round(transform(inverse(T_odom_camera), rim))


def complete_boxes(states: np.ndarray, frames: Frames, lens: Lens) -> None:
    """In place: one mover's smoothed rows that show little of it get a box round the whole body."""
    boxes, (whole, _) = states["box"], _whole_boxes(states, frames, lens)
    whole = np.hstack([np.minimum(whole, boxes)[:, :2], np.maximum(whole, boxes)[:, 2:]])
    shown, due = (corners[:, 2:] - corners[:, :2] for corners in (boxes, whole))
    hidden = (shown.prod(1) < LEAST_AREA * due.prod(1)) | (shown[:, 1] < LEAST_HEIGHT * due[:, 1])
    states["box"] = np.where(hidden[:, None], whole, boxes)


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
        hidden["box"], in_view = _whole_boxes(hidden, frames, lens)
        rows.append(hidden[in_view])
    joined = np.concatenate(rows)
    return joined[joined["time"].argsort()]
