"""Alignment against keyframes, where one plane fills the view and rotation trades for translation."""

import numpy as np
from tracking import SIZE, as_frame

from dynvo.direct.alignment import COARSE_TO_FINE, CORRELATION_FACTOR, FINE, MEASURE_ONLY
from dynvo.geometry.se3 import from_vector
from dynvo.localisation.keyframe import Query
from dynvo.localisation.keyframes import ONE_VISIT, Keyframes
from dynvo.localisation.uncertainty import sandwich_covariance
from dynvo.scenes.demo import room

SCENE = room([], size=SIZE)


def query(image, depth):
    frame = as_frame(SCENE.camera, image.astype(np.uint8), depth)
    return Query(frame, np.ones(len(frame.points), np.float32), np.zeros(6))


def match_from(first, second, start, passes=COARSE_TO_FINE):
    keyframes = Keyframes()
    return keyframes, keyframes.match(
        [keyframes.add(first, np.eye(4), first.weights, 0)], second, start, passes=passes
    )


def test_depth_leads_out_of_an_orbit_round_a_wall():
    wall = query(SCENE.render(0).image, np.full(SIZE, 2.0))
    orbit = from_vector(np.array([-2 * np.sin(0.3), 0, 2 - 2 * np.cos(0.3), 0, 0.3, 0]))
    keyframes, stuck = match_from(wall, wall, orbit, FINE)
    assert np.linalg.norm(stuck.T_world_camera[:3, 3]) > 0.1
    np.testing.assert_allclose(
        keyframes.match_afresh(stuck.keyframes[0], wall, orbit).T_world_camera, np.eye(4), atol=0.002
    )


def test_a_link_to_an_earlier_visit_leaves_an_orbit_that_tracking_is_stuck_in():
    wall = query(SCENE.render(0).image, np.full(SIZE, 2.0))
    orbit = from_vector(np.array([-2 * np.sin(0.08), 0, 2 - 2 * np.cos(0.08), 0, 0.08, 0]))
    keyframes, stuck = match_from(wall, wall, orbit, MEASURE_ONLY)
    for _ in range(ONE_VISIT):
        own = keyframes.add(wall, orbit, wall.weights, 0).number
    link = keyframes.measure_links(stuck, own)[0, own]
    np.testing.assert_allclose(link.T_first_second, np.eye(4), atol=0.002)


def test_a_link_along_stripes_is_far_less_sure_than_the_solver_says():
    rng = np.random.default_rng(0)
    stripes = rng.uniform(60, 200, SIZE[0] // 8).repeat(8)[:, None]
    looks = [query(stripes + rng.normal(0, 4, SIZE), np.full(SIZE, 1.0)) for _ in range(2)]
    _, match = match_from(*looks, from_vector(np.array([0.03, 0, 0, 0, 0, 0])))
    claimed = match.alignment.information.diagonal() / CORRELATION_FACTOR
    shares = np.linalg.inv(sandwich_covariance(match)).diagonal() / claimed
    assert match.T_world_camera[0, 3] > 0.02  # it cannot tell
    assert shares[0] < 0.1 and shares[1] > 0.3
