"""`ok` is a promise: on spoilt scenes, a frame that is wrong says so."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from tracking import SIZE, box, dark, frames, track

from dynvo.scenes.demo import HAND, room
from dynvo.scenes.scene import Path

pytestmark = pytest.mark.slow
PANNING = Path((0, -1.4, 0), (-0.1, -0.3, 0), velocity=(0.2, 0, 0.2), spin=(0, 0.3, 0))


def assert_honest(run, least_ok, wrong=0):
    ok = np.equal(run.statuses, "ok")
    assert np.sum(run.step_errors()[ok] > 0.01) <= wrong
    assert ok.mean() >= least_ok
    assert all(bool(result.reason) != (result.status == "ok") for result in run.results)
    assert np.mean(run.errors() <= 3 * run.sigmas()) >= 0.95


@pytest.mark.parametrize("noise", [2, 5])
def test_noise_on_a_blank_wall_is_no_texture(noise):
    rng, scene = np.random.default_rng(0), room([], Path((0, -1.5, 0), velocity=(0.3, 0, 0.3)), SIZE)

    def wall(k, *_):
        return rng.normal(150, noise, SIZE).astype(np.uint8), rng.normal(2 - 0.01 * k, 0.003, SIZE)

    run = track(scene, frames(20), spoil=wall)
    assert_honest(run, 0)
    assert set(run.statuses[1:]) == {"weak"}
    np.testing.assert_allclose(run.results[-1].pose[:3, 3], [0, 0, 0.19], atol=0.04)  # what the depth shows


def test_a_bus_that_fills_the_view_is_not_the_world():
    bus = box((2.6, 0.1, 1.2), (-1.8, 0, 0), (3.2, 3, 0.2))
    run = track(room([bus], Path((0, -1.4, 0), velocity=(0, 0.1, 0.1)), SIZE), frames(90))
    assert_honest(run, 0.3)
    assert "a mover fills the view" in {result.reason for result in run.results}
    assert run.errors()[-1] < 0.01 and run.results[-1].submap == 0


def test_a_bus_that_was_taken_for_the_world_is_given_up_and_the_path_mended():
    bus = box((-1, 0.1, 1.5), (-1.8, 0, 0), (3.8, 3, 0.2))
    run = track(room([bus], Path((0, -1.4, 0), velocity=(0, 0, 0.2)), SIZE), frames(24))
    assert run.errors().max() > 0.1
    assert run.errors(run.odometry.poses()).max() < run.errors().max() / 5
    assert set(run.statuses[-8:]) == {"ok"} and run.step_errors()[-8:].max() < 0.005


def test_after_a_loss_the_pose_snaps_back_but_the_odometrys_does_not():
    turning = HAND._replace(wobble=(0, 0.5, 0), rate=(0.9, 2.6, 0.6))
    run = track(room([], turning, SIZE), frames(48), spoil=dark(8, 32))
    submaps = [result.submap for result in run.results]
    assert_honest(run, 0.35)
    assert 1 in submaps and submaps[-1] == 0 and set(run.odometry.submaps()) == {0}
    assert run.step_errors()[33:].max() > 0.05
    assert run.step_errors([result.odom_pose for result in run.results])[33:].max() < 0.005
    final = run.odometry.poses()
    assert run.errors(final)[33:].max() < 0.01 and run.step_errors(final).max() < 0.03


def test_a_projectors_dots():
    dots = np.zeros(SIZE, np.float32)
    dots.flat[np.random.default_rng(0).choice(dots.size, 3000)] = 300
    dots = cv2.GaussianBlur(dots, (0, 0), 0.7)[..., None]
    run = track(
        room([], PANNING, SIZE),
        frames(25),
        spoil=lambda k, image, depth: ((0.4 * image + dots).clip(0, 255).astype(np.uint8), depth),
    )
    assert_honest(run, 0.9)
    assert "dots" in run.odometry.describe()["notes"][0]


def test_dirt_on_the_lens():
    dirt = cv2.resize(np.random.default_rng(0).uniform(40, 200, (30, 36)), (220, 190), interpolation=2)

    def soil(k, image, depth):
        image[20:210, 50:270] = dirt[..., None]
        return image, depth

    run = track(room([], PANNING._replace(spin=(0.1, 0.25, 0)), SIZE), frames(36), spoil=soil)
    assert set(run.statuses[-15:]) == {"ok"} and run.step_errors()[-15:].max() < 0.005
    assert run.errors()[-1] < 3 * run.sigmas()[-1]
    assert "fixed to the lens" in run.odometry.describe()["notes"][0]


@pytest.mark.parametrize(
    ("baseline", "camera", "source", "reason"),
    [
        (0.15, 1, lambda k: k - 1, "the right image is a frame late"),
        (0.15, 0, lambda k: k - 1, "the left image is a frame late"),
        (0.15, 1, lambda k: 5, "the right image is frozen"),
        (None, 1, lambda k: 5, "the depth is frozen"),
    ],
)
def test_streams_that_fall_out_of_step(baseline, camera, source, reason):
    scene, pairs = room([], PANNING._replace(spin=(0.35, 0.6, 0)), SIZE), []
    scene.camera = replace(scene.camera, baseline=baseline)

    def delay(k, *pair):
        pairs.append(pair)
        return [pairs[source(k) if 6 <= k < 16 and n == camera else k][n] for n in range(2)]

    run = track(scene, frames(22), spoil=delay)
    assert {result.reason for result in run.results[11:16]} == {reason}
    assert_honest(run, 0.35, wrong=2)
    assert run.statuses[-1] == "ok" and reason in " ".join(run.odometry.describe()["notes"])


def test_a_jolt_that_no_camera_makes_is_weak():
    scene = room([], size=SIZE)

    def jolted(k, image, depth):
        view = scene.render(k / 30, 0.2 * (k == 6))
        return view.image, view.depth

    run = track(scene, frames(12), spoil=jolted)
    assert run.statuses[6] != "ok" and run.sigmas()[6] > 0.07
    assert set(run.statuses[:6] + run.statuses[10:]) == {"ok"}
