"""Stereo matching, and what is learnt of a rig, against generated truth."""

import cv2
import numpy as np
import pytest
import torch

from dynvo import Config, Odometry
from dynvo.depth.stereo import disparity, match, search_range
from dynvo.direct import self_calibration as calibration
from dynvo.imaging.resampling import remap
from dynvo.scenes.trials import drive


def shifted(image, across, down=0):
    v, u = np.indices(image.shape[:2])
    return remap(image, np.dstack([u + across, v + down]).astype(np.float32), cv2.INTER_LANCZOS4)


def texture(shape):
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=shape), (0, 0), 1.2)
    return (110 + 130 * noise).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("shape", [(40, 90), (193, 333), (601, 201)])  # one band of tiles, and several
@pytest.mark.parametrize("gain", [1, 0.7])
@pytest.mark.parametrize("step", [1, 2])
def test_a_slanted_plane_is_found_to_a_fraction_of_a_pixel(instruction_set, shape, gain, step):
    right, (v, u) = texture(shape), np.indices(shape)
    true = 3.3 + min(0.08, 32 / shape[0]) * v + 0.01 * u
    pair = shifted(right, -true), (gain * right).astype(np.uint8)
    found = match(*pair, search_range(*pair), step=step)[0]
    seen = (u > true + 4) & (u < shape[1] - 3) & (v > 2) & (v < shape[0] - 3)
    assert np.mean(np.abs(found - true)[seen] < 0.25) > 0.995
    assert abs(np.median((found - true)[seen])) < 0.01
    assert np.sum(found[u < true - 3] > 0) < 0.1 * np.sum(u < true - 3)  # the right camera cannot see these


def test_disparities_do_not_depend_on_the_threads():
    right, before, found = texture((200, 400)), torch.get_num_threads(), []
    for count in (1, 3):
        torch.set_num_threads(count)
        found.append(disparity(shifted(right, -9.5), right))
    torch.set_num_threads(before)
    np.testing.assert_array_equal(*found)


def test_a_disparity_past_a_byte():
    right = texture((12, 3000))
    assert np.median(disparity(shifted(right, -280), right)) == pytest.approx(280, abs=0.1)


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (2, 3)])
def test_a_tiny_pair_has_no_matches(shape):
    assert not disparity(texture(shape), texture(shape)).any()
    assert not match(texture(shape), texture(shape), 48, step=2)[0].any()


def follow(scene, times, spoil):
    """The odometry and its last result. `spoil` changes each right image."""
    odometry = Odometry(scene.camera, Config(device="cpu"))
    for time in times:
        left, right = (scene.render(time, shift).image for shift in (0, scene.camera.baseline))
        result = odometry.track(left, right=spoil(right), time=time)
    return odometry, result


def small_drive():
    scene = drive(20)
    scene.size, scene.camera = (184, 616), scene.camera.scaled(0.5, 0.5)
    return scene


def test_a_rig_whose_rows_are_misaligned_still_gives_true_depth():
    scene = small_drive()
    tilt = 0.6 + np.linspace(-0.8, 0.8, scene.size[1])
    _, result = follow(scene, [0, 0.1], spoil=lambda right: shifted(right, 0, tilt))
    true, known = scene.render(0.1).depth, result.depth > 0
    error = scene.camera.fx * scene.camera.baseline * (1 / result.depth[known] - 1 / true[known])
    assert known.mean() > 0.6 and np.median(np.abs(error)) < 0.13


@pytest.mark.slow
def test_a_constant_error_of_disparity_stops_stretching_the_path(monkeypatch):
    scene, times, stretches = small_drive(), np.arange(20) / 10, []
    true = np.linalg.norm((scene.pose(times[-1]) - scene.pose(times[10]))[:3, 3])
    for overstep in (0, calibration.OVER_RELAXATION):
        monkeypatch.setattr(calibration, "OVER_RELAXATION", overstep)
        poses = follow(scene, times, lambda right: shifted(right, -0.3))[0].poses()
        stretches.append(np.linalg.norm((poses[-1] - poses[10])[:3, 3]) / true - 1)
    assert stretches[0] > 0.02
    assert (
        abs(stretches[1]) < stretches[0] / 2
    )  # what a calibration would have hidden in the baseline remains


@pytest.mark.slow
def test_parallax_refines_a_keyframes_depths():
    scene, errors = small_drive(), []
    true = scene.render(0).depth

    def grainy(right):
        rng = np.random.default_rng(int(right.sum()))
        return (right + rng.normal(0, 4, right.shape[:2])[..., None]).clip(0, 255).astype(np.uint8)

    for count in (1, 6):
        odometry, _ = follow(scene, np.arange(count) / 10, spoil=grainy)
        points = odometry._localiser.keyframes.kept[0].samples[:, :3]
        u, v = (points @ scene.camera.matrix.T / points[:, 2:])[:, :2].round().astype(int).T
        errors.append(np.median(np.abs(1 / points[:, 2] - 1 / true[v, u])))
    assert errors[1] < 0.975 * errors[0]
