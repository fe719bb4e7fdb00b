"""The IMU: its filter on exact poses, and the odometry with it on generated scenes."""

from dataclasses import replace

import numpy as np
import pytest
from tracking import SIZE, box, dark, frames, track

from dynvo import Imu
from dynvo.geometry.se3 import from_vector, inverse, to_vector
from dynvo.localisation.inertial import Inertial
from dynvo.scenes.demo import HAND, room
from dynvo.scenes.imu import imu_rows
from dynvo.scenes.scene import Path, poses_at

IMU = Imu(from_vector(np.array([0.06, -0.02, 0.01, 0.3, 1.5, -0.2])))
WAVING = HAND._replace(sway=(0.3, 0.1, 0.2), wobble=(0.15, 0.25, 0.2), rate=(2.1, 2.9, 1.7))
COVARIANCE = np.diag(np.repeat([0.002, 0.001], 3) ** 2)


def rows_along(path, seconds):
    return imu_rows(path, IMU, np.arange(-0.1, seconds + 0.1, 0.005), np.random.default_rng(0))


@pytest.fixture(scope="module")
def rows():
    return rows_along(WAVING, 5)


def fuse(rows, imu=IMU, path=WAVING, blind=0, seen=4):
    """Seconds of measured poses, and then of none. Returns the IMU and the last true pose."""
    inertial, times, rng = Inertial(imu), np.arange(20 * (seen + blind)) / 20, np.random.default_rng(0)
    poses = np.array([poses_at(np.array([path], float), time)[0] for time in times])
    measured = poses @ from_vector(rng.multivariate_normal(np.zeros(6), COVARIANCE, len(times)))
    for k, chunk in enumerate(np.split(rows, np.searchsorted(rows[:, 0], times, "right"))[:-1]):
        inertial.predict(times[k], chunk)
        if 0 < k < 20 * seen:
            inertial.observe_pose(measured[k], COVARIANCE)
            inertial.remember(inverse(measured[k - 1]) @ measured[k])
        if k < 20 * seen:
            inertial.start(measured[k])
    return inertial, poses[-1]


def test_generated_rows_at_rest_and_on_a_turntable():
    level, times = Imu(np.eye(4)), np.arange(3) / 100
    np.testing.assert_allclose(imu_rows(Path(), level, times)[0, 1:], [0, 0, 0, 0, -9.807, 0], atol=1e-6)
    aside = Imu(from_vector(np.array([0.5, 0, 0, 0, 0, 0])))
    np.testing.assert_allclose(
        imu_rows(Path(spin=(0, 2, 0)), aside, times)[2, 1:], [0, 2, 0, -2, -9.807, 0], atol=1e-4
    )


@pytest.mark.parametrize("offset", [0, 0.025, -0.025])
def test_it_learns_gravity_biases_and_the_clock_and_carries_the_pose(rows, offset):
    inertial, pose = fuse(rows + offset * np.eye(7)[0], blind=1)
    bias = (rows - imu_rows(WAVING, IMU, rows[:, 0]))[700:800].mean(0)
    described = inertial.describe()
    assert described["clock_offset_s"] == pytest.approx(offset, abs=0.003)
    np.testing.assert_allclose(described["gyroscope_bias"], bias[1:4], atol=0.002)
    np.testing.assert_allclose(described["accelerometer_bias"], bias[4:], atol=0.05)
    np.testing.assert_allclose(inertial.down, [0, 1, 0], atol=np.radians(0.4))
    error = to_vector(inverse(inertial.filter.T_world_camera) @ pose)
    assert np.linalg.norm(error[:3]) < 0.03 and np.linalg.norm(error[3:]) < np.radians(0.3)
    assert (np.abs(error) < 3 * np.sqrt(inertial.filter.pose_covariance.diagonal())).all()


def test_it_starts_at_rest():
    resting = Path(rotation=(0.4, 0, 0.2))
    inertial, pose = fuse(rows_along(resting, 5), path=resting, blind=1)
    np.testing.assert_allclose(inertial.down, [0, 1, 0], atol=np.radians(1))
    np.testing.assert_allclose(inertial.filter.T_world_camera, pose, atol=0.02)


