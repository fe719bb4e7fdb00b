"""Movers' masks, identities and motions, on generated scenes."""

import numpy as np
import pytest
import torch
from tracking import SIZE, box, frames, track

from dynvo import Odometry
from dynvo.imaging.lens import Lens
from dynvo.pipeline import track_sequence
from dynvo.results import load_results
from dynvo.results.cloud import StaticMap
from dynvo.sceneflow import weights
from dynvo.sceneflow.network import Raft3D
from dynvo.scenes import demo_scene
from dynvo.scenes.demo import room
from dynvo.scenes.scene import Body, Path
from dynvo.scenes.sequence import render_sequence
from dynvo.scenes.things import block
from dynvo.scenes.trials import TRIPOD, drive, swarm

pytestmark = pytest.mark.slow


def ids(run, mover, ks):
    return {getattr(run.on(k, mover), "id", None) for k in ks}


def test_a_walker_a_trolley_and_a_ball_are_one_object_each():
    run = track(demo_scene(size=SIZE), frames(85))
    assert {mover.id for result in run.results for mover in result.objects} == {1, 2, 3}  # they cross
    found = [ids(run, mover, range(15, 40)) for mover in (1, 2, 3)]
    assert sorted(map(sorted, found)) == [[1], [2], [3]]
    assert {len(result.objects) for result in run.results[15:40]} == {3}
    assert np.mean([run.iou(k) for k in range(15, 40)]) > 0.75


def test_the_frames_before_a_mover_is_proven_are_filled_in_later(tmp_path):
    sequence = render_sequence("box", room([box((-0.6, 0, 3), (0.9, 0, 0))], size=SIZE), frames(10))
    live = []
    track_sequence(
        sequence, Odometry(sequence.camera), tmp_path, on_frame=lambda r: live.append(len(r.objects))
    )
    rows = load_results(tmp_path).objects
    assert rows.frame.tolist() == list(range(rows.frame.min(), 10))
    assert rows.frame.min() < live.index(1)
    np.testing.assert_allclose(rows.speed, 0.9, atol=0.15)


def test_a_static_room_has_no_objects_even_with_a_shadow_sliding_over_it():
    def shade(k, image, depth):
        image[40:120, 40 + 4 * k : 100 + 4 * k] //= 2
        return image, depth

    assert not any(result.objects for result in track(room([], size=SIZE), frames(30), spoil=shade).results)


def test_motion_velocity_and_box():
    heading = np.array([0.8, 0, 0.6])
    scene = room(
        [box((-0.8, 0, 3), 0.9 * heading, (0.5, 0.9, 1), rotation=(0, np.arcsin(0.8), 0))], size=SIZE
    )
    run = track(scene, frames(25))
    found, (before, now) = run.on(24, 1), (run.world @ view.movers[1] for view in run.views[-2:])
    np.testing.assert_allclose(found.velocity, run.velocity(24, 1), atol=0.06)
    np.testing.assert_allclose(found.motion @ before, now, atol=0.003)
    np.testing.assert_allclose(found.axes, now[:3, :3], atol=0.1)
    np.testing.assert_allclose(found.size, [0.5, 0.9, 1], atol=0.25)
    np.testing.assert_allclose(found.centre, (now @ [0, -0.45, 0, 1])[:3], atol=0.15)
    rows, columns = np.nonzero(run.views[24].labels)
    np.testing.assert_allclose(found.box, [columns.min(), rows.min(), columns.max(), rows.max()], atol=8)


def test_the_speeds_of_eight_movers():
    run = track(room(swarm(8), size=SIZE), frames(25))
    errors = np.array(
        [
            [run.on(k, mover).speed / np.linalg.norm(run.velocity(k, mover)) - 1 for k in range(12, 25)]
            for mover in range(1, 9)
        ]
    )
    errors = np.sort(np.abs(errors).mean(1))
    assert errors[:6].mean() < 0.04
    assert errors[6:].max() < 0.5  # two boxes come so close that they are tracked as one


def test_identity_holds_behind_a_screen():
    screen = Body(Path((0, 0, 2.2)), block(0.85, 2, 0.1), 0.01)
    run = track(room([screen, box((-1.2, 0, 3.2), (0.8, 0, 0), (0.4, 1.2, 0.3))], TRIPOD, SIZE), frames(85))
    assert sum(not view.labels.any() for view in run.views) >= 30
    assert ids(run, 1, [8, 84]) == {1}


