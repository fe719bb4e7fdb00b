"""Planes in a camera's frame."""

import numpy as np

FLAT = 0.05  # of their depth: half of a vehicle's side, or of a person close by, lies this near to a plane


def is_flat(points: np.ndarray) -> bool:
    """Whether N×3 points could be one thing's side. A plane n·p = 1 is linear in inverse depth."""
    if len(points) < 10:
        return False
    normal = np.linalg.lstsq(points / points[:, 2:], 1 / points[:, 2])[0]
    return bool(np.median(np.abs(points @ normal - 1)) < FLAT)
