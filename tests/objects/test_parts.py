"""Grouping, masks and smoothing, against what they must give by construction."""

import numpy as np
import pytest
from scipy import ndimage

from dynvo import Camera
from dynvo.direct.frame import Frame
from dynvo.direct.noise import Noise
from dynvo.imaging.filters import blur, fill_holes
from dynvo.imaging.lens import Lens
from dynvo.objects import masks
from dynvo.objects.grouping import Parts
from dynvo.objects.smoothing import smooth
from dynvo.objects.tracks import NONE, STATE, Moment
from dynvo.segmentation.surfaces import Surfaces

CAMERA = Camera(300, 300, 159.5, 119.5)
V, U = np.indices((240, 320))


def frame_of(image, depth):
    inverse_depth, grey = np.where(depth > 0, 1 / depth.clip(0.1), 0).astype(np.float32), blur(image)
    return Frame(grey, fill_holes(inverse_depth), grey, CAMERA, Noise(0.002, 0.35, False), 0)


WALL = frame_of(np.zeros(U.shape, np.uint8), np.ones(U.shape))


def parts_of(moving, links, claims=np.empty((30, 40, 0))):  # noqa: B008
    links, claims = (
        np.reshape(values, (1200, -1) if values.size else (1200, 0)).astype(np.float32)
        for values in (links, claims)
    )
    return Parts(WALL, moving.ravel(), links, claims, None).of_cell.reshape(30, 40)


@pytest.mark.parametrize("seed", range(5))
def test_with_sure_links_parts_are_connected_components(seed):
    moving = np.random.default_rng(seed).random((30, 40)) < 0.55
    found, (true, count) = parts_of(moving, np.full((1200, 2), 3)), ndimage.label(moving)
    assert len(set(zip(found[moving], true[moving], strict=True))) == count == found.max() + 1


def test_one_wrong_link_joins_no_two_bodies():
    links = np.full((30, 40, 2), 3)
    links[:, 19, 0], links[7, 19, 0] = -1, 2
    found = parts_of(np.ones((30, 40), bool), links)
    assert len(np.unique(found[:, :20])) == len(np.unique(found[:, 20:])) == found.max() == 1


def test_claims_part_bodies_that_touch_and_a_few_wrong_ones_part_nothing():
    left, rng = np.indices((30, 40))[1] < 20, np.random.default_rng(0)
    claims = np.where(np.dstack([left, ~left]), 3, -3)
    claims[2::5, 2::5] *= -1
    found = parts_of(np.ones((30, 40), bool), rng.uniform(1, 3, (30, 40, 2)), claims)
    assert found.max() == 1
    assert np.mean(found == left) in (pytest.approx(0, abs=0.02), pytest.approx(1, abs=0.02))


def pixels_of(frame, body, ground=(0, 0, 0)):
    rows = np.where(frame.at_centres(body), 0, NONE)
    return masks.label_pixels(Moment(frame, 0, np.eye(4), np.eye(4), rows, ground))


def test_a_mask_follows_the_depths_edges_and_leaves_out_a_sensors_shadow(instruction_set):
    ball = np.hypot(U - 150, V - 110) < 45
    shadow, speck = np.roll(ball, 6, 1) & ~ball, np.hypot(U - 150, V - 110) < 5
    pixels = pixels_of(frame_of(np.zeros(U.shape, np.uint8), np.where(ball, 2.0, 4) * ~shadow * ~speck), ball)
    np.testing.assert_array_equal(pixels == 0, ball)


def test_a_mask_reaches_the_feet_and_leaves_the_floor(instruction_set):
    floor = 300 * 0.8 / np.maximum(V - 119.5, 30)
    leg = (np.abs(U - 163) < 10) & (floor > 2.5)
    found = (
        pixels_of(frame_of(np.zeros(U.shape, np.uint8), np.where(leg, 2.5, floor)), leg, (0, 1 / 0.8, 0)) == 0
    )
    assert (found != leg)[:208].sum() == 0
    assert (found != leg).sum() < 80


def test_a_floor_is_the_ground_and_a_walls_top_edge_is_none():
    black, belief = np.zeros(U.shape, np.uint8), np.ones(1200, np.float32)
    floor = Surfaces(frame_of(black, 300 * 0.8 / np.maximum(V - 119.5, 30)), belief)
    np.testing.assert_allclose(floor.plane, (0, 1 / 0.8, 0), atol=0.02)
    assert Surfaces(frame_of(black, np.where(V > 150, 2.5, 6)), belief).plane == (0, 0, 0)


@pytest.mark.parametrize("distortion", [None, (-0.3, 0.1, 0, 0)])
@pytest.mark.parametrize("factor", [1, 2, 5])
def test_runs_are_the_working_pixels_enlarged(factor, distortion):
    camera = Camera(*CAMERA.scaled(factor, factor).intrinsics, distortion=distortion)
    lens = Lens(camera, (240 * factor + 1, 320 * factor + 3), U.size)
    blobs = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=U.shape), 12)
    pixels = (np.digitize(blobs, [0.01, 0.03]) - 1).astype(np.int32)
    lengths, rows = masks.encode(WALL, lens, pixels)
    assert (
        np.mean(rows.repeat(lengths) != pixels.take(lens.way_back).ravel()) < 1e-3 * bool(distortion) + 1e-9
    )


def test_runs_follow_the_full_size_images_edges():
    v, u = np.indices((960, 1280))
    ball, lens = np.hypot(u - 600, v - 450) < 170, Lens(CAMERA.scaled(4, 4), u.shape, U.size)
    image = np.where(ball, 200, 60).astype(np.uint8)
    frame, pixels = frame_of(lens.image(image), np.ones(U.shape)), lens.depth(ball).astype(np.int32) - 1
    coarse, fine = (
        np.sum((rows.repeat(lengths) == 0) != ball.ravel())
        for lengths, rows in (masks.encode(frame, lens, pixels, guide) for guide in (None, image))
    )
    assert fine < 0.2 * coarse


@pytest.mark.parametrize("rate", [0.5, 4], ids=["a car", "a ball"])
def test_smoothing_halves_the_error_of_velocity_and_drops_outliers(rate):
    rng, states = np.random.default_rng(0), np.zeros(150, STATE)
    states["time"] = times = np.arange(150) / 30
    states["centre"], states["extent"], states["variance"] = np.sin(rate * times)[:, None] / rate, 1, 0.1
    true = np.cos(rate * times)[:, None]
    states["measured"][:, :3] = true + rng.normal(0, 0.2, (150, 3)) + 5 * (np.arange(150) % 30 == 9)[:, None]
    states["middle"] = centres = states["centre"].copy()
    smooth(states, np.full((150, 3), -5))
    assert np.std(states["velocity"] - true) < 0.11
    np.testing.assert_allclose(states["centre"], centres, atol=0.05)


def test_a_far_movers_range_halves_the_error_of_its_speed_along_the_ray():
    rng, states = np.random.default_rng(0), np.zeros(60, STATE)
    states["time"] = times = np.arange(60) / 10
    states["centre"][:, 2], states["extent"], states["variance"] = 25 + 7 * times, 2, 4
    states["middle"] = states["centre"] + rng.normal(0, (0.05, 0.05, 0.2), (60, 3))
    states["measured"][:, 2] = 8.5 + rng.normal(0, 0.5, 60)
    smooth(states, np.outer(7 * times, (0, 0, 1)))
    assert np.abs(states["velocity"] - (0, 0, 7)).mean(0).max() < 0.75
