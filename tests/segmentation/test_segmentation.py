"""Clusters and motion evidence, from a generated scene's true scene flow."""

import numpy as np
import pytest
from scipy.ndimage import minimum_filter
from tracking import SIZE, as_frame, box

from dynvo.direct.frame import Frame
from dynvo.direct.noise import Noise
from dynvo.direct.samples import select_samples
from dynvo.geometry.pinhole import orbit, project
from dynvo.geometry.se3 import from_vector, to_field
from dynvo.imaging.filters import blur, local_contrast, to_grey
from dynvo.imaging.grid import CELL, CENTRE
from dynvo.runtime.native import kernels
from dynvo.sceneflow.maps import Step
from dynvo.scenes.demo import room
from dynvo.segmentation.clusters import Clusters, rigid_clusters
from dynvo.segmentation.evidence import Evidence
from dynvo.segmentation.flow import Flow
from dynvo.segmentation.prediction import Prediction
from dynvo.segmentation.static import StaticMemory
from dynvo.segmentation.warm_start import WarmStart

SCENE = room(
    [box((-0.7, 0, 2), (1.2, 0, 0), (0.7, 1.5, 0.3)), box((0.7, 0, 2.2), (-1, 0, 0), (0.7, 1.5, 0.3))],
    size=SIZE,
)
VIEWS = [SCENE.render(time) for time in (0, 1 / 30)]
GREYS = [blur(to_grey(view.image)) for view in VIEWS]
PREVIOUS, FRAME = (
    Frame(grey, 1 / view.depth, local_contrast(grey), SCENE.camera, Noise(0.002, 0.35, False), k / 30)
    for k, (view, grey) in enumerate(zip(VIEWS, GREYS, strict=True))
)
MOTIONS = VIEWS[1].motions_to(VIEWS[0])[FRAME.at_centres(VIEWS[1].parts)]
LABELS = FRAME.at_centres(VIEWS[1].labels)
WORLD = MOTIONS[LABELS.argmin()]


def flow_of(motions):
    u, v, inverse_depth = project(SCENE.camera, motions, FRAME.points[:, None])[..., 0].T
    target = np.column_stack([(u - CENTRE) / CELL, (v - CENTRE) / CELL, inverse_depth])
    ones = np.ones_like(target)
    return Flow(Step(to_field(motions), target, ones, ones, None), 1, FRAME, PREVIOUS)


@pytest.mark.parametrize("label", [0, 1, 2], ids=["the world", "one box", "the other"])
def test_each_rigid_body_is_a_cluster(label):
    motions, members = rigid_clusters(flow_of(MOTIONS), np.eye(4))
    own = LABELS == label  # noqa: SIM300
    best = members[:, own].mean(1).argmax()
    assert np.mean((members[best] > 0.5) == own) > 0.99
    found, true = (
        project(SCENE.camera, m, FRAME.points[own]) for m in (motions[best], MOTIONS[own.argmax()])
    )
    np.testing.assert_allclose(found, true, atol=0.1)


def test_cells_are_eroded_and_tallied():
    members, (belief, confidence) = np.split(np.random.default_rng(0).random((5, len(LABELS)), "f"), [3])
    kernels.erode_cells(FRAME.view, belief, eroded := np.empty_like(belief))
    np.testing.assert_array_equal(eroded, minimum_filter(belief.reshape(FRAME.grid), 3).ravel())

    traced, sums = LABELS == 0, np.empty((3, 4))
    kernels.tally_clusters(FRAME.view, members, traced, belief, confidence, 0.4, sums)
    votes = members * belief * np.sqrt(confidence) / np.maximum(FRAME.cells[2], 0.4)
    scores = [v.sum() ** 2 * np.cov(FRAME.cells[:2], aweights=v, ddof=0).trace() for v in votes]
    due = members.sum(1), members @ traced, members @ (traced * belief), scores
    np.testing.assert_allclose(sums.T, due, rtol=1e-3)


def test_the_evidence_marks_the_movers():
    moves = Evidence(flow_of(MOTIONS), WORLD, np.ones(len(LABELS), np.float32)).moves
    assert moves[LABELS > 0].mean() > 0.7
    assert moves[LABELS == 0].max() == 0


def test_pixels_refute_a_flow_that_is_wrong():
    wrong = np.tile(WORLD, (len(LABELS), 1, 1))
    wrong[::5, 0, 3] += 0.08
    evidence = Evidence(flow_of(wrong), WORLD, np.ones(len(LABELS), np.float32))
    static = LABELS[::5] == 0
    assert np.median(evidence.residual_norm[::5][static]) > 4
    assert evidence.moves[::5][static].mean() < 0.1


def test_inertia_tells_a_turn_from_a_shift_that_the_flow_took_it_for():
    gap = ((LABELS == 0) & (np.abs(FRAME.cells[0] - 160) < 40) & (FRAME.cells[1] < 110)).astype(np.float32)
    wrong = WORLD @ orbit(FRAME.points[gap > 0], np.array([0.4, 0, 0]))
    flow, clusters = flow_of(np.tile(wrong, (len(gap), 1, 1))), Clusters(wrong[None], gap[None])
    turned = WORLD @ from_vector(np.array([0, 0, 0, 0, 0.1, 0]))  # only its translation is right
    errors = []
    for reliable in (False, True):
        memory = StaticMemory(FRAME)
        memory.belief = gap
        world = memory.choose(flow, clusters, Prediction(turned, np.full(2, np.inf), reliable, False, turned))
        errors.append(np.linalg.norm((world.alignment.motion - WORLD)[:3, 3]))
    assert errors[0] > 0.05 and errors[1] < 0.01


def checked_guess(step, frame=FRAME, binding=False):
    start, still = WarmStart(), PREVIOUS.at_centres(VIEWS[0].labels) == 0
    start.remember(flow_of(MOTIONS), WORLD, LABELS > 0, select_samples(PREVIOUS, still.astype(np.float32)))
    return start.checked(Prediction(step, np.full(2, np.inf), True, binding, step), frame).guess


@pytest.mark.parametrize("error", [(0, 0, 0, 0.02, -0.02, 0.01), (0.03, 0.02, -0.03, 0, 0.01, 0)])
def test_the_images_correct_a_prediction_that_is_pixels_off(error):
    wrong = WORLD @ from_vector(np.array(error))
    misses = [
        np.median(
            np.hypot(
                *(project(SCENE.camera, m, FRAME.points) - project(SCENE.camera, WORLD, FRAME.points))[:2]
            )
        )
        for m in (wrong, checked_guess(wrong))
    ]
    assert misses[0] > 4 and misses[1] < 0.3


def test_a_prediction_stands_if_it_is_an_imus_or_the_view_has_changed():
    wrong = WORLD @ from_vector(np.array([0, 0, 0, 0, 0.02, 0]))
    other = as_frame(SCENE.camera, VIEWS[1].image[::-1].copy(), VIEWS[1].depth)
    assert checked_guess(wrong, binding=True) is wrong
    assert checked_guess(wrong, other) is wrong
