import os
import signal
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np
import psutil
import pytest
from recordings import (
    CAMERA,
    SHAPE,
    ScriptedOdometry,
    blank_sequence,
    grey,
    live_result,
    noisy_sequence,
    pose,
    still_internals,
    true_camera,
)
from rerun.chunk import RrdReader

from dynvo import Camera, Config
from dynvo.imaging.lens import Lens
from dynvo.pipeline import track_sequence
from dynvo.result import Internals
from dynvo.viewer.live_map import MOST_AT_ONCE, LiveMap
from dynvo.viewer.recorder import Recorder
from dynvo.viewer.window import Window


def read_back(path):
    """Every logged value, by entity and component, in frame order."""
    found = defaultdict(list)
    for chunk in RrdReader(path).stream():
        for row in chunk.to_record_batch().to_pylist():
            for component, value in row.items():
                if value is not None:
                    found[chunk.entity_path, component].append((row.get("frame", 0), value))
    return {key: [value for _, value in sorted(rows, key=lambda row: row[0])] for key, rows in found.items()}


def poses_in(path):
    return len(read_back(path)["/world/camera", "Transform3D:translation"])


def test_the_recording_follows_a_closed_loop(tmp_path):
    recorder = Recorder(tmp_path / "run.rrd", Lens(CAMERA, SHAPE, 90_000))
    results, shift = [live_result(k) for k in range(5)], pose((0.5, 0, 0))
    for result in results:
        internals = still_internals(result.frame + 1)
        if result.frame == 4:
            internals = replace(internals, keyframes=shift @ internals.keyframes, loops=((0, 2),))
        recorder.add(grey(200), result, internals)
    recorder.finish(shift @ [result.pose for result in results])
    found, dots = read_back(tmp_path / "run.rrd"), internals.keyframes[:, :3, 3]
    assert np.allclose(found["/world/keyframes/0", "Points3D:positions"][-1], dots, atol=1e-5)
    assert np.allclose(found["/world/loops", "LineStrips3D:strips"], dots[[0, 2]], atol=1e-5)
    assert np.allclose(found["/world/map/0", "Transform3D:translation"], [0.5, 0, 0], atol=1e-5)


def test_the_recording_holds_what_was_tracked(tmp_path):
    recorder = Recorder(tmp_path / "run.rrd", Lens(CAMERA, SHAPE, 90_000))
    results = [live_result(k) for k in range(4)] + [
        replace(live_result(4), objects=[], status="weak", reason="dark", gravity=np.array([0.6, 0.8, 0]))
    ]
    for result in results:
        recorder.add(np.dstack([grey(200), grey(100), grey(0)]), result, still_internals(result.frame + 1))
    recorder.finish(np.array([true_camera(k) for k in range(5)]))
    found = read_back(tmp_path / "run.rrd")

    def numbers(entity, component):
        return np.concatenate([np.ravel(value) for value in found[entity, component]])

    def expected(values):
        return pytest.approx(np.ravel(values), abs=1e-5)

    movers = [result.objects[0] for result in results[1:4]]
    assert numbers("/world/camera", "Transform3D:translation") == expected([r.pose[:3, 3] for r in results])
    assert numbers("/world/objects/boxes", "Boxes3D:centers") == expected([m.centre for m in movers])
    assert numbers("/speed/7", "Scalars:scalars") == expected([np.linalg.norm(m.velocity) for m in movers])
    assert np.ravel(found["/world/objects/trails", "LineStrips3D:strips"][2]) == expected(
        [m.centre for m in movers]
    )
    assert found["/world/objects/boxes", "Boxes3D:centers"][-1] == []  # it left, so its box goes
    assert numbers("/world/adjusted_path", "LineStrips3D:strips")[-3:] == expected(true_camera(4)[:3, 3])
    colours = [("/world/objects/boxes", "Boxes3D:colors"), ("/speed/7", "SeriesLines:colors")]
    assert len({colour for key in colours for colour in numbers(*key)}) == 1
    jpeg = np.array(found["/image/picture", "EncodedImage:blob"][0][0], np.uint8)
    assert cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)[9, 9].tolist() == pytest.approx([200, 100, 0], abs=3)

    assert found["/status", "TextDocument:text"] == [["ok"], ["weak: dark"]]
    assert np.ravel(found["/world/keyframes/0", "Points3D:positions"][-1]) == expected(
        [true_camera(k)[:3, 3] for k in (0, 2, 4)]
    )
    level = numbers("/world", "Transform3D:mat3x3")[-9:].reshape(3, 3).T  # stored column by column
    assert level @ [0.6, 0.8, 0] == expected([0, 0, -1])
    assert numbers("/flow/translation", "Image:buffer").tolist() == [255, 128, 128] * 4 * 6 * 8
    assert numbers("/flow/clusters", "SegmentationImage:buffer").tolist() == [1] * 4 * 6 * 8
    points = numbers("/world/map/0", "Points3D:positions").reshape(-1, 3)
    in_camera = (points - results[1].pose[:3, 3]) @ results[1].pose[:3, :3]
    assert in_camera[:, 2] == expected([4] * len(points))
    u = CAMERA.fx * in_camera[:, 0] / 4 + CAMERA.cx
    assert len(u) > 100 and not ((u > 9) & (u < 30)).any()  # the mover's columns
    assert set(numbers("/world/map/0", "Points3D:colors")) == {0xC86400FF}


