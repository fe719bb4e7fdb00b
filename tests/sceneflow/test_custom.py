"""A user's own model in the odometry."""

import cv2
import numpy as np
import pytest
from tracking import Run, frames

from dynvo import DynvoError, Odometry
from dynvo.geometry.se3 import from_vector, to_rows
from dynvo.scenes import demo_scene

SCENE = demo_scene(size=(240, 320))


@pytest.mark.slow
@pytest.mark.parametrize("unknown", [0, 0.2])
def test_true_motions_with_noise_give_the_path_and_the_movers(unknown):
    rng, views = np.random.default_rng(0), []

    def model(image1, image2, depth1, depth2, camera):
        first, second = views[-1], views[-2]
        assert camera == SCENE.camera
        assert cv2.norm(image1, first.image) == cv2.norm(image2, second.image) == 0
        np.testing.assert_allclose(depth1, first.depth, rtol=1e-5)
        noise = from_vector(rng.normal(0, [1e-3] * 3 + [3e-4] * 3, (*depth1.shape, 6)))
        field = to_rows(noise @ first.motions_to(second)[first.parts])
        field[..., 3:] *= rng.choice([-1, 2], (*depth1.shape, 1))  # a quaternion's sign and length are free
        field[rng.random(depth1.shape) < unknown] = np.nan
        return field

    run = Run(Odometry(SCENE.camera, model=model), views, [])
    for time in frames(20):
        views.append(view := SCENE.render(time))
        run.results.append(run.odometry.track(view.image, view.depth, time=time))
    assert set(run.statuses) == {"ok"}
    assert run.errors().max() < 0.01
    for mover in views[-1].movers:
        np.testing.assert_allclose(run.on(19, mover).velocity, run.velocity(19, mover), atol=0.15)
    assert run.odometry.describe()["kernels"] == {"model": "model"}


def test_an_answer_of_the_wrong_shape_is_named():
    odometry, view = Odometry(SCENE.camera, model=lambda *pair: np.zeros((240, 320, 3))), SCENE.render(0)
    odometry.track(view.image, view.depth, time=0)
    with pytest.raises(DynvoError, match=r"model gave an array of \(240, 320, 3\), not \(240, 320, 7\)"):
        odometry.track(view.image, view.depth, time=0.1)
