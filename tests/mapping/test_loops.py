"""The check over several frames, on a localiser that is given its poses."""

import numpy as np
from tracking import SIZE, as_frame

from dynvo.geometry.se3 import from_vector
from dynvo.localisation.keyframe import Query
from dynvo.localisation.localiser import Localiser
from dynvo.mapping.loops import CONFIRMATIONS, LoopDetector
from dynvo.scenes.demo import room

SCENE = room([], size=SIZE)
GUESS = from_vector(np.array([0.3, -0.1, 0.2, 0.05, 0.2, 0]))  # T_new_old, by which a restart is wrong


def search(looks, sigma=1, guess=GUESS):
    """One keyframe in submap 0, one in submap 1, and then these pairs of a scene and a time."""
    localiser = Localiser(True, None)
    detector, found = LoopDetector(localiser, True), []
    for k, (scene, time) in enumerate([(SCENE, 0), (SCENE, 0.4), *looks]):
        view = scene.render(time)
        frame = as_frame(scene.camera, view.image, view.depth, time)
        belief, pose = np.ones(len(frame.points), np.float32), guess @ view.pose if k else view.pose
        if k == 0:
            localiser.begin(frame, 0 * belief, None)
        if k == 1:
            localiser.submaps.start(pose, sigma**2 * np.eye(6))
        localiser.query = Query(frame, belief, np.zeros(6))
        localiser.fix = localiser.fix._replace(T_world_camera=pose)
        if k < 2:
            localiser.keep(belief)
            detector.follow()
        else:
            found.append(detector.search(belief))
    return found


def test_an_old_submap_is_found_once_several_frames_agree():
    times = 0.5 + np.arange(CONFIRMATIONS) / 30
    *waiting, match = search([(SCENE, time) for time in times])
    assert not any(waiting)
    np.testing.assert_allclose(match.T_world_camera, SCENE.pose(times[-1]), atol=0.005)


def test_a_place_that_the_camera_can_hardly_have_reached_takes_longer():
    found = search([(SCENE, 0.5 + k / 30) for k in range(10)], sigma=0.001)
    assert found[-1] and not any(found[:-1])


def test_a_place_that_it_cannot_have_reached_is_a_twin():
    far = from_vector(np.array([6.0, 0, 0, 0, 0, 0]))
    assert not any(search([(SCENE, 0.5 + k / 30) for k in range(10)], sigma=0.001, guess=far))


def test_a_place_that_shows_in_single_frames_is_not_taken():
    other = room([], size=SIZE, seed=1)
    assert not any(search([(other if k % 2 else SCENE, 0.5 + k / 30) for k in range(8)]))