def test_a_mover_that_shows_on_both_sides_of_a_post_is_one():
    post = Body(Path((0, 0, 2.2)), block(0.3, 2, 0.1), 0.01)
    run = track(room([post, box((-0.9, 0, 3.2), (0.9, 0, 0), (0.9, 0.8, 0.3))], TRIPOD, SIZE), frames(55))
    assert {mover.id for result in run.results for mover in result.objects} == {1}
    assert run.iou(35) > 0.7


def test_identities_hold_through_a_crossing():
    movers = [
        box((-0.8, 0, 2.8), (1, 0, 0), (0.4, 1.4, 0.3)),
        box((0.8, 0, 3.3), (-1, 0, 0), (0.4, 1.4, 0.3)),
    ]
    run = track(room(movers, TRIPOD, SIZE), frames(48))
    assert sorted(map(sorted, (ids(run, mover, [8, 47]) for mover in (1, 2)))) == [[1], [2]]


def test_a_mover_that_stops_keeps_its_id_at_speed_0():
    paces = np.concatenate(
        [np.ones(20), np.linspace(1, 0, 8), np.zeros(30), np.linspace(0, 1, 8), np.ones(6)]
    )
    run = track(room([box((-0.6, 0, 3), (0.8, 0, 0))], size=SIZE), np.cumsum(paces) / 30, frames(len(paces)))
    assert ids(run, 1, range(8, len(paces))) == {1}
    assert {run.on(k, 1).speed for k in range(42, 58)} == {0}
    assert run.on(len(paces) - 1, 1).speed > 0.6


def test_two_cars_side_by_side_are_two_and_parked_ones_are_none():
    run = track(drive(20), np.arange(12) / 10)
    ahead = sorted(run.views[0].movers)[-2:]
    assert sorted(len(ids(run, mover, range(4, 12)) - {None}) for mover in ahead) == [1, 1]
    assert run.on(11, ahead[0]).id != run.on(11, ahead[1]).id
    for view, result in zip(run.views, run.results, strict=True):
        assert all(np.mean(view.labels[result.labels == mover.id] > 0) > 0.5 for mover in result.objects)


def test_fast_movers_need_the_trained_network(tmp_path):
    """An untrained one keeps its Lucas-Kanade step, which follows a pixel or two a frame."""
    torch.manual_seed(0)
    weights.save(Raft3D(weights.load("lite").architecture), tmp_path / "random.safetensors", {})
    scene = room([box((-1.5, 0, 3), (5, 0, 0))], size=SIZE)
    trained, untrained = (
        track(scene, frames(12), weights=name).on(11, 1)
        for name in ("lite", str(tmp_path / "random.safetensors"))
    )
    assert trained.speed == pytest.approx(5, abs=0.2)
    assert untrained is None or abs(untrained.speed - 5) > 2


def test_a_bonnet_is_no_object_and_a_car_that_leads_at_our_speed_is_one():
    ahead, bonnet = (
        Body(Path(place, velocity=(0, 0, 1.2)), block(*size), 0.005)
        for place, size in (((0, 0, 3), (0.8, 0.9, 0.5)), ((0, -1.05, 0.8), (1.5, 0.1, 0.6)))
    )
    run = track(room([ahead, bonnet], Path((0, -1.4, 0), velocity=(0, 0, 1.2)), SIZE), frames(20))
    assert np.mean(run.views[-1].labels == 2) > 0.1
    assert [mover.id for mover in run.results[-1].objects] == [run.on(19, 1).id]


def test_the_map_has_no_ghost_of_a_mover_that_first_stood_still():
    scene = room([box((-0.5, 0, 3), (1, 0, 0))], TRIPOD, SIZE)
    run = track(scene, (frames(75) - 0.5).clip(0), frames(75))
    cloud = StaticMap(Lens(scene.camera, SIZE, 90_000))
    for view, result in zip(run.views, run.results, strict=True):
        cloud.add(view.image, result)
    vertices = cloud.vertices(run.views[0].pose @ run.odometry.poses())  # in the scene's axes
    assert np.mean(np.abs(vertices.z - 5.9) < 0.03) > 0.3  # the far wall
    assert not (
        (np.abs(vertices.z - 3) < 0.3) & (vertices.y < -0.15) & (vertices.y > -1) & (np.abs(vertices.x) < 2)
    ).any()
