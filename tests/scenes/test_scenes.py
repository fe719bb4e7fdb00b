"""The generator's truth, against closed forms and against its own pictures."""

import cv2
import numpy as np
import pytest
from benchmarks import small_scene, true_motion

from dynvo.camera import Camera
from dynvo.datasets.pairs import points_of
from dynvo.scenes.layouts import Layout
from dynvo.scenes.mixture import draw_scene
from dynvo.scenes.scene import GLOSS, Body, Light, Part, Path, Scene
from dynvo.scenes.sensors import Sensor
from dynvo.scenes.textures import texture_bank

CAMERA, SIZE = Camera(100, 110, 60, 42), (90, 128)


def ball_before_a_wall(camera_path):
    """The wall's face is at z = 5. The ball, of radius 0.5, starts at z = 3 and moves right at 1 m/s."""
    wall = Body(Path((0, 0, 6)), [Part((50, 50, 1))], 0.05)
    ball = Body(Path((0, 0, 3), velocity=(1, 0, 0)), [Part((0.5, 0.5, 0.5), round=True)], 0.03)
    return Scene(CAMERA, SIZE, camera_path, [wall, ball], texture_bank(5), np.random.default_rng(0))


def test_depth_masks_and_poses_match_closed_forms():
    view = ball_before_a_wall(Path(velocity=(0, 0.2, 1), spin=(0, 0.3, 0))).render(0.5)
    c, s, origin = np.cos(0.15), np.sin(0.15), np.array([0, 0.1, 0.5])
    turn = np.array([[c, 0, s], [0, 1, 0], [-s, 0, c]])
    np.testing.assert_allclose(view.pose[:3], np.column_stack([turn, origin]), atol=1e-12)
    np.testing.assert_allclose(view.movers[1][:3, 3], [0.5, 0, 3])

    v, u = np.indices(SIZE)
    rays = np.dstack([(u - 60) / 100, (v - 42) / 110, np.ones(SIZE)]) @ turn.T
    to_ball = [0.5, 0, 3] - origin
    a, b = (rays**2).sum(-1), rays @ to_ball
    discriminant = b**2 - a * (to_ball @ to_ball - 0.25)
    hit, clear = discriminant > 0, np.abs(discriminant) > 1e-3
    depth = np.where(hit, (b - np.sqrt(np.abs(discriminant))) / a, 4.5 / rays[..., 2])
    assert hit.sum() > 1000 and (view.labels == hit)[clear].all()
    np.testing.assert_allclose(view.depth[clear], depth[clear], rtol=1e-4)


def test_flow_matches_closed_forms():
    scene = ball_before_a_wall(Path(velocity=(0, 0.5, 0)))
    first = scene.render(0)
    points, moved, flow = true_motion(CAMERA, first, scene.render(0.1))
    shift = np.where(first.labels[..., None] > 0, [0.1, -0.05, 0], [0, -0.05, 0])
    np.testing.assert_allclose(moved - points, shift, atol=1e-9)
    np.testing.assert_allclose(flow[0, 0], [0, -110 * 0.05 / 5], atol=1e-4)


def drawn(kind, seed):
    if kind == "demo":
        return small_scene(seed, (120, 160), Camera(130, 130, 80, 60))
    return getattr(Layout(seed, (160, 224), texture_bank(5)), kind)()


SCENES = [("demo", 0), *((kind, seed) for kind in ("room", "street") for seed in range(4))]


