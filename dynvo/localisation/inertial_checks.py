"""Why an IMU disagrees with the images."""

import numpy as np

from dynvo.localisation.inertial_filter import GRAVITY

LONGEST_OFFSET, OFFSET_STEP = 1.0, 0.005  # seconds between the clocks that are tried
GOOD_FIT = 0.35  # of the variation of the images' angular velocity, that a right gyroscope leaves unexplained
UNITS_RATIO, AXES_ANGLE, CLOCK_OFFSET = 1.25, np.radians(4), 0.015  # what counts as wrong


def gravity_fault(rows: np.ndarray) -> str:
    """Over a fraction of a second, the accelerometer of a hand or a vehicle reads about gravity."""
    length = float(np.median(np.linalg.norm(rows[:, 4:], axis=1)))
    if GRAVITY / 3 < length < GRAVITY * 3:
        return ""
    return f"its accelerometer reads {length:.3g}, not 9.81: its units must be m/s², with gravity left in"


def diagnose(rows: np.ndarray, steps: np.ndarray) -> str:
    """`rows` are in the camera's axes. `steps` is N×5: two times, and the images' rotation vector.

    At each offset of the clocks, Umeyama's method fits a rotation and a scale between the two.
    """
    from scipy.integrate import cumulative_trapezoid

    angles = cumulative_trapezoid(rows[:, 1:4], rows[:, 0], axis=0, initial=0)
    fits = []
    for offset in np.arange(-LONGEST_OFFSET, LONGEST_OFFSET, OFFSET_STEP):
        covered = steps[(steps[:, 0] + offset >= rows[0, 0]) & (steps[:, 1] + offset <= rows[-1, 0])]
        if len(covered) < max(len(steps) / 2, 6):
            continue
        felt = np.array(
            [np.diff(np.interp(covered[:, :2] + offset, rows[:, 0], angle))[:, 0] for angle in angles.T]
        ).T
        felt, seen = (m / np.diff(covered[:, :2]) for m in (felt, covered[:, 2:]))
        felt, seen = felt - felt.mean(0), seen - seen.mean(0)  # without the bias
        left, singular, right = np.linalg.svd(seen.T @ felt)
        scale = singular.sum() / (np.square(felt).sum() + 1e-12)
        total = np.linalg.norm(seen) + 1e-12
        misfits = [np.linalg.norm(seen - scale * felt @ axes.T) / total for axes in (left @ right, np.eye(3))]
        fits.append((*misfits, offset, scale, np.trace(left @ right)))
    if not fits or min(fits)[0] > GOOD_FIT:
        return "its gyroscope does not follow the images: check its axes, its units and its clock"
    misfit, unturned, offset, scale, trace = min(fits)
    if not 1 / UNITS_RATIO < scale < UNITS_RATIO:
        return f"its gyroscope reads {1 / scale:.3g} times the images' rotation: its units must be rad/s"
    if trace < 1 + 2 * np.cos(AXES_ANGLE) and unturned > 2 * misfit:
        return "its gyroscope's axes are not where T_camera_imu puts them"
    if abs(offset) > CLOCK_OFFSET:
        return (
            f"its clock is {1000 * abs(offset):.0f} ms {'ahead of' if offset > 0 else 'behind'} the images'"
        )
    return "its accelerometer does not follow the images: check its axes, its units and its place"
