"""Loops and saved maps, through the public interface, against generated truth."""

import os
import pickle
from dataclasses import replace

import numpy as np
import pytest
from tracking import SIZE, box, frames, track

from dynvo import Config, Odometry
from dynvo.errors import InputError, OutputError
from dynvo.geometry.se3 import inverse, to_vector, transform
from dynvo.localisation.keyframes import ONE_VISIT
from dynvo.mapping.map_file import read_map
from dynvo.scenes.demo import furnished_room, room
from dynvo.scenes.loops import hallways, town
from dynvo.scenes.scene import Path, Scene

pytestmark = pytest.mark.slow


def follow(odometry, views, interval):
    return [odometry.track(view.image, view.depth, time=interval * k) for k, view in enumerate(views)]


def gap(a, b):
    """Metres and radians."""
    return np.linalg.norm(to_vector(inverse(a) @ b).reshape(2, 3), axis=1)


@pytest.fixture(scope="module")
def ring():
    """Once round a block and on, with a focal length that is 1.5% off, which makes the path drift."""
    scene = hallways(block=5)
    camera = replace(scene.camera, fx=scene.camera.fx * 1.015, fy=scene.camera.fy * 1.015)
    return camera, [scene.render(time) for time in np.arange(0, 23, 0.15)]


def test_a_loop_is_closed_alike_in_every_run_and_odom_pose_does_not_follow(ring):
    camera, views = ring
    closed, again, left = (Odometry(camera, Config(device="cpu", loops=on)) for on in (True, True, False))
    results, drifted = follow(closed, views, 0.15), follow(left, views, 0.15)
    assert closed.describe()["loops"] == len(closed.internals().loops) == 1 and not left.describe()["loops"]
    true = inverse(views[0].pose) @ views[-1].pose
    assert (gap(true, results[-1].pose) < gap(true, drifted[-1].pose) / 3).all()
    assert gap(results[-1].odom_pose, drifted[-1].odom_pose)[0] < 0.01

    follow(again, views, 0.15)
    closed.refine(), again.refine()
    poses = closed.poses()
    assert np.array_equal(poses, again.poses()) and np.allclose(poses[0], np.eye(4), atol=1e-6)
    steps = (inverse(path[:-1]) @ path[1:] for path in (poses, np.array([view.pose for view in views])))
    assert np.abs(np.subtract(*map(to_vector, steps))).max() < 0.03  # the jump of 10 cm is spread out


def test_a_map_at_its_limit_thins_out_evenly_and_still_closes_the_loop(ring, tmp_path):
    camera, views = ring
    odometry = Odometry(camera, Config(device="cpu", max_keyframes=30))
    follow(odometry, views, 0.15)
    odometry.save_map(tmp_path / "map")
    kept, described = np.flatnonzero(read_map(tmp_path / "map").sample_counts), odometry.describe()
    gaps = np.diff(kept[: 1 - ONE_VISIT])  # the newest all stay
    assert len(kept) <= 30 and kept[0] == 0 and gaps.max() < 2.5 * gaps.mean()
    assert described["loops"] == 1 and "max_keyframes" in described["notes"][0]


def test_hallways_that_only_look_alike_close_no_loop():
    scene = hallways([(0, 0), (0, 1), (1, 1), (1, 0), (2, 0), (2, 1)], block=5, repeated=True)
    run = track(scene, np.arange(0, scene.duration, 0.2))
    assert run.odometry.describe()["loops"] == 0 and run.errors().max() < 0.1


def test_a_street_of_equal_houses_is_never_found_at_the_wrong_house(tmp_path):
    scene = town([(0, 0), (0, 1)], block=120, repeated=True)
    track(scene, np.arange(0, 8, 0.1)).odometry.save_map(tmp_path / "street")
    odometry, found = Odometry(scene.camera, Config(device="cpu"), map=tmp_path / "street"), []
    for time in np.arange(3.05, 5.5, 0.1):
        left, right = (scene.render(time, offset) for offset in (0, scene.camera.baseline))
        if (result := odometry.track(left.image, right=right.image, time=time)).submap == 0:
            found.append(gap(inverse(scene.pose(0)) @ left.pose, result.pose)[0])
    assert found and max(found) < 0.5


PAN = Path((0, -1.4, 0), (-0.1, -0.5, 0), velocity=(0.2, 0, 0), spin=(0, 0.5, 0))
WALKER = box((-1.2, 0, 2.2), (0.9, 0, 0), size=(0.5, 1.7, 0.4))


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    run, path = track(room([WALKER], PAN, SIZE), frames(45)), tmp_path_factory.mktemp("maps") / "room.map"
    run.odometry.refine()
    run.odometry.save_map(path)
    return run, path


