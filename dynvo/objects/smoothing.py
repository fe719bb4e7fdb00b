"""A whole track's velocities and boxes, each from the frames on both sides of it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dynvo.objects.tracks import WANDER, length

BANDWIDTHS = (0.05, 0.1, 0.2, 0.45)  # seconds, among which the velocity's is chosen
ROTATION_BANDWIDTH, PLACE_BANDWIDTH = 0.4, 0.25
REACH = 20  # frames each way
RANGE_TIME = 1.0  # seconds each way
SHARED_VARIANCE = 0.2  # the share of a velocity's variance that is common to frames close in time
STEERS = 0.7  # the correlation of its rotation with its path's turning, above which a body steers
WHOLE = 75  # the percentile of its extents in view that is taken as a body's size


def local_regression(
    times: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    bandwidth: float | np.ndarray,
    leave_out: bool = False,
) -> np.ndarray:
    """N×C: at each time, a line through the values nearby, in a Gaussian window. Its slope is damped."""

    def windows(array: np.ndarray) -> np.ndarray:
        return sliding_window_view(
            np.pad(array, [(REACH, REACH), *[(0, 0)] * (array.ndim - 1)]), 2 * REACH + 1, 0
        )

    apart = (windows(times) - times[:, None]) / bandwidth
    shares = windows(weights) * (np.exp(-0.5 * np.minimum(apart**2, 50)))
    if leave_out:  # with its neighbours, which share a frame and so its errors
        shares[:, REACH - 1 : REACH + 2] *= 1e-9
    shares /= shares.sum(1, keepdims=True)
    mean = np.vecdot(shares, apart)[:, None]
    variance = np.vecdot(shares, (apart - mean) ** 2)[:, None]
    return np.vecdot(windows(values), (shares * (1 - mean * (apart - mean) / (variance + 0.3)))[:, None])


def _cross_validated(
    times: np.ndarray, velocity: np.ndarray, prior: np.ndarray, judged: np.ndarray, widening: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The regression that best predicts the components which N×3×3 projections pick, and its weights."""
    weights = prior
    for _ in range(2):  # the second time without outliers (IRLS)
        predictions = [local_regression(times, velocity, weights, b * widening, True) for b in BANDWIDTHS]
        misses = length((judged @ (np.array(predictions) - velocity)[..., None])[..., 0])
        errors = misses @ weights
        best = np.flatnonzero(errors <= 1.1 * errors.min())[-1]  # of those that are as good, the smoothest
        weights = prior / (1 + (misses[best] / (2.5 * np.median(misses[best]) + 1e-6)) ** 2)
    smoothed = local_regression(times, velocity, weights, BANDWIDTHS[best] * widening)
    return (judged @ smoothed[..., None])[..., 0], weights


def smooth(states: np.ndarray, cameras: np.ndarray) -> None:
    """One mover's rows, in time order, in place. `cameras` is N×3: where the camera was."""
    times, measured, rays = states["time"], states["measured"][:, :3], states["middle"] - cameras
    rays /= length(rays)[:, None]
    prior = 1 / np.minimum(states["variance"] + 0.3 * np.median(states["variance"]), 1e12)
    # Motion is measured less well along the ray than across it, and least where the mover is far or hidden.
    usual = local_regression(times, np.log(prior)[:, None], np.ones(len(times)), PLACE_BANDWIDTH)
    widening = np.exp((np.percentile(usual, 75) - usual) / 2).clip(1, 4)
    radial = rays[:, :, None] * rays[:, None]
    along, _ = _cross_validated(times, measured, prior, radial, widening)
    across, weights = _cross_validated(times, measured, prior, np.eye(3) - radial, np.sqrt(widening))
    states["velocity"] = along + across
    states["velocity"] += _range_rate_error(states, rays)
    states["angular_velocity"], steers = _angular_velocity(states, weights)
    if steers:  # what was measured is the surface in view, which swings round the centre
        states["velocity"] += np.cross(states["angular_velocity"], states["centre"] - states["middle"])

    # Its centre follows those velocities, and is put where the frames that show most of it have it.
    states["size"] = size = np.percentile(states["extent"], WHOLE, axis=0)
    shown = np.minimum(states["extent"][:, :2] / (size[:2] + 1e-6), 1).prod(1) ** 2 + 1e-6
    going = states["velocity"] * ~states["stopped"][:, None]
    way = np.cumsum(going * np.diff(times, prepend=times[0])[:, None], 0)
    states["centre"] = way + local_regression(times, states["centre"] - way, shown, PLACE_BANDWIDTH)


def _slopes(times: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the sum of these steps, round each time, and their spread.

    By Theil-Sen: the median of the slopes from several times before to several after.
    """
    values, lags = np.append(0, steps.cumsum()), np.linspace(0.2, 1, 5) * RANGE_TIME
    first, last = (np.clip(times[:, None] + side * lags, times[0], times[-1]) for side in (-1, 1))
    rises = np.interp(last, times, values)[:, None] - np.interp(first, times, values)[..., None]
    slopes = (rises / (last[:, None] - first[..., None])).reshape(len(times), -1)
    median = np.median(slopes, 1)
    return median, np.abs(slopes - median[:, None]).mean(1)


def _range_rate_error(states: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Two frames hardly show motion along the ray. The surface's range over a longer time corrects it."""
    times = states["time"]
    rate, steps = np.vecdot(states["velocity"], rays), np.vecdot(np.diff(states["middle"], axis=0), rays[1:])
    # A steady error of the velocity shows best in the range's lead over it; a wild one, in the range alone.
    lead, lead_spread = _slopes(times, steps - rate[1:] * np.diff(times))
    own, own_spread = _slopes(times, steps)
    error = np.where(own_spread < lead_spread / 2, own - rate, lead)
    # The surface in view also wanders over the body.
    wander = WANDER * states["extent"].max(1) / min(times[-1] - times[0], 2 * RANGE_TIME)
    noise = wander**2 + (5 * np.minimum(lead_spread, 2 * own_spread)) ** 2
    doubt = SHARED_VARIANCE * min(np.median(states["variance"]), 1e6)
    errors = (doubt / (doubt + noise + 1e-9) * error)[:, None] * rays
    return local_regression(times, errors, np.ones(len(times)), PLACE_BANDWIDTH)


def _angular_velocity(states: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, bool]:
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
    return turning[:, None] * down if steers else measured, steers
