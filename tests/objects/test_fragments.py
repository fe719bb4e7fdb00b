"""Whether hindsight takes two fragments for one mover."""

import numpy as np
import pytest

from dynvo.objects.hindsight import _joined
from dynvo.objects.hosts import hosts_of
from dynvo.objects.tracks import STATE


def van(start, velocity):
    """A second of rows at 10 Hz. It passes the origin at time 1."""
    rows = np.zeros(10, STATE)
    rows["time"] = start + np.arange(10) / 10
    rows["centre"] = np.outer(rows["time"] - 1, velocity)
    rows["velocity"], rows["covariance"], rows["axes"] = velocity, 0.2 * np.eye(3), np.eye(3)
    rows["size"], rows["cells"], rows["colours"][:, 0] = (2, 2, 4), 20, 1
    return rows


@pytest.mark.parametrize(
    ("velocity", "movers"), [((0, 0, 4), 1), ((0, 0, -8), 2)], ids=["goes on", "oncoming"]
)
def test_a_new_track_is_judged_by_its_velocity_once_that_has_settled(velocity, movers):
    later = van(1.1, velocity)
    later["velocity"][:4], later["covariance"][:4] = (15, -2, -20), 50 * np.eye(3)
    assert len(_joined({1: van(0, (0, 0, 4)), 2: later})) == movers


@pytest.mark.parametrize(
    ("shift", "hosts"), [((0, 0, -2), {2: 1}), ((4.5, 0, 0), {})], ids=["rear", "beside"]
)
def test_a_half_that_showed_more_for_a_while_is_still_a_part(shift, hosts):
    whole = np.concatenate([van(start, (0, 0, 4)) for start in range(5)])
    half = whole[10:30].copy()
    whole["id"], half["id"], half["cells"] = 1, 2, 30
    half["centre"] += shift
    whole["akin"][15:20] = 2
    assert hosts_of({1: whole, 2: half}, {}) == hosts