@pytest.mark.parametrize("shape", [(480, 640), (375, 1242), (1080, 1920)])
@pytest.mark.slow
def test_a_frame_takes_under_100_kb_even_of_noise(tmp_path, shape):
    """Every frame shows a new, rough wall, and a scene flow of noise."""
    random, lens = np.random.default_rng(0), Lens(Camera(500, 500, 320, 240), shape, 90_000)
    recorder, grid = Recorder(tmp_path / "run.rrd", lens), (lens.size[1] // 8, lens.size[0] // 8)
    image = random.integers(0, 256, (*shape, 3), np.uint8)
    for k in range(30):
        depth = random.uniform(20, 21, lens.size[::-1]).astype(np.float32)
        result = replace(live_result(k, shape=shape), depth=depth, pose=pose((30 * k, 0, 0)))
        internals = Internals(random.normal(size=(*grid, 7)), random.integers(0, 6, grid), np.eye(4)[None])
        recorder.add(np.roll(image, 3 * k, 1), result, internals)
    recorder.finish(np.eye(4)[None])
    assert (tmp_path / "run.rrd").stat().st_size < 30 * 100_000


@pytest.fixture
def window(tmp_path, monkeypatch):
    """Opens the viewer's process on `run.rrd`, with options that stand in for its graphics."""
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("CI", "1")  # Rerun sends no usage statistics from CI
    opened = []
    yield lambda *options: opened.append(Window(tmp_path / "run.rrd", *options)) or opened[0]
    with suppress(ProcessLookupError):
        os.killpg(opened[0].process.pid, signal.SIGKILL)
    opened[0].whole.set()
    opened[0].process.wait()


@pytest.mark.slow
def test_the_viewer_listens_on_loopback(tmp_path, window):
    Recorder(tmp_path / "run.rrd", Lens(CAMERA, SHAPE, 90_000))
    parent, addresses = psutil.Process(window("--serve-relay").process.pid), set()
    while not addresses:
        assert parent.status() != psutil.STATUS_ZOMBIE
        sockets = [c for p in (parent, *parent.children(recursive=True)) for c in p.net_connections()]
        addresses = {c.laddr.ip for c in sockets if c.status == "LISTEN"}
        time.sleep(0.05)
    assert addresses == {"127.0.0.1"}


@pytest.mark.parametrize("mishap", [signal.SIGKILL, signal.SIGSTOP], ids=["closed", "frozen"])
@pytest.mark.slow
def test_the_run_does_not_wait_for_the_viewer(tmp_path, monkeypatch, window, mishap):
    def stricken(path):
        opened.append(window("--save", str(tmp_path / "seen.rrd")))
        os.killpg(opened[0].process.pid, mishap)
        return opened[0]

    opened = []
    monkeypatch.setattr("dynvo.pipeline.run.has_display", lambda: True)
    monkeypatch.setattr("dynvo.pipeline.run.Window", stricken)
    monkeypatch.setattr("dynvo.viewer.window.PATIENCE", 0)
    summary = track_sequence(noisy_sequence(60), ScriptedOdometry(), tmp_path, view=True)
    assert (summary["state"], poses_in(tmp_path / "run.rrd")) == ("complete", 60)
    if mishap == signal.SIGSTOP:
        assert opened[0].feeder.is_alive()  # the pipe is full
        os.killpg(opened[0].process.pid, signal.SIGCONT)
        opened[0].process.wait()
        assert poses_in(tmp_path / "seen.rrd") == 60  # it catches up


def test_without_a_display_the_run_goes_on_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("dynvo.pipeline.run.has_display", lambda: False)
    summary = track_sequence(blank_sequence(2), ScriptedOdometry(), tmp_path, view=True)
    assert (summary["state"], summary["notes"]) == ("complete", ["there is no display for the viewer"])


def test_the_live_map_draws_a_voxel_once_until_it_is_forgotten(monkeypatch):
    def pieces_of_a_wall():
        """By view, from a camera at rest."""
        live = LiveMap(lens := Lens(CAMERA, SHAPE, Config().working_pixels))
        live.allowance, wall = MOST_AT_ONCE, np.full(lens.size[::-1], 4, np.float32)
        results = (replace(live_result(1, 9.0 * k), pose=np.eye(4), depth=wall) for k in range(3))
        return [len(list(live.grow(result, np.zeros(SHAPE, np.uint8), 0))) for result in results]

    assert pieces_of_a_wall() == [1, 0, 0]
    monkeypatch.setattr("dynvo.viewer.live_map.REMEMBERED", 100)
    assert pieces_of_a_wall() == [1, 1, 1]
