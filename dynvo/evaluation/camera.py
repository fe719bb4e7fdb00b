"""Errors of the camera's path. This is the only module that imports evo, which is GPL-3."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from dynvo.datasets.truth import Truth
from dynvo.geometry.se3 import rigid

LONGEST_GAP = 0.02  # seconds between a pose and its truth
RPE_SECONDS = 1.0
SEGMENT_METRES = range(100, 801, 100)


@dataclass(frozen=True)
class Comparison:
    """The poses that have a true partner. The truth is moved onto the estimate, rigidly and with no scale."""

    times: np.ndarray
    estimate: np.ndarray
    truth: np.ndarray
    given: np.ndarray  # the truth in its own world
    distances: np.ndarray  # metres, a pose
    scores: dict[str, float]


def compare_paths(times: np.ndarray, poses: np.ndarray, truth: Truth) -> Comparison | None:
    """None where fewer than two poses have a truth near their time."""
    from evo.core import metrics, sync
    from evo.core.trajectory import PoseTrajectory3D

    def trajectory(stamps: np.ndarray, matrices: np.ndarray) -> PoseTrajectory3D:
        return PoseTrajectory3D(poses_se3=list(matrices), timestamps=stamps)

    ours, theirs = sync.matching_time_indices(times, truth.times, LONGEST_GAP)
    if len(ours) < 2:
        return None
    times, poses, given = times[ours], poses[ours], truth.poses[theirs]
    true = alignment(given, poses) @ given
    pair = trajectory(times, true), trajectory(times, poses)

    ate = metrics.APE(metrics.PoseRelation.translation_part)
    ate.process_data(pair)
    scores = {"matched": len(times), "ate_m": rms(ate.error), "ate_max_m": float(ate.error.max())}
    frames = int(np.clip(round(RPE_SECONDS / np.median(np.diff(times))), 1, len(times) - 1))
    scores["rpe_over_frames"] = frames
    scores["rpe_over_s"] = float(np.median(times[frames:] - times[:-frames]))
    rpe = metrics.RPE(metrics.PoseRelation.translation_part, frames, metrics.Unit.frames, all_pairs=True)
    rpe.process_data(pair)
    scores["rpe_m"], scores["rpe_deg"] = map(rms, magnitudes(np.array(rpe.E)))  # evo's own angles are slow
    return Comparison(times, poses, true, given, ate.error, scores | segment_errors(poses, true))


def alignment(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The rigid motion that best lays one path's positions on another's.

    Positions leave the rotation open on a straight path or a still camera, where evo's alignment fails.
    The first camera's axes settle it, with a weight too small to matter otherwise.
    """
    means = [path[:, :3, 3].mean(0) for path in (source, target)]
    moved, fixed = (
        np.vstack([path[:, :3, 3] - mean, path[0, :3, :3].T])
        for path, mean in zip((source, target), means, strict=True)
    )
    weights = np.r_[np.ones(len(source)), np.full(3, 1e-10 * np.sum(moved**2 + fixed**2))]
    rotation = Rotation.align_vectors(fixed, moved, weights)[0].as_matrix()
    return rigid(rotation, means[1] - rotation @ means[0])


def segment_errors(estimate: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """KITTI's mean drift over segments of 100 to 800 m; nothing for a shorter path."""
    travelled = np.r_[0, np.linalg.norm(np.diff(truth[:, :3, 3], axis=0), axis=1).cumsum()]
    starts, lengths = (grid.ravel() for grid in np.meshgrid(range(0, len(truth), 10), SEGMENT_METRES))
    ends = np.searchsorted(travelled, travelled[starts] + lengths, "right")
    whole = ends < len(truth)
    if not whole.any():
        return {}
    found, true = (np.linalg.inv(path[starts[whole]]) @ path[ends[whole]] for path in (estimate, truth))
    metres, degrees = magnitudes(np.linalg.inv(found) @ true)
    return {
        "segment_percent": float(100 * np.mean(metres / lengths[whole])),
        "segment_deg_per_m": float(np.mean(degrees / lengths[whole])),
    }


def magnitudes(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The metres and degrees of N×4×4 motions."""
    angles = Rotation.from_matrix(errors[:, :3, :3]).magnitude()
    return np.linalg.norm(errors[:, :3, 3], axis=1), np.degrees(angles)


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
