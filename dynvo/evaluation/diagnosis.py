"""Says why a path and its truth differ, where one mistake in units or axes explains it."""

import numpy as np

from dynvo.geometry.se3 import inverse, to_vector

MIN_SPREAD = 0.02  # metres, and radians of rotation: less motion shows nothing
MAX_SHAPE_ERROR = 0.2  # of the path's spread, for positions that fit but for their scale
MAX_SCALE_ERROR = 1.1
MAX_DIRECTION_ERROR = 0.3  # of the steps' length
EXPLAINED = 0.5  # a cause is named if it leaves no more than this share of the error
TRANSLATION_WEIGHT = 0.1  # radians that a typical step counts for, beside the rotations


def diagnose(estimate: np.ndarray, truth: np.ndarray, stereo: bool) -> list[str]:
    """Sentences for the user, from N×4×4 T_world_camera at the same moments. The two worlds may differ."""
    if len(estimate) < 5:
        return []
    ours, theirs = (poses[:, :3, 3] - poses[:, :3, 3].mean(0) for poses in (estimate, truth))
    has_moved = min(_rms(ours), _rms(theirs)) > 0 and max(_rms(ours), _rms(theirs)) > MIN_SPREAD
    scale = _rms(ours) / _rms(theirs) if has_moved else 1
    shapes_fit = has_moved and _residual(ours, scale * theirs) < MAX_SHAPE_ERROR * _rms(ours)
    is_scaled = max(scale, 1 / scale) > MAX_SCALE_ERROR and abs(_rms(ours) - _rms(theirs)) > MIN_SPREAD
    notes = [_scale_note(scale, stereo)] if shapes_fit and is_scaled else []
    return notes + _orientation_notes(estimate, truth, scale if shapes_fit else None)


def _scale_note(scale: float, stereo: bool) -> str:
    factor = f"{float(f'{max(scale, 1 / scale):.2g}'):g}"  # two digits, without an exponent
    size = f"{factor} times" if scale > 1 else f"1/{factor} of"
    option = "--baseline" if stereo else "--depth-scale"
    mend = f"{option} should be {'multiplied' if (scale > 1) != stereo else 'divided'} by {factor}"
    return f"the path has the truth's shape, but is {size} its size: {mend}, or the truth is not in metres"


def _orientation_notes(estimate: np.ndarray, truth: np.ndarray, scale: float | None) -> list[str]:
    """Compares steps in each camera's own frame. `scale` is None where the positions cannot be compared."""
    ours, theirs = _steps(estimate), _steps(truth)
    weight = TRANSLATION_WEIGHT / max(_rms(ours[:, :3]), 1e-12) if scale else 0
    vectors = [
        np.vstack([steps[:, 3:], gain * steps[:, :3]])
        for steps, gain in ((ours, weight), (theirs, weight * (scale or 0)))
    ]
    error, length = _rms(vectors[0] - vectors[1]), _rms(vectors[0])
    if length < MIN_SPREAD / 2 or error < MAX_DIRECTION_ERROR * length:
        return []
    # With w read last where it is first, each rotation is the true one's inverse, between two fixed ones.
    of_inverses = _residual(ours[:, 3:], _steps(inverse(truth))[:, 3:]) / max(_rms(ours[:, 3:]), 1e-12)
    of_other_axes = _residual(*vectors) / length
    if min(of_inverses, of_other_axes) < EXPLAINED * min(error / length, 1):
        cause = (
            "its quaternions seem to have w first (a heading can say so), or its poses are world to camera"
            if of_inverses < of_other_axes
            else "it seems to have other axes than the camera's, such as those of a body, an IMU or markers"
        )
    elif scale:
        cause = "check the order of its quaternions, and that its poses are camera to world"
    else:
        return []
    return [f"the truth's orientations do not fit the path, so the RPE means little: {cause}"]


def _steps(poses: np.ndarray) -> np.ndarray:
    """N×6 motions between poses some way apart: translation, then rotation vector."""
    apart = min(len(poses) // 3, 30)
    return to_vector(inverse(poses[:-apart]) @ poses[apart:])


def _residual(first: np.ndarray, second: np.ndarray) -> float:
    """The RMS distance between two sets of vectors, after the best rotation of one (Kabsch's method)."""
    u, values, vt = np.linalg.svd(first.T @ second)
    values[2] *= np.linalg.det(u @ vt)
    return float(np.sqrt(max(np.sum(first**2) + np.sum(second**2) - 2 * values.sum(), 0) / len(first)))


def _rms(vectors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.sum(vectors**2, axis=1))))
