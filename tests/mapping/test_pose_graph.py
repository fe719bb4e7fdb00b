"""The solver and the drift along links, against generated truth."""

from itertools import accumulate

import numpy as np
from scipy.spatial.transform import Rotation

from dynvo.geometry.se3 import from_vector, inverse, to_vector
from dynvo.localisation.covisibility import Covisibility, Link
from dynvo.localisation.keyframes import Keyframes
from dynvo.mapping.pose_graph import PoseGraph

COUNT = 40
STEP = from_vector(np.array([0, 0, 1, 0, 2 * np.pi / COUNT, 0]))
RING = np.array([np.linalg.matrix_power(STEP, n) for n in range(COUNT)])
SIGMAS = np.array([0.002, 0.004, 0.02, 0.001, 0.004, 0.002])


def link(first, second, error=(0,) * 6):
    measured = from_vector(np.array(error, float)) @ inverse(RING[first]) @ RING[second]
    return Link(measured, np.diag(SIGMAS**-2), 1.0, 1.0)


def chained(links):
    return np.array(
        list(accumulate((one.T_first_second for one in links.values()), np.matmul, initial=np.eye(4)))
    )


def converge(graph):
    for _ in range(20):
        sum(graph.step())
    assert graph.has_converged


def solved(start, links, loop=None, downs=None):
    graph = PoseGraph()
    graph.add_poses(range(COUNT), start)
    graph.add_links(loop or {}, robust=False)
    graph.add_links(links)
    graph.hold_origin(0, downs or {})
    converge(graph)
    return graph.poses()


def worst(poses):
    return np.linalg.norm((poses - RING)[:, :3, 3], axis=1).max()


def test_a_loop_takes_out_a_steady_drift():
    links = {(n, n + 1): link(n, n + 1, [0, 0, 0, 0, 0.005, 0]) for n in range(COUNT - 1)}
    poses = solved(chained(links), links, {(0, COUNT - 1): link(0, COUNT - 1)})
    assert worst(chained(links)) > 1 and worst(poses) < 0.05
    assert np.allclose(poses[0], np.eye(4), atol=1e-9)


def test_a_false_link_is_outvoted():
    links = {(n, n + gap): link(n, n + gap) for gap in (1, 2) for n in range(COUNT - gap)}
    assert worst(solved(RING, links | {(5, 8): link(5, 8, [1, 0, 1, 0, 0.3, 0])})) < 0.05


def test_a_problem_in_parts_has_the_same_solution():
    rng, covisibility, graph = np.random.default_rng(0), Covisibility(), PoseGraph()
    for first in range(COUNT):
        for gap in (1, 3):
            pair = tuple(sorted((first, (first + gap) % COUNT)))
            covisibility.add(pair, link(*pair, rng.normal(0, SIGMAS)))
    for numbers, links in covisibility.in_parts(0, COUNT, 10):
        graph.add_poses(numbers, RING)
        graph.add_links(links)
    graph.hold(0)
    assert max(graph.step()) < 15
    converge(graph)
    np.testing.assert_allclose(graph.poses(), solved(RING, covisibility.links), atol=1e-6)


def test_a_singular_problem_is_damped():
    links, graph = {(n, n + 1): link(n, n + 1) for n in range(COUNT - 1)}, PoseGraph()
    graph.add_poses(range(COUNT), RING @ from_vector(np.random.default_rng(0).normal(0, 0.01, (COUNT, 6))))
    graph.add_links(links)  # and nothing is held
    converge(graph)
    assert worst(inverse(graph.poses()[0]) @ graph.poses()) < 0.001


def test_gravity_takes_out_a_drift_in_tilt_and_leaves_the_origin():
    errors = [np.append(np.zeros(3), pose[:3, :3].T @ [0.01, 0, 0]) for pose in RING]
    wide = np.diag(np.repeat([1e4, 2e3], 3))
    links = {(n, n + 1): link(n, n + 1, errors[n])._replace(information=wide) for n in range(COUNT - 1)}
    downs = {n: pose[:3, :3].T @ [0, 0.8, 0.6] for n, pose in enumerate(RING)}
    poses = solved(chained(links), links, downs=downs)
    tilts = [
        Rotation.from_matrix(p[-1, :3, :3] @ RING[-1, :3, :3].T).magnitude() for p in (chained(links), poses)
    ]
    assert tilts[0] > 0.3 and tilts[1] < 0.04 and np.allclose(poses[0], np.eye(4), atol=1e-9)


def test_the_covariance_along_the_shortest_path_is_that_of_its_drift():
    rng, graph = np.random.default_rng(0), Covisibility()
    for n in range(COUNT - 1):
        graph.add((n, n + 1), link(n, n + 1))
    graph.add((0, COUNT - 1), link(0, COUNT - 1))
    covariance, poses = graph.covariance(12, 0, inverse(RING[12]) @ RING), np.eye(4)
    for _ in range(12):
        poses = poses @ from_vector(rng.normal(0, SIGMAS, (2000, 6))) @ STEP
    errors = to_vector(inverse(RING[12]) @ poses) @ np.linalg.cholesky(np.linalg.inv(covariance))
    assert np.allclose(np.cov(errors.T), np.eye(6), atol=0.15)
    assert {number: length for length, number, _ in graph.nearest(2)}[COUNT - 2] == 4


def test_contraction_leaves_a_sparse_graph_with_the_same_poses_and_its_loop():
    keyframes, kept = Keyframes(), range(0, COUNT, 4)
    keyframes.inverse_depths, keyframes.kept = np.full(COUNT, 0.2), dict.fromkeys(kept)
    for first in range(COUNT):
        for second in (first + 1) % COUNT, (first + 2) % COUNT, (first + 3) % COUNT:
            keyframes.graph.add(pair := (min(first, second), max(first, second)), link(*pair))
    keyframes.T_world_keyframe = RING
    keyframes.graph.add((0, 1), link(0, 1, (0.5, 0, 0, 0, 0, 0)))  # which the others have outvoted
    dropped = [number for number in range(COUNT) if number not in kept]
    while crowded := [n for n in dropped if len(keyframes.graph.neighbours(n)) > 1]:
        keyframes.contract(crowded[0])
    assert COUNT <= len(keyframes.graph.links) < 1.2 * COUNT  # of 3 * COUNT; a tree would have fewer
    start = from_vector(np.random.default_rng(0).normal(0, 0.01, (COUNT, 6))) @ RING
    start[0] = RING[0]
    assert worst(solved(start, keyframes.graph.links)) < 1e-6
