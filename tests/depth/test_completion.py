"""Holes against the surfaces that they were cut from."""

import numpy as np
import pytest

from dynvo.depth.completion import completed, without_specks


def street():
    """Disparities of a road, a wall on the left, a far backdrop and a box."""
    v, u = np.indices((240, 640), np.float32)
    truth = np.maximum(np.maximum(0.33 * (v - 100) + 0.01 * u, 0.2 * (260 - u)), 3)
    truth[90:170, 400:470] = 30
    return truth


@pytest.mark.parametrize(
    "hole",
    [np.s_[190:, 500:], np.s_[:150, :50], np.s_[95:125, 378:400], np.s_[110:140, 415:455], np.s_[:6]],
    ids=["road's corner", "wall beyond the other view", "occlusion", "window", "whole rows"],
)
def test_a_hole_gets_its_surface(hole):
    truth = street()
    given = truth + np.random.default_rng(0).normal(0, 0.2, truth.shape).astype(np.float32)
    given[hole] = 0
    filled = completed(given)
    assert np.quantile(np.abs(filled - truth)[hole], 0.9) < 1
    assert (filled == given)[given > 0].all()


def test_a_false_match_in_a_hole_is_dropped():
    given = street()
    given[180:220, 300:380] = 0
    kept = given.copy()
    given[195:203, 330:340] = 70
    assert (without_specks(given) == kept).all()


@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (40, 40)])
def test_one_match_fills_any_map(shape):
    given = np.zeros(shape, np.float32)
    given[-1, -1] = 7
    assert (completed(given) == 7).all()
