"""The pose graph, keyframes, submaps and relocalisation, against true poses."""

import numpy as np
from tracking import SIZE, as_frame

from dynvo.geometry.se3 import from_vector, inverse
from dynvo.localisation import keyframes as keyframes_module
from dynvo.localisation.keyframes import Keyframes, Query
from dynvo.localisation.pose_graph import PoseGraph
from dynvo.localisation.relocaliser import CONFIRMATIONS, Relocaliser
from dynvo.scenes.demo import room

SCENE = room([], size=SIZE)
GUESS = from_vector(np.array([0.3, -0.1, 0.2, 0.05, 0.2, 0]))  # T_new_old, by which a restart is wrong


def chain(count):
    """True poses, and a graph that links each to the two before it exactly."""
    poses, graph = from_vector(np.random.default_rng(0).normal(0, 0.1, (count, 6)).cumsum(0)), PoseGraph()
    for second in range(count):
        for first in range(max(second - 2, 0), second):
            graph.link(first, second, inverse(poses[first]) @ poses[second], 1e4 * np.eye(6))
    return poses, graph


def test_the_graph_brings_disturbed_poses_back():
    truth, graph = chain(12)
    poses = truth @ from_vector(
        np.random.default_rng(1).normal(0, 0.01, (12, 6)) * (np.arange(12) > 0)[:, None]
    )
    for _ in range(4):
        poses = graph.adjusted(poses, list(range(12)))
    np.testing.assert_allclose(poses, truth, atol=1e-5)


def test_a_revisit_does_not_tear_old_keyframes_from_later_ones():
    """The window holds 1 to 5, and a new keyframe that disagrees with them. Keyframe 6 stands outside it."""
    truth, graph = chain(31)
    error = from_vector(np.array([0.04, 0, 0, 0, 0, 0]))
    graph.link(5, 30, inverse(truth[5]) @ truth[30] @ error, 1e4 * np.eye(6))
    poses = graph.adjusted(truth, [1, 2, 3, 4, 5, 30])
    assert np.abs(inverse(poses[5]) @ poses[6] - inverse(truth[5]) @ truth[6]).max() < 0.008


def look(time, scene=SCENE):
    view = scene.render(time)
    frame = as_frame(scene.camera, view.image, view.depth, time)
    return Query(frame, np.ones(len(frame.points), np.float32), np.zeros(6)), view.pose


def test_the_least_recently_used_keyframe_makes_room(monkeypatch):
    monkeypatch.setattr(keyframes_module, "MAX_KEYFRAMES", 3)
    keyframes, looks = Keyframes(), [look(k / 10) for k in range(4)]
    for query, pose in looks[:3]:
        keyframes.add(query, pose, query.weights, 0)
    query, pose = looks[3]
    keyframes.revise(keyframes.match(keyframes.kept[:1], query, pose), query.weights)
    keyframes.add(query, pose, query.weights, 0)
    assert [keyframe.number for keyframe in keyframes.kept] == [0, 2, 3]
    np.testing.assert_array_equal(keyframes.T_world_keyframe, [pose for _, pose in looks])


def search(poses_and_queries):
    keyframes, (query, pose) = Keyframes(), look(0)
    keyframes.add(query, pose, query.weights, 0)
    query, pose = look(0.4)
    keyframes.add(query, GUESS @ pose, query.weights, 1)
    relocaliser = Relocaliser(keyframes)
    return keyframes, [relocaliser.search(query, pose, 1, np.eye(6)) for query, pose in poses_and_queries]


def test_an_old_submap_is_joined_once_several_frames_agree():
    looks = [look(0.5 + k / 30) for k in range(CONFIRMATIONS)]
    keyframes, (*waiting, (submap, match)) = search((query, GUESS @ pose) for query, pose in looks)
    assert not any(waiting) and submap == 0
    np.testing.assert_allclose(match.T_world_camera, looks[-1][1], atol=0.005)
    keyframes.join(1, 0, match.T_world_camera @ inverse(GUESS @ looks[-1][1]))
    np.testing.assert_allclose(keyframes.T_world_keyframe[1], SCENE.pose(0.4), atol=0.005)
    assert keyframes.submaps.tolist() == [0, 0]


def test_a_place_that_shows_in_single_frames_is_not_taken():
    other = room([], size=SIZE, seed=1)
    looks = [look(0.5 + k / 30, other if k % 2 else SCENE) for k in range(6)]
    assert not any(search((query, GUESS @ pose) for query, pose in looks)[1])
