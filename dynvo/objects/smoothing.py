"""A whole track's velocities and boxes, each from the frames on both sides of it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dynvo.objects.tracks import length

BANDWIDTHS = (0.05, 0.1, 0.2, 0.45)  # seconds, among which the velocity's is chosen
ROTATION_BANDWIDTH, PLACE_BANDWIDTH = 0.4, 0.25
REACH = 20  # frames each way
STEERS = 0.7  # the correlation of its rotation with its path's turning, above which a body steers
WHOLE = 75  # the percentile of its extents in view that is taken as a body's size


def local_regression(
    times: np.ndarray, values: np.ndarray, weights: np.ndarray, bandwidth: float, leave_out: bool = False
) -> np.ndarray:
    """N×C: at each time, a line through the values nearby, in a Gaussian window. Its slope is damped."""

    def windows(array: np.ndarray) -> np.ndarray:
        return sliding_window_view(
            np.pad(array, [(REACH, REACH), *[(0, 0)] * (array.ndim - 1)]), 2 * REACH + 1, 0
        )

    apart = (windows(times) - times[:, None]) / bandwidth
    shares = windows(weights) * (np.exp(-0.5 * np.minimum(apart**2, 50)))
    shares[:, REACH - 1 : REACH + 2] *= (
        1e-9 if leave_out else 1
    )  # neighbours share a frame, and so its errors
    shares /= shares.sum(1, keepdims=True)
    mean = np.vecdot(shares, apart)[:, None]
    variance = np.vecdot(shares, (apart - mean) ** 2)[:, None]
    return np.vecdot(windows(values), (shares * (1 - mean * (apart - mean) / (variance + 0.3)))[:, None])


def smooth(states: np.ndarray) -> None:
    """One mover's rows, in time order, in place."""
    times, velocity = states["time"], states["measured"][:, :3]
    weights = prior = 1 / np.minimum(states["variance"] + np.median(states["variance"]), 1e12)
    for _ in range(2):  # the second time without outliers (IRLS), at the bandwidth that predicts best
        misses = [length(local_regression(times, velocity, weights, b, True) - velocity) for b in BANDWIDTHS]
        errors = np.array([weights @ miss for miss in misses])
        best = np.flatnonzero(errors <= 1.1 * errors.min())[-1]  # of those that are as good, the smoothest
        weights = prior / (1 + (misses[best] / (2.5 * np.median(misses[best]) + 1e-6)) ** 2)
    states["velocity"] = local_regression(times, velocity, weights, BANDWIDTHS[best])
    states["angular_velocity"] = _angular_velocity(states, weights)

    # Its centre follows those velocities, and is put where the frames that show most of it have it.
    states["size"] = size = np.percentile(states["extent"], WHOLE, axis=0)
    shown = np.minimum(states["extent"][:, :2] / (size[:2] + 1e-6), 1).prod(1) ** 2 + 1e-6
    going = states["velocity"] * ~states["stopped"][:, None]
    way = np.cumsum(going * np.diff(times, prepend=times[0])[:, None], 0)
    states["centre"] = way + local_regression(times, states["centre"] - way, shown, PLACE_BANDWIDTH)


def _angular_velocity(states: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A body seen from one side shows its rotation poorly. If it steers, as a car does, its path shows it."""
    times, velocity, down = states["time"], states["velocity"], states["axes"][..., 1]
    measured = local_regression(times, states["measured"][:, 3:], weights, ROTATION_BANDWIDTH)
    acceleration = np.gradient(velocity, times, axis=0)
    turning = np.vecdot(np.cross(velocity, acceleration), down) / (np.vecdot(velocity, velocity) + 1)
    turning, yaw = (
        local_regression(times, turning[:, None], weights, PLACE_BANDWIDTH)[:, 0],
        np.vecdot(measured, down),
    )
    steers = turning @ yaw > STEERS * length(turning) * length(yaw) and length(yaw) < 1.5 * length(turning)
    return turning[:, None] * down if steers else measured