def test_the_map_holds_the_room_and_not_the_walker(mapped):
    run, path = mapped
    with np.load(path) as saved:
        poses = (run.views[0].pose @ saved["T_world_keyframe"]).repeat(saved["sample_counts"], 0)
        points = transform(poses, saved["sample_points"][:, None])[:, 0]
    in_its_way = (np.abs(points[:, 2] - 2.2) < 0.3) & (points[:, 1] < -0.1) & (np.abs(points[:, 0]) < 2)
    assert len(points) > 3000 and in_its_way.mean() < 0.01


def test_another_camera_starts_in_the_map_after_furniture_has_moved_and_extends_it(mapped, tmp_path):
    run, path = mapped
    bodies, before = furnished_room(), room([WALKER], PAN, SIZE)
    bodies[-1] = bodies[-1]._replace(path=Path((-0.4, 0, 4.4), (0, 0.5, 0)))
    way = Path((0.4, -1.2, 0.5), (-0.05, 0, 0.1), spin=(0, 1.3, 0))
    camera = replace(before.camera.scaled(1.1, 1.1), fx=250, fy=250)
    scene = Scene(camera, (264, 352), way, bodies, before.textures, np.random.default_rng(0))
    scene.looks = before.looks[: len(scene.looks)]
    views = [scene.render(time) for time in frames(45)]
    odometry = Odometry(camera, Config(device="cpu"), map=path)
    for _ in range(2):
        odometry.reset()
        submaps = [result.submap for result in follow(odometry, views, 1 / 30)]
        assert submaps[0] == 1 and not any(submaps[8:]) and not odometry.submaps().any()
    for view, pose in zip(views, odometry.poses(), strict=True):
        assert (gap(run.world @ view.pose, pose) < 0.02).all()

    odometry.save_map(tmp_path / "more.map")
    for file, submap in ((path, 1), (tmp_path / "more.map", 0)):
        result = follow(Odometry(camera, Config(device="cpu"), map=file), views[:-7:-1], 1 / 30)[-1]
        assert result.submap == submap
    assert (gap(run.world @ views[-6].pose, result.pose) < 0.02).all()


def test_a_damaged_map_is_refused_or_reads_the_same(mapped, tmp_path):
    whole, rng, file = mapped[1].read_bytes(), np.random.default_rng(0), tmp_path / "damaged.map"
    good, refused = read_map(mapped[1]), 0
    places = [*rng.integers(len(whole), size=50), *rng.integers(-900, 500, size=150)]  # the last in headers
    for n, place in enumerate(places):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << n % 8
        file.write_bytes(damaged if n % 10 else whole[:place])
        try:
            assert all(map(np.array_equal, read_map(file), good))
        except InputError as error:
            assert str(file) in str(error)
            refused += 1
    assert refused > 100


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("the file ran code",)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda arrays: {"dynvo_map": 2}, "format 2, which needs a newer dynvo"),
        (lambda arrays: {"poses": np.eye(4)}, "not a dynvo map"),
        (lambda arrays: arrays | {"submaps": np.array([Bomb()])}, "damaged"),
        (lambda arrays: arrays | {"link_pairs": arrays["link_pairs"] + 99}, "link_pairs"),
        (lambda arrays: arrays | {"link_informations": -arrays["link_informations"]}, "link_informations"),
        (lambda arrays: arrays | {"sample_counts": arrays["sample_counts"] + 1}, "sample_points"),
        (lambda arrays: arrays | {"T_world_keyframe": 2 * arrays["T_world_keyframe"]}, "T_world_keyframe"),
        (lambda arrays: arrays | {"submaps": np.arange(len(arrays["submaps"]))}, "submaps"),
    ],
)
def test_an_unsound_map_names_its_fault(mapped, tmp_path, change, message):
    np.savez(tmp_path / "odd.npz", **change(dict(np.load(mapped[1]))))
    with pytest.raises(InputError, match=message):
        Odometry(mapped[0].odometry.camera, map=tmp_path / "odd.npz")


def test_other_files_are_no_maps(mapped, tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(Bomb()))
    for name, message in (("pickle", "no dynvo map"), ("absent", "No such file"), ("", "directory")):
        with pytest.raises(InputError, match=message):
            Odometry(mapped[0].odometry.camera, map=tmp_path / name)
    with pytest.raises(OutputError, match="no map to save"):
        Odometry(mapped[0].odometry.camera).save_map(tmp_path / "empty")


def test_a_failed_save_leaves_the_old_map(mapped, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (file := tmp_path / "room.map").write_bytes(b"yesterday")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OutputError, match="No space"):
        mapped[0].odometry.save_map(file)
    assert file.read_bytes() == b"yesterday" and list(tmp_path.iterdir()) == [file]
