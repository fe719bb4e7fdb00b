"""A camera whose images come at half the rate of its depth."""

import numpy as np
import pytest
from tracking import SIZE, box, frames, track

from dynvo.scenes.demo import room
from dynvo.scenes.scene import Path


@pytest.mark.slow
@pytest.mark.parametrize("twice", [None, 18])
def test_a_repeated_image_neither_stops_the_camera_nor_hides_a_mover(twice):
    shown = []

    def repeat(k, image, depth):
        shown.append(shown[-1] if (k > 12 and k % 2 and k - 1 != twice) or k == twice else image)
        return shown[-1], depth

    way = Path((0, -1.4, 0), (-0.1, -0.2, 0), velocity=(0.6, 0, 0), spin=(0, 0.5, 0))
    run = track(room([box((0, 0, 3), (1, 0, 0), (0.6, 1.6, 0.4))], way, SIZE), frames(26), spoil=repeat)
    assert set(run.statuses) == {"ok"} and [result.frame for result in run.results] == list(range(26))
    assert run.errors().max() < 0.008 and run.errors(run.odometry.poses())[:-1].max() < 0.008
    assert len(run.odometry.submaps()) == 26
    assert np.allclose([result.twist[4] for result in run.results[5:]], 0.5, atol=0.05)
    movers = run.odometry.hindsight().objects
    assert np.allclose(np.diff([movers[time][0].centre[0] for time in frames(6, 20)]), 1 / 30, atol=0.02)
