"""The solver and its test of observability, on rendered frames."""

import cv2
import numpy as np
import pytest
from tracking import SIZE, as_frame

from dynvo.direct.alignment import align
from dynvo.direct.observability import partial_information
from dynvo.direct.samples import select_samples
from dynvo.geometry.se3 import from_vector, inverse, to_vector
from dynvo.scenes.demo import room

SCENE = room([], size=SIZE)


def samples_of(frame):
    return select_samples(frame, np.ones(len(frame.points), np.float32))


@pytest.mark.parametrize(
    ("gain", "hidden"), [(1, 0), (0.5, 0), (1, 130)], ids=["plain", "darker", "occluded"]
)
def test_it_finds_the_true_motion_from_pixels_away(gain, hidden):
    first, second = SCENE.render(0), SCENE.render(0.2)
    image, depth = (gain * second.image).astype(np.uint8), second.depth.copy()
    image[:, :hidden], depth[:, :hidden] = first.image[::-1, :hidden], 1
    T_second_first = inverse(second.pose) @ first.pose
    start = from_vector(np.array([0.02, -0.02, 0.03, 0.008, 0.008, -0.01])) @ T_second_first
    samples = samples_of(as_frame(SCENE.camera, first.image, first.depth))
    found = align(samples, frame := as_frame(SCENE.camera, image, depth), start)
    np.testing.assert_allclose(to_vector(found.motion @ inverse(T_second_first)), 0, atol=0.002)
    assert partial_information(samples, frame, found.motion) is None


@pytest.mark.parametrize("blur", [0.1, 1.5], ids=["white noise", "blurred noise"])
@pytest.mark.parametrize(
    ("across", "down", "blind"),
    [(0, 0, [0, 1, 5]), (30, 0, [1]), (0, 30, [0]), (6, 6, [])],
    ids=["blank", "upright stripes", "level stripes", "faint checks"],
)
def test_a_wall_shows_the_directions_that_its_pattern_has(across, down, blind, blur):
    """Its depth gives the distance and two rotations. The rest must come from the pattern, not the noise."""
    rng, (v, u) = np.random.default_rng(0), np.indices(SIZE)

    def look():
        noise = cv2.GaussianBlur(rng.normal(size=SIZE), (0, 0), blur)
        image = 128 + across * np.sin(u / 2) + down * np.sin(v / 2) + 3 * noise / noise.std()
        return as_frame(SCENE.camera, image.astype(np.uint8), 2 + rng.normal(0, 0.003, SIZE))

    samples, frame = samples_of(look()), look()
    information = partial_information(samples, frame, align(samples, frame, np.eye(4)).motion)
    sigmas = (
        np.zeros(6) if information is None else np.sqrt(np.linalg.inv(information + np.eye(6)).diagonal())
    )
    assert np.flatnonzero(sigmas > 0.5).tolist() == blind
