"""Each mover's box: upright, facing the way it goes, round the surface in view."""

import numpy as np

from dynvo.geometry.se3 import skew, transform
from dynvo.objects.bodies import OUTLINE, Bodies
from dynvo.objects.tracks import speed_in_deviations

TRIM = 3  # of the outline's points at each end, which may lie on the background
SHAPE_TIME = 0.2  # seconds over which boxes are averaged
BREADTH_TIME = 4.0


def fit_boxes(
    tracks: np.ndarray, bodies: Bodies, pose: np.ndarray, down: np.ndarray, time: float, interval: float
) -> None:
    """Updates the tracks in place. `down` is a unit vector in the world."""
    new = tracks["born"] == time
    forward = np.where(new[:, None], pose[:3, 2], tracks["axes"][..., 2])
    rate = np.where(new, 1, 1 - np.exp(-interval / SHAPE_TIME))[:, None]
    level = tracks["velocity"] - np.outer(tracks["velocity"] @ down, down)
    steering = (speed_in_deviations(tracks) > 2) & (_length(level) > 0.5 * _length(tracks["velocity"]))[:, 0]
    across = skew(down)
    right = np.where(steering[:, None], level, forward) @ across.T + 1e-9 * pose[:3, 0]
    right /= _length(right)
    axes = tracks["axes"]
    axes[..., 0], axes[..., 1], axes[..., 2] = right, down, right @ across

    low, high = np.sort(transform(pose, bodies.outline) @ axes, 1)[:, [TRIM, -1 - TRIM]].swapaxes(0, 1)
    expected = tracks["centre"] + tracks["velocity"] * (time - tracks["seen"])[:, None]
    tracks["centre"] = expected + rate * ((axes @ (low + high)[..., None] / 2)[..., 0] - expected)
    tracks["size"] += rate * ((high - low) * OUTLINE / (OUTLINE - 2 * TRIM) - tracks["size"])
    fading = tracks["breadth"] * np.exp(-interval / BREADTH_TIME)
    tracks["breadth"] = np.maximum(fading, tracks["size"][:, ::2].max(1))


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(vectors, vectors))[:, None]
