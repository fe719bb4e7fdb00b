"""The camera's path so far. Each pose is stored against a keyframe, and follows when that is adjusted."""

from functools import reduce

import numpy as np

from dynvo.geometry.se3 import from_vector, inverse, to_vector
from dynvo.localisation.motion_model import PROCESS_NOISE

FAST_SPEED = 1.0  # m/s at which the process noise doubles: at speed, a stamp's jitter outweighs the pose's
LONGEST_MEND = 10  # seconds
UNANCHORED = -1
ROW = np.dtype(
    [
        ("anchor", int),  # a keyframe's number, or UNANCHORED for the world
        ("T_anchor_camera", float, (4, 4)),
        ("T_previous_camera", float, (4, 4)),
        ("variance", float),  # m², of the part of the position's error that is this frame's own
        ("measured", bool),  # in every direction
        ("submap", int),
    ],
    align=True,
)


class Path:
    def __init__(self) -> None:
        self._table, self._count = np.empty(256, ROW), 0  # small arrays would take three times the memory

    def __len__(self) -> int:
        return self._count

    @property
    def rows(self) -> np.ndarray:
        return self._table[: self._count]

    def append(self, *row: object) -> None:
        """The fields of ROW."""
        if self._count == len(self._table):
            full, self._table = self._table, np.empty(2 * self._count, ROW)
            self.rows[:] = full
        self._table[self._count] = row
        self._count += 1

    def anchored(self, T_world_keyframe: np.ndarray, first: int = 0) -> np.ndarray:
        """N×4×4: T_world_camera from that frame on, where the keyframes now are."""
        rows, anchors = self.rows[first:], np.concatenate([T_world_keyframe, np.eye(4)[None]])
        return anchors[rows["anchor"]] @ rows["T_anchor_camera"]

    def mend(self, T_world_keyframe: np.ndarray, times: np.ndarray, steps: list[np.ndarray]) -> np.ndarray:
        """What was taken for the world moves, and `steps` are the last frames' true T_previous_camera.

        Corrects the path as if it always had, at that velocity. Returns the corrected poses: the last N.
        """
        first = len(self) - 1
        while first and self.rows["measured"][first - 1] and times[-1] - times[first - 1] < LONGEST_MEND:
            first -= 1
        poses, times = self.anchored(T_world_keyframe, first), times[first:]
        known = max(len(poses) - 1 - len(steps), 0)
        true = reduce(np.matmul, steps[known + 1 - len(poses) :], poses[known])
        velocity = to_vector(true @ inverse(poses[-1])) / max(times[-1] - times[known], 1e-9)
        mended = from_vector(np.outer(times - times[0], velocity)) @ poses
        self.rows["anchor"][first:], self.rows["T_anchor_camera"][first:] = UNANCHORED, mended
        return mended

    def join(self, submaps: set[int], T_old_new: np.ndarray) -> None:
        """Moves those submaps' poses, where no keyframe does so."""
        loose = (self.rows["anchor"] == UNANCHORED) & np.isin(self.rows["submap"], list(submaps))
        self.rows["T_anchor_camera"][loose] = T_old_new @ self.rows["T_anchor_camera"][loose]

    def adjusted(self, T_world_keyframe: np.ndarray, times: np.ndarray) -> np.ndarray:
        """N×4×4. Each frame's error is its own, but a camera has inertia, so positions are also smoothed."""
        poses = self.anchored(T_world_keyframe)
        measured = self.rows["measured"]
        starts, ends = (
            np.flatnonzero(measured[:-1] > measured[1:]),
            np.flatnonzero(measured[:-1] < measured[1:]) + 1,
        )
        for start, end in zip(starts, ends, strict=False):
            # Coasted poses share the jump that ended their run. Its cause, a wrong velocity, grew with time.
            coasted = poses[end - 1] @ self.rows["T_previous_camera"][end]
            shares = np.square((times[start + 1 : end] - times[start]) / (times[end] - times[start]))[:, None]
            jump = np.append((poses[end] - coasted)[:3, 3], to_vector(poses[end] @ inverse(coasted))[3:])
            moves, gap = from_vector(shares * jump), poses[start + 1 : end]
            gap[:, :3, :3], gap[:, :3, 3] = moves[:, :3, :3] @ gap[:, :3, :3], gap[:, :3, 3] + moves[:, :3, 3]
        variances = self.rows["variance"]
        poses[:, :3, 3] = smooth(times, poses[:, :3, 3], variances, measured & np.roll(measured, 1))
        return poses


def smooth(times: np.ndarray, positions: np.ndarray, variances: np.ndarray, joined: np.ndarray) -> np.ndarray:
    """N×3 positions with their variances in m², under white-noise acceleration: a smoothing spline.

    `joined` is False where a position may jump from the last.
    """
    from scipy.linalg import solveh_banded

    if len(times) < 3:
        return positions
    gaps = np.diff(times)
    speeds = np.linalg.norm(positions[2:] - positions[:-2], axis=1) / (gaps[:-1] + gaps[1:])
    process_noise = PROCESS_NOISE[0] * (1 + (speeds / FAST_SPEED) ** 4)
    # Each row is the change of velocity at an inner frame, in sigmas.
    stiffness = (joined[1:-1] & joined[2:]) / np.sqrt(process_noise * (gaps[:-1] + gaps[1:]) / 2)
    rows = stiffness * np.array([1 / gaps[:-1], -1 / gaps[:-1] - 1 / gaps[1:], 1 / gaps[1:]])
    bands = np.zeros((3, len(times)))
    bands[0] = 1 / variances
    for a in range(3):
        for b in range(a, 3):
            bands[b - a, a : a + len(stiffness)] += rows[a] * rows[b]
    return solveh_banded(bands, positions / variances[:, None], lower=True)
