"""What the iPhone's apps share."""

import numpy as np

from dynvo.datasets.truth import Truth

T_ARKIT_CAMERA = np.diag([1.0, -1, -1, 1])  # ARKit's camera has y up and z backwards


def arkit_truth(times: np.ndarray, poses: np.ndarray) -> Truth | None:
    """The phone's own estimate of its path. The front camera makes none, and repeats one pose."""
    return Truth(times, poses @ T_ARKIT_CAMERA) if np.ptp(poses, axis=0).any() else None
