"""The clock and the motion model, on exact motions."""

from functools import partial

import numpy as np
import pytest

from dynvo.geometry.se3 import from_vector
from dynvo.localisation.clock import Clock
from dynvo.localisation.motion_model import MotionModel

TWIST, UNITS = np.array([0.5, 0, 0.2, 0, 0.4, 0]), np.array([2, 2, 2, 1, 1, 1])


def follow(times, stamps, twist=lambda time: TWIST):
    """The clock, the model, and its twist at each frame."""
    clock, model, twists = Clock(stamps[0]), MotionModel(np.eye(4), UNITS), []
    for time, interval, stamp in zip(times[1:], np.diff(times), stamps[1:], strict=True):
        step, pose = from_vector(twist(time) * interval), model.T_world_camera
        clock.tick(stamp)
        model.predict(clock.interval)
        clock.settle(partial(model.misfit, step, UNITS) if model.steady else None)
        model.follow(stamp, pose @ step, np.zeros((6, 6)), model.twists(step, clock.interval))
        twists.append(model.end_twist)
    return clock, model, np.array(twists)


@pytest.mark.parametrize(
    ("periods", "late"),
    [
        ([1] * 20, {8: 0.032}),
        ([1] * 20, {8: 0.065, 9: 0.033, 10: 0.001, 15: 0.012}),
        ([2, 2, 1] * 7, {}),
        ([2, 2, 2, 3, 1] * 4, {}),
        ([1] * 8 + [2] + [1] * 8, {13: 0.03}),
    ],
    ids=["late", "a stall", "67, 67 and 33 ms", "uneven", "dropped and late"],
)
def test_uneven_stamps_give_the_true_times_and_twists(periods, late):
    times = np.cumsum([0, *periods]) / 30
    clock, _, twists = follow(times, times + [late.get(k, 0) for k in range(len(times))])
    np.testing.assert_allclose(clock.times, times, atol=0.0011)
    assert np.abs(twists - TWIST).max() < 0.03


@pytest.mark.parametrize(
    ("twist", "least", "most"),
    [(lambda t: np.eye(6)[2] * 10, 9.5, 10), (lambda t: np.eye(6)[2] * 0.5 * np.cos(2 * np.pi * t), 0, 0.2)],
    ids=["a car keeps going", "a waving hand stops"],
)
def test_a_second_of_coasting(twist, least, most):
    times = np.arange(61) / 30
    model = follow(times, times, twist)[1]
    start, sigmas = model.T_world_camera[2, 3], []
    for _ in range(30):
        model.predict(1 / 30)
        model.coast()
        sigmas.append(np.sqrt(model.pose_covariance[2, 2]))
    assert least < model.T_world_camera[2, 3] - start < most
    assert (np.diff(sigmas) > 0).all() and sigmas[-1] > 0.1
