"""How well each depth is known, against generated truth."""

import cv2
import numpy as np
import pytest
from tracking import SIZE, frames, track

from dynvo.depth.stereo import disparity, match
from dynvo.scenes.demo import room


def texture(shape, seed=0):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=shape), (0, 0), 1.5)
    return (120 + 170 * noise).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("near", [30, 70, 110])
def test_the_search_reaches_a_near_surface(instruction_set, near):
    right = texture((160, 376))
    left = np.vstack([np.roll(right[:100], 8, 1), np.roll(right[100:], near, 1)])
    found = disparity(left, right)
    assert np.mean(np.abs(found[108:, near + 8 :] - near) < 0.5) > 0.95
    assert np.mean(np.abs(found[:92, 16:] - 8) < 0.5) > 0.95


@pytest.mark.parametrize("period", [1, 12], ids=["a wire", "a façade"])
def test_a_match_that_repeats_along_its_row_has_a_large_sigma(instruction_set, period):
    right = texture((120, 240))
    right[60:] = np.tile(right[60:, :period], 240 // period)
    found, inflation = match(np.roll(right, 5, 1), right, 48)
    distinct, repeated = np.s_[10:40, 60:-10], np.s_[85:110, 60:-10]
    assert np.median(found[distinct]) == pytest.approx(5, abs=0.05)
    assert np.percentile(inflation[distinct], 90) < 1.3
    assert np.percentile(inflation[repeated], 25) > 5


@pytest.mark.slow
@pytest.mark.parametrize("sigma", [0.002, 0.008])
def test_a_sensors_noise_is_learnt(sigma):
    rng = np.random.default_rng(0)

    def noisy(k, image, depth):
        return image, 1 / (1 / depth + rng.normal(0, sigma, SIZE))

    learnt = track(room([], size=SIZE), frames(12), spoil=noisy).odometry._intake.source.noise.inverse_depth
    assert 1 < learnt / sigma < 2  # it is that of a difference of two depths
