"""What is fixed to the lens is told from a scene that only stays in its place in the image."""

import numpy as np
import pytest
from tracking import track

from dynvo.scenes.demo import room
from dynvo.scenes.scene import Path

ROAMING = Path(
    (0, -1.4, 1.5),
    (-0.1, 0, 0),
    spin=(0, 0.23, 0),
    sway=(1.2, 0.3, 1.2),
    wobble=(0, 1, 0),
    rate=(0.211, 0.317, 0.137),
)


@pytest.mark.parametrize("start", [582.2, 804, 1593])
def test_a_wall_that_the_camera_circles_is_no_dirt(start):
    rng = np.random.default_rng(0)

    def noisy(k, image, depth):
        return image, 1 / (1 / depth + rng.normal(0, 0.002, depth.shape))

    run = track(room([], ROAMING, (120, 160)), start + np.arange(12) / 6, spoil=noisy)
    assert not run.odometry.describe()["notes"]
    assert set(run.statuses) == {"ok"}