@pytest.mark.parametrize(
    ("spoil", "imu", "cause"),
    [
        (lambda rows: rows * [1, 57.3, 57.3, 57.3, 1, 1, 1], IMU, "must be rad/s"),
        (lambda rows: rows / [1, 1, 1, 1, 9.8, 9.8, 9.8], IMU, "must be m/s²"),
        (lambda rows: rows * [1, 1, 1, 1, -1, -1, -1], IMU, "accelerometer does not follow"),
        (lambda rows: rows, replace(IMU, T_camera_imu=inverse(IMU.T_camera_imu)), "axes are not"),
        (lambda rows: rows - 0.4 * np.eye(7)[0], IMU, "400 ms behind"),
        (lambda rows: rows - 1000 * np.eye(7)[0], IMU, "its clock is -"),
        (lambda rows: rows[:0], IMU, "no rows"),
    ],
)
def test_a_wrong_imu_is_set_aside_with_the_cause(rows, spoil, imu, cause):
    inertial, _ = fuse(spoil(rows), imu)
    assert cause in inertial.notes()[0]
    assert not inertial.is_usable and inertial.down is None and inertial.describe() == {"used": False}


def test_it_starts_again_after_a_gap_in_its_rows(rows):
    inertial, _ = fuse(rows[np.abs(rows[:, 0] - 1.5) > 0.3])
    assert inertial.predicts and not inertial.notes()


@pytest.mark.slow
def test_a_wrong_imu_changes_no_pose(rows):
    scene, wrong = room([], WAVING, SIZE), (replace(IMU, T_camera_imu=np.eye(4)), rows)
    with_it, without = (track(scene, frames(26), spoil=dark(18, 22), imu=imu) for imu in (wrong, None))
    np.testing.assert_array_equal(with_it.odometry.poses(), without.odometry.poses())


@pytest.mark.slow
def test_two_seconds_of_blank_wall():
    rng = np.random.default_rng(0)

    def blank(k, image, depth):
        if not 40 <= k < 80:
            return image, depth
        pose, (v, u), camera = scene.pose(k / 20), np.indices(SIZE), scene.camera
        rays = np.dstack([(u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy, np.ones(SIZE)])
        return rng.normal(150, 2, SIZE).astype(np.uint8), (2 - pose[2, 3]) / (rays @ pose[2, :3])

    scene = room([], WAVING, SIZE)
    run = track(scene, np.arange(86) / 20, spoil=blank, imu=(IMU, rows_along(WAVING, 4.3)))
    assert "ok" not in run.statuses[40:80] and run.statuses[-1] == "ok"
    assert run.errors().max() < 0.1 and (run.errors() <= 3 * run.sigmas()).all()
    np.testing.assert_allclose(run.results[-1].gravity, run.world[:3, 1], atol=np.radians(0.5))


@pytest.mark.slow
def test_a_bus_that_fills_the_view_and_then_pulls_away():
    """It has stood still since the first frame, so only the IMU can tell."""
    scene, resting = room([], Path((0, -1.4, 0)), SIZE), Path((0, -1.4, 0))
    bus = room([box((0, 0.1, 1.5), (0, 0, 0), (6, 3, 0.2))], resting, SIZE)

    def pull_away(k, *_):
        view = bus.render(0, right=0.5 * max(k / 20 - 2, 0) ** 2)  # at 1 m/s²
        return view.image, view.depth

    run = track(scene, np.arange(66) / 20, spoil=pull_away, imu=(IMU, rows_along(resting, 3.3)))
    assert {result.reason for result in run.results[50:]} == {"the view moves but the IMU does not"}
    assert run.errors().max() < 0.15  # of 0.8 m


def test_gravity_waits_until_it_can_be_told_from_the_bias(rows):
    assert fuse(rows, seen=0.8)[0].down is None
    np.testing.assert_allclose(fuse(rows, seen=2.1)[0].down, [0, 1, 0], atol=np.radians(1))
