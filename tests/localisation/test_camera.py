"""The camera's path and its status, on generated scenes."""

from dataclasses import replace

import numpy as np
import pytest
from tracking import SIZE, box, dark, frames, track

from dynvo import Odometry
from dynvo.localisation.path import smooth
from dynvo.scenes import demo_scene
from dynvo.scenes.demo import HAND, room
from dynvo.scenes.scene import Body, Part
from dynvo.scenes.trials import TRIPOD, drive


@pytest.mark.slow
def test_among_movers():
    run = track(demo_scene(size=SIZE), frames(45))
    assert set(run.statuses) == {"ok"}
    assert run.errors().max() < 0.01
    assert run.errors(run.odometry.poses()).max() < 0.01


def test_the_static_cluster_alone_gives_the_path():
    assert track(demo_scene(size=SIZE), frames(30), keyframes=False).errors().max() < 0.02


def test_a_mover_that_fills_most_of_the_first_frame_is_not_the_world():
    run = track(room([box((-0.1, 0, 1.1), (0.5, 0, 0.25), (0.8, 2, 0.2))], size=SIZE), frames(25))
    assert np.mean(run.views[0].labels > 0) > 0.6
    assert run.errors().max() < 0.02


def test_a_mover_that_goes_along_with_the_camera_is_not_the_world():
    carried = Body(HAND, [Part((0.35, 0.3, 0.1), (0, 0.1, 1))], 0.005)
    run = track(room([carried], size=SIZE), frames(25))
    assert np.mean(run.views[0].labels > 0) > 0.4
    assert run.errors().max() < 0.02


@pytest.mark.slow
def test_a_fixed_camera_stays_put_while_things_pass():
    passing = [box((-1.2, 0, 1.5), (1.2, 0, 0), (0.6, 1.8, 0.3)), box((1.5, 0, 2.5), (-1, 0, 0))]
    positions = track(room(passing, TRIPOD, SIZE), frames(90)).odometry.poses()[:, :3, 3]
    assert np.abs(positions).max() < 0.003
    assert np.linalg.norm(positions[-15:].mean(0)) < 0.001


@pytest.mark.slow
@pytest.mark.parametrize("metres", [0, 0.4], ids=["no depth", "a blank wall"])
def test_it_coasts_through_a_total_occlusion_and_finds_its_keyframes_again(metres):
    def cover(k, image, depth):
        return (np.full_like(image, 40), np.full_like(depth, metres)) if 10 <= k < 25 else (image, depth)

    run = track(room([], size=SIZE), frames(40), spoil=cover)
    assert set(run.statuses[10:25]) == {"lost"}
    assert set(run.statuses[-8:]) == {"ok"}
    assert run.errors()[np.equal(run.statuses, "ok")].max() < 0.01


def test_a_dropped_second():
    run = track(room([], size=SIZE), [*frames(10), *frames(10, start=40)])
    assert set(run.statuses[-5:]) == {"ok"}
    assert run.errors()[np.equal(run.statuses, "ok")].max() < 0.01


