"""The camera's path so far. Each pose hangs from a keyframe, and follows when that is adjusted."""

import numpy as np
from scipy.linalg import solveh_banded

from dynvo.geometry.se3 import inverse

PROCESS_NOISE = 0.2  # m²/s³: the variance that a camera's velocity gains in a second, at rest
FAST_SPEED = 1.0  # m/s at which that doubles: at speed, a stamp's jitter alone outweighs the pose's
UNANCHORED = -1


class Path:
    def __init__(self) -> None:
        self.anchor = UNANCHORED  # the last pose's keyframe
        self.rows: list[tuple[float, np.ndarray, float, bool, int]] = []

    def __len__(self) -> int:
        return len(self.rows)

    def add(
        self, time: float, pose: np.ndarray, jitter: float, jumped: bool, anchor: int, anchors: np.ndarray
    ) -> None:
        """`jitter` is the variance of this position's own error. `anchors` are the keyframes' poses."""
        self.anchor = anchor
        T_anchor_camera = pose if anchor == UNANCHORED else inverse(anchors[anchor]) @ pose
        self.rows.append((time, T_anchor_camera, jitter, jumped, anchor))

    def adjusted(self, anchors: np.ndarray) -> np.ndarray:
        """N×4×4. Each frame's error is its own, but a camera has inertia, so positions are also smoothed."""
        if not self.rows:
            return np.empty((0, 4, 4))
        times, T_anchor_camera, variances, jumped, anchor = map(np.array, zip(*self.rows, strict=True))
        poses = np.concatenate([anchors, np.eye(4)[None]])[anchor] @ T_anchor_camera
        poses[:, :3, 3] = smooth(times, poses[:, :3, 3], variances, ~jumped)
        return poses


def smooth(times: np.ndarray, positions: np.ndarray, variances: np.ndarray, joined: np.ndarray) -> np.ndarray:
    """N×3 positions, each held by its variance in m². `joined` is False where one jumps from the last."""
    if len(times) < 3:
        return positions
    gaps = np.diff(times)
    speeds = np.linalg.norm(positions[2:] - positions[:-2], axis=1) / (gaps[:-1] + gaps[1:])
    process_noise = PROCESS_NOISE * (1 + (speeds / FAST_SPEED) ** 4)
    # Each row is the change of velocity at an inner frame, in deviations.
    stiffness = (joined[1:-1] & joined[2:]) / np.sqrt(process_noise * (gaps[:-1] + gaps[1:]) / 2)
    rows = stiffness * np.array([1 / gaps[:-1], -1 / gaps[:-1] - 1 / gaps[1:], 1 / gaps[1:]])
    bands = np.zeros((3, len(times)))
    bands[0] = 1 / variances
    for a in range(3):
        for b in range(a, 3):
            bands[b - a, a : a + len(stiffness)] += rows[a] * rows[b]
    return solveh_banded(bands, positions / variances[:, None], lower=True)
