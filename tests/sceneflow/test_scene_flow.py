"""The shipped weights, against generated truth."""

import cv2
import numpy as np
import pytest
from benchmarks import true_motion

from dynvo.datasets.pairs import points_of
from dynvo.sceneflow import SceneFlow
from dynvo.scenes import demo_scene
from dynvo.scenes.mixture import draw_scene
from dynvo.scenes.textures import texture_bank


@pytest.mark.parametrize("size", [(150, 201), (481, 643)])
@pytest.mark.parametrize("name", ["lite", "wide"])
def test_the_true_motion_is_found_up_to_the_edges(name, size):
    scene = demo_scene(size=size)
    first, second = scene.render(0.5), scene.render(0.6)
    motion = SceneFlow(name, "cpu")(first.image, second.image, first.depth, second.depth, scene.camera)
    points, true = points_of(scene.camera, first.depth), first.motions_to(second)[first.parts]
    moved = np.einsum("hwij,hwj->hwi", true[..., :3, :3], points) + true[..., :3, 3]
    error = np.linalg.norm(motion.flow3d.numpy() - (moved - points), axis=-1)
    assert motion.field.shape == (*size, 7)
    assert np.mean(error < 0.05) > 0.95
    assert np.median(error[first.labels > 0]) < 0.02  # they move 7 cm


@pytest.mark.slow
def test_the_default_has_under_half_of_dis_outliers_on_roads_it_never_saw():
    flow, dis = SceneFlow(device="cpu"), cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    outliers = np.zeros(2)
    for seed in range(6):
        scene = draw_scene(True, (184, 616), texture_bank(36, seed=1), np.random.default_rng([5, seed]))
        first, second = scene.render(0), scene.render(0.1)
        _, moved, true = true_motion(scene.camera, first, second)
        ours = flow(first.image, second.image, first.depth, second.depth, scene.camera).flow2d.numpy()
        theirs = dis.calc(first.image[..., 1].copy(), second.image[..., 1].copy(), None)
        limit = np.maximum(1.5, 0.05 * np.linalg.norm(true, axis=-1))  # KITTI's, at half its size
        wrong = np.linalg.norm([ours - true, theirs - true], axis=-1) > limit
        outliers += (wrong & (moved[..., 2] > 1.5) & (first.depth < 80)).sum((1, 2))
    assert outliers[0] < 0.5 * outliers[1]