@pytest.mark.slow
def test_a_scene_cut_is_lost_and_starts_anew():
    other = room([], HAND._replace(rotation=(-0.3, 2.2, 0)), SIZE, seed=1)

    def cut(k, image, depth):
        view = other.render(k / 30)
        return (view.image, view.depth) if k >= 10 else (image, depth)

    run = track(room([], size=SIZE), frames(25), spoil=cut)
    assert run.statuses[10] == "lost"
    assert run.odometry.submaps().tolist() == [0] * 11 + [1] * 14
    assert set(run.statuses[-8:]) == {"ok"}
    moved = np.linalg.inv(run.results[14].pose) @ run.results[24].pose
    truth = np.linalg.inv(other.render(14 / 30).pose) @ other.render(24 / 30).pose
    np.testing.assert_allclose(moved, truth, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("readout", [0, 0.03, -0.03], ids=["global", "top first", "bottom first"])
def test_a_rolling_shutter_is_measured_and_costs_little(readout):
    scene = room([], HAND._replace(wobble=(0.03, 0.1, 0.02), rate=(5, 7, 4)), SIZE)
    times, bands = frames(36), np.array_split(range(SIZE[0]), 8 if readout else 1)

    def roll(k, *_):
        views = [scene.render(times[k] + readout * (np.mean(rows) / SIZE[0] - 0.5)) for rows in bands]
        return [
            np.concatenate([getattr(view, name)[rows] for view, rows in zip(views, bands, strict=True)])
            for name in ("image", "depth")
        ]

    stamps = times + (np.arange(len(times)) % 12 == 7) * 0.032  # some come late, just before the next
    run = track(scene, times, stamps, roll)
    assert run.odometry.describe()["readout_s"] == pytest.approx(readout, abs=0.005)
    assert np.median(run.errors()[12:]) < 0.007


@pytest.mark.slow
def test_a_stereo_drive_in_traffic():
    run = track(drive(20), np.arange(20) / 10)
    assert run.errors().max() < 0.1  # of 19 m


def test_a_short_baseline_is_not_lost_though_every_disparity_is_small():
    scene = room([], size=SIZE)
    scene.camera = replace(scene.camera, baseline=0.025)  # under 3 pixels everywhere
    run = track(scene, frames(8), keyframes=False)
    assert "lost" not in run.statuses
    assert run.errors().max() < 0.03


def test_a_blank_sky_gets_no_stereo_depth():
    scene = drive(20)
    left, right = (scene.render(0, shift) for shift in (0, scene.camera.baseline))
    rng = np.random.default_rng(0)
    for view in (left, right):
        view.image[view.depth > 900] = 150 + rng.integers(3, size=((view.depth > 900).sum(), 1))
    depth = Odometry(scene.camera).track(left.image, right=right.image, time=0).depth
    sky = left.depth[:368:2, :1232:2] > 900
    assert np.mean(depth[sky] > 0) < 0.3
    assert np.mean(depth[~sky] > 0) > 0.6


def test_the_covariance_covers_the_error_and_grows_when_lost():
    run = track(room([], size=SIZE), frames(20), spoil=dark(15, 20))
    sigmas = run.sigmas()
    assert (run.errors()[1:] < 3 * sigmas[1:]).all()
    assert sigmas[14] < 0.02 < sigmas[17] and (np.diff(sigmas[14:]) > 0).all()


def test_smoothing_removes_jitter_but_not_steady_motion_or_a_jump():
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.uniform(0.02, 0.05, 100))
    joined = np.arange(100) != 60
    truth = np.outer(times, [0.3, -0.1, 0.2]) + (np.arange(100) >= 60)[:, None]
    variances = np.full(100, 0.005**2)
    np.testing.assert_allclose(smooth(times, truth, variances, joined), truth, atol=1e-9)
    assert (
        np.std(smooth(times, truth + rng.normal(0, 0.005, truth.shape), variances, joined) - truth) < 0.0035
    )


def test_one_lost_frame_does_not_smooth_away_later_motion():
    shaky = HAND._replace(sway=(0.03, 0.02, 0), rate=(14, 11, 0), wobble=(0, 0, 0))
    run = track(room([], shaky, SIZE), frames(24), spoil=dark(4, 5), keyframes=False)
    assert run.step_errors(run.odometry.poses())[8:].max() < 0.002


def test_a_late_stamp_does_not_bend_the_final_path():
    times = frames(16)
    stamps = times + 0.032 * (np.arange(16) == 10)
    run = track(
        room([], HAND._replace(sway=(0.6, 0, 0), wobble=(0, 0.6, 0), rate=(1, 1, 0)), SIZE), times, stamps
    )
    final, live = run.odometry.poses(), np.array([result.pose for result in run.results])
    assert np.abs(final - live).max() < 0.002
    np.testing.assert_allclose([result.twist[0] for result in run.results[9:13]], 0.6, atol=0.1)