@pytest.mark.parametrize(("kind", "seed"), SCENES)
def test_true_motion_carries_one_view_onto_the_next(kind, seed):
    scene = drawn(kind, seed)
    first, second = scene.render(0), scene.render(0.1)
    _, moved, flow = true_motion(scene.camera, first, second)
    pixels = np.dstack(np.indices(scene.size)[::-1])

    def fetched(values, places, interpolation=cv2.INTER_LINEAR):
        return cv2.remap(np.float32(values), np.float32(places), None, interpolation, borderValue=-1e6)

    # A point shows again on its own part at its predicted depth, unless something nearer hides it.
    parts, inverse_depth = fetched(second.parts, pixels + flow), fetched(1 / second.depth, pixels + flow)
    inside = (parts >= 0) & (np.abs(parts - np.rint(parts)) < 1e-4) & (moved[..., 2] > 0)
    same, ratio = inside & (np.rint(parts) == first.parts), inverse_depth * moved[..., 2]
    assert same.mean() > 0.3
    assert np.quantile(np.abs(ratio[same] - 1), 0.9) < 1e-3
    assert (inside & ~same & (ratio < 0.98)).mean() < 0.003
    assert (fetched(second.labels, pixels + flow, cv2.INTER_NEAREST) == first.labels)[same].mean() > 0.999

    def colour_error(offset):
        later = fetched(second.image[..., 1], pixels + flow + offset)
        return np.abs(later - first.image[..., 1])[same].clip(max=30).mean()

    assert colour_error(0) < min(map(colour_error, ([0.5, 0], [-0.5, 0], [0, 0.5], [0, -0.5])))


@pytest.mark.parametrize(("kind", "seed"), SCENES)
def test_the_camera_path_explains_exactly_the_pixels_marked_static(kind, seed):
    scene = drawn(kind, seed)
    first, second = scene.render(0), scene.render(0.1)
    points, moved, _ = true_motion(scene.camera, first, second)
    step = np.linalg.inv(second.pose) @ first.pose
    departure = np.linalg.norm(points @ step[:3, :3].T + step[:3, 3] - moved, axis=-1)
    assert ((departure > 1e-6) == (first.labels > 0)).all()
    assert set(np.unique(first.labels)) - {0} <= set(first.movers)


def test_a_seed_fixes_the_scene():
    first, again, other = (drawn("room", seed).render(0).image for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).mean() > 0.5


@pytest.mark.parametrize("stereo", [False, True])
def test_a_sensor_leaves_holes_and_noise_round_the_true_depth(stereo):
    scene = drawn("demo", 0)
    views = [scene.render(0), scene.render(0.03)]
    image, inverse_depth = Sensor(np.random.default_rng(1), stereo).record(scene.camera, views)[0]
    errors = (inverse_depth * views[0].depth - 1)[inverse_depth > 0]
    assert 0.005 < (inverse_depth == 0).mean() < 0.4
    assert abs(np.median(errors)) < 0.01 and 1e-4 < np.median(np.abs(errors)) < 0.03
    assert np.corrcoef(image.ravel(), views[0].image.ravel())[0, 1] > 0.8


def test_a_shadow_falls_where_the_ball_hides_the_sun():
    scene = ball_before_a_wall(Path())
    lit = scene.render(0)
    scene.light = Light(sun := np.array([0.6, 0, -0.8]), shadow=0.5, casters=[1])
    kept = scene.render(0).image.sum(-1) / lit.image.sum(-1)
    from_ball = points_of(CAMERA, lit.depth) - [0, 0, 3]
    off_axis, wall = np.linalg.norm(np.cross(from_ball, sun), axis=-1), lit.labels == 0
    assert (wall & (off_axis < 0.4)).sum() > 100
    assert np.median(kept[wall & (off_axis < 0.4)]) < 0.8
    assert np.quantile(np.abs(kept[wall & (off_axis > 0.6)] - 1), 0.95) < 0.02


def test_a_reflection_stays_behind_when_a_glossy_wall_slides():
    def change(gloss):
        wall = Body(Path((0, 0, 6), velocity=(1, 0, 0)), [Part((50, 50, 1))], 0.05)
        scene = Scene(CAMERA, SIZE, Path(), [wall], texture_bank(5), np.random.default_rng(0))
        scene.looks[:, GLOSS] = gloss
        first, second = (scene.render(time).image.astype(float) for time in (0, 0.5))
        return np.abs(second[:, 10:] - first[:, :-10]).mean()  # 0.5 m at 5 m is 10 pixels

    assert change(0) < 1 and change(0.5) > 3


@pytest.mark.parametrize("seed", range(12))
def test_a_training_scene_encloses_its_camera(seed):
    scene = draw_scene(seed % 2 == 0, (96, 160), texture_bank(5), np.random.default_rng(seed))
    for view in scene.render(0), scene.render(0.1):
        assert view.image.shape == (96, 160, 3) and ((view.depth > 0) & (view.depth < 5000)).all()
