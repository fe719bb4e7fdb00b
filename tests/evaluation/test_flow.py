"""The paper's metrics, and the script that reports them."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from benchmarks import flyingthings_folder, small_scene, true_motion

from dynvo.camera import Camera
from dynvo.datasets.pairs import Pair
from dynvo.evaluation.flow import EndPointErrors
from dynvo.scenes.sequence import render_sequence
from dynvo.scenes.unseen import unseen_pairs


@pytest.fixture(scope="module")
def script():
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "pipelines/score_flow.py")))


def test_the_metrics_by_hand():
    # The last four pixels are not scored: a hole, too far, no truth, and a flow of 300 pixels.
    depth = np.float32([[2, 2, 2, 2, 2, 300, 2, 2]])
    flow3d = np.zeros((1, 8, 3), np.float32)
    flow3d[0, :, 0] = [0.2, 0.2, 0.2, 0.2, 0.2, 0.2, np.nan, 6]
    pair = Pair([], [depth * (np.arange(8) != 4)], Camera(100, 100, 4, 0), depth, flow3d)
    flat, solid = np.full((1, 8, 2), 99.0), np.full((1, 8, 3), 99.0)
    flat[0, :4] = [[10, 0], [10, 0.5], [13, 4], [8.5, 0]]
    solid[0, :4] = [[0.2, 0, 0.04], [0.2, 0.06, 0], [0.2, 0, -0.08], [0.5, 0.4, 0]]
    errors = EndPointErrors()
    assert errors.means() == {}
    errors.add(pair, flat, solid)
    expected = {"epe_2d": 1.75, "under_1px": 0.5, "epe_3d": 0.17, "under_0.05": 0.25, "under_0.10": 0.75}
    assert errors.means() == pytest.approx(expected, abs=1e-5)


def test_a_static_sequences_truth_is_the_cameras_motion(script):
    camera = Camera(130, 130, 80, 60)
    scene = small_scene(size=(120, 160), camera=camera)
    (pair,) = script.static_pairs(render_sequence("room", scene, [0, 0.1]), None)
    first = scene.render(0)
    flow = true_motion(camera, first, scene.render(0.1))[2]
    np.testing.assert_allclose(pair.flow2d[first.labels == 0], flow[first.labels == 0], atol=1e-3)


@pytest.mark.slow
def test_an_unseen_scene_is_scored_cold_and_warm(script):
    pairs = unseen_pairs("room", 0, exact=True)
    assert (pairs[0].images[1] == pairs[1].images[0]).all()
    places = np.indices((640, 480), np.float32).T + pairs[1].flow2d
    later = cv2.remap(pairs[1].depths[1], places, None, cv2.INTER_LINEAR)
    assert np.median(np.abs(later - pairs[1].depths[0] - pairs[1].flow3d[..., 2])) < 1e-3

    table, flow = script.defaultdict(EndPointErrors), script.WarmFlow("lite", "cpu")
    script.score(table, "room", map(script.working, pairs), flow, warm=True, lead_in=True)
    methods = ["network, cold ×6", "network, warm ×1", "DIS"]
    assert list(table) == [("room", "320×240", method) for method in methods]
    assert all(errors.means()["under_0.05"] > 0.6 for errors in table.values())
    assert len({errors.means()["epe_2d"] for errors in table.values()}) == 3


def test_flyingthings_is_scored_on_its_test_split(script, tmp_path):
    flyingthings_folder(tmp_path, "TEST", frames=2)
    table = script.score_all(tmp_path, script.WarmFlow(device="cpu"), 3)
    assert [errors.pixels for errors in table.values()] == [3 * 54 * 96] * 2
    assert script.markdown(table).splitlines()[3].startswith("| FlyingThings3D | 96×54 | DIS | ")
