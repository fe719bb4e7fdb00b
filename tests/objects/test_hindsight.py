"""What the end of a run knows of each frame."""

import numpy as np
import pytest
from tracking import SIZE, box, frames, track

from dynvo import Odometry
from dynvo.geometry.se3 import from_vector
from dynvo.objects import ObjectTracker
from dynvo.result import STATIC, UNKNOWN
from dynvo.scenes.demo import room
from dynvo.scenes.scene import Body, Path
from dynvo.scenes.things import block
from dynvo.scenes.trials import TRIPOD

pytestmark = pytest.mark.slow


def test_masks_agree_with_the_rows_from_the_first_frame_on():
    run = track(room([box((-0.6, 0, 3), (0.9, 0, 0)), box((1, 0, 2.5), (-0.7, 0, 0))], size=SIZE), frames(12))
    hindsight = run.odometry.hindsight()
    assert (run.results[0].labels == UNKNOWN).all()
    for view, result in zip(run.views, run.results, strict=True):
        labels, movers = hindsight.labels(result.time, result.mask), hindsight.objects[result.time]
        assert set(np.unique(labels)) - {STATIC, UNKNOWN} == {mover.id for mover in movers} == {1, 2}
        found, true = (labels != STATIC) & (labels != UNKNOWN), view.labels > 0
        assert (found & true).sum() / (found | true).sum() > 0.75
        np.testing.assert_allclose(sorted(mover.speed for mover in movers), [0.7, 0.9], atol=0.06)


def test_a_mover_has_rows_while_it_is_hidden():
    screen = Body(Path((0, 0, 2.2)), block(0.8, 2, 0.1), 0.01)
    run = track(room([screen, box((-1.2, 0, 3.2), (1.5, 0, 0), (0.5, 1.2, 0.3))], TRIPOD, SIZE), frames(48))
    objects = run.odometry.hindsight().objects
    hidden = [
        (view, result.time)
        for view, result in zip(run.views, run.results, strict=True)
        if not view.movers or not view.labels.any()
    ]
    assert len(hidden) > 8
    for view, time in hidden:
        (mover,) = objects[time]
        assert not mover.visible and mover.id == 1
        np.testing.assert_allclose(
            mover.centre, (run.world @ view.movers[1] @ (0, -0.6, 0, 1))[:3], atol=0.25
        )


def test_a_mover_that_is_mostly_hidden_has_a_box_round_its_whole_body():
    screen, mover = (
        Body(Path((0, 0, 2.2)), block(0.8, 2, 0.1), 0.01),
        box((-1.8, 0, 3.2), (1.5, 0, 0), (0.7, 1.2, 0.3)),
    )
    scenes = (room(bodies, TRIPOD, SIZE) for bodies in ([screen, mover], [mover]))
    run, open_view = track(next(scenes), frames(32)), next(scenes)
    objects, checked = run.odometry.hindsight().objects, 0
    for view, result in zip(run.views, run.results, strict=True):
        rows, columns = np.nonzero(open_view.render(result.time).labels)
        if 0 < view.labels.sum() < 0.25 * len(rows) and result.time in objects:
            due, checked = [columns.min(), rows.min(), columns.max(), rows.max()], checked + 1
            np.testing.assert_allclose(objects[result.time][0].box, due, atol=18)
    assert checked


def test_a_body_reaches_the_ground_behind_a_wall_and_not_in_the_open():
    wall = Body(Path((0, 0, 2.6)), block(1.6, 0.95, 0.1), 0.01)
    walker, floater = (box((-0.6, -lift, 3.2), (0.9, 0, 0), (0.5, 1.7 - lift, 0.3)) for lift in (0, 0.8))
    heights = [
        track(room(bodies, TRIPOD, SIZE), frames(14)).results[-1].objects[0].size[1]
        for bodies in ([wall, walker], [floater])
    ]
    np.testing.assert_allclose(heights, [1.7, 0.9], atol=0.15)


def test_tracks_follow_a_jump_of_the_world(monkeypatch):
    """As after a relocalisation."""
    jump, update = from_vector(np.array([2, -1, 3, 0.3, 1, -0.2])), ObjectTracker.update
    scene, predict = room([box((-0.6, 0, 3), (0.9, 0, 0))], size=SIZE), ObjectTracker.predict
    calm = track(scene, frames(14))

    def since(time):
        return jump if time > 9.5 / 30 else np.eye(4)

    monkeypatch.setattr(
        ObjectTracker, "update", lambda self, m, step, pose: update(self, m, step, since(m.time) @ pose)
    )
    monkeypatch.setattr(
        ObjectTracker,
        "predict",
        lambda self, f, pose, step: predict(self, f, since(self.frame.time) @ pose, step),
    )
    jumped = track(scene, frames(14))
    for before, after in zip(calm.results[10:], jumped.results[10:], strict=True):
        (due,), (found,) = [mover.moved(jump) for mover in before.objects], after.objects
        for name in ("id", "centre", "velocity", "axes", "motion"):
            np.testing.assert_allclose(getattr(found, name), getattr(due, name), atol=0.01)


def test_ignored_pixels_and_lost_frames_stay_unknown():
    scene, ignore = room([], size=SIZE), np.indices(SIZE)[0] >= 200
    odometry, results = Odometry(scene.camera), []
    for k, time in enumerate(frames(8)):
        view, shown = scene.render(time), k != 4
        results.append(odometry.track(shown * view.image, shown * view.depth, time=time, ignore=ignore))
    hindsight = odometry.hindsight()
    first, *others = (hindsight.labels(result.time, result.mask) for result in results)
    assert (first[:190] == STATIC).all() and (first[ignore] == UNKNOWN).all()
    lost = [labels for labels, result in zip(others, results[1:], strict=True) if result.status == "lost"]
    assert lost and (np.array(lost) == UNKNOWN).all()
