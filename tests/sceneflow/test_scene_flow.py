"""The shipped weights, against generated truth."""

import numpy as np
import pytest

from dynvo.datasets.pairs import points_of
from dynvo.sceneflow import SceneFlow
from dynvo.scenes import demo_scene


@pytest.mark.parametrize("size", [(150, 201), (481, 643)])
def test_lite_finds_the_true_motion_up_to_the_edges(size):
    scene = demo_scene(size=size)
    first, second = scene.render(0.5), scene.render(0.6)
    motion = SceneFlow(device="cpu")(first.image, second.image, first.depth, second.depth, scene.camera)
    points, true = points_of(scene.camera, first.depth), first.motions_to(second)[first.parts]
    moved = np.einsum("hwij,hwj->hwi", true[..., :3, :3], points) + true[..., :3, 3]
    error = np.linalg.norm(motion.flow3d.numpy() - (moved - points), axis=-1)
    assert motion.field.shape == (*size, 7)
    assert np.mean(error < 0.05) > 0.95
    assert np.median(error[first.labels > 0]) < 0.02  # they move 7 cm
