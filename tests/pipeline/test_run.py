import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from threading import Event, get_ident

import numpy as np
import pytest
from numpy.testing import assert_allclose
from recordings import (
    CAMERA,
    ScriptedHindsight,
    ScriptedOdometry,
    blank_sequence,
    live_result,
    true_camera,
    tum_folder,
)
from rerun.chunk import RrdReader

from dynvo import open_sequence
from dynvo.errors import InputError, OutputError
from dynvo.pipeline import track_sequence
from dynvo.results import load_results
from dynvo.results.ply import read_ply
from dynvo.runtime.queues import QUEUE, Bursts, read_ahead


@pytest.mark.parametrize(("threads", "cores"), [(1, 2), (2, 2), (2, 8)])
def test_a_run_skips_a_damaged_frame_and_is_scored(tmp_path, monkeypatch, threads, cores):
    monkeypatch.setattr("cv2.getNumberOfCPUs", lambda: cores)
    monkeypatch.setattr(ScriptedOdometry, "describe", lambda _: {"weights": "scripted", "threads": threads})
    folder = tum_folder(tmp_path / "in")
    (folder / "depth/2.png").write_bytes(b"")
    summary = track_sequence(open_sequence(folder, (60, 60, 32, 24)), ScriptedOdometry(), tmp_path / "out")
    results = load_results(tmp_path / "out")
    assert results.times.tolist() == [100.0, 100.1, 100.3]
    assert results.frames.frame.tolist() == [0, 1, 2]
    assert results.summary["scores"] == summary["scores"]
    assert (summary["state"], summary["weights"], summary["scores"]["matched"]) == ("complete", "scripted", 3)
    assert "2.png" in results.summary["unreadable"][0]


@pytest.mark.parametrize(
    ("failure", "message", "state"),
    [(KeyboardInterrupt(), None, "interrupted"), (InputError("too dark"), r"^12\.png: too dark$", "failed")],
)
def test_a_run_that_is_cut_short_is_still_finalised(tmp_path, failure, message, state):
    with pytest.raises(type(failure), match=message):
        track_sequence(blank_sequence(40), ScriptedOdometry(12, failure), tmp_path)
    results = load_results(tmp_path)
    assert results.summary["state"] == state
    assert_allclose(results.poses, [true_camera(k) for k in range(12)], atol=1e-7)


def test_a_run_with_no_depth_has_an_empty_map(tmp_path):
    class Blind(ScriptedOdometry):
        def result(self, k, time, shape):
            return replace(live_result(k, time), depth=np.zeros(shape, np.float32))

    assert track_sequence(blank_sequence(3), Blind(), tmp_path, static_map=True)["map"]["points"] == 0
    assert len(read_ply(tmp_path / "map.ply")) == 0


def test_the_map_is_of_the_largest_submap_and_follows_hindsight(tmp_path):
    """Frame 0 sees a wall at 9 m, in a world of its own. The rest see one at 4 m, with a phantom on it."""

    class Restarted(ScriptedOdometry):
        def result(self, k, time, shape):
            return replace(
                live_result(k, time), pose=np.eye(4), depth=np.full(shape, 4 if k else 9, np.float32)
            )

        def poses(self):
            return np.tile(np.eye(4), (self.count, 1, 1))

        def submaps(self):
            return np.arange(self.count).clip(0, 1)

        def hindsight(self):
            return ScriptedHindsight({}, {7: 0})

    track_sequence(blank_sequence(15), Restarted(), tmp_path, static_map=True)
    vertices = read_ply(tmp_path / "map.ply")
    assert_allclose(vertices["z"], 4)
    assert np.any(np.abs(vertices["x"] / 4 * CAMERA.fx + CAMERA.cx - 20) < 2)


def test_stop_ends_the_run_after_the_current_frame(tmp_path):
    stop = Event()
    summary = track_sequence(
        blank_sequence(40),
        ScriptedOdometry(),
        tmp_path,
        on_frame=lambda r: r.frame == 4 and stop.set(),
        stop=stop,
    )
    assert (summary["state"], len(load_results(tmp_path).poses)) == ("interrupted", 5)


def test_input_that_fails_at_once_leaves_earlier_results(tmp_path):
    track_sequence(blank_sequence(3), ScriptedOdometry(), tmp_path)
    with pytest.raises(InputError):
        track_sequence(blank_sequence(3), ScriptedOdometry(0, InputError("no")), tmp_path, overwrite=True)
    assert len(load_results(tmp_path).poses) == 3


def test_a_failed_write_stops_the_run(tmp_path):
    (tmp_path / "masks").touch()
    odometry = ScriptedOdometry()
    with pytest.raises(OutputError, match=r"000000\.png"):
        track_sequence(blank_sequence(40), odometry, tmp_path, masks=True)
    assert odometry.count <= 2 * QUEUE


@pytest.mark.filterwarnings("ignore:RRD file has no footer")
@pytest.mark.slow
def test_a_disk_that_fills_up_leaves_files_that_open(tmp_path):
    code = (
        "import resource, sys, recordings as r, dynvo.pipeline as p;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000));"
        "p.track_sequence(r.noisy_sequence(100), r.ScriptedOdometry(), sys.argv[1])"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path], cwd=Path(__file__).parents[1], capture_output=True
    )
    assert b"run.rrd: could not be written to its end" in done.stderr
    assert_allclose(load_results(tmp_path).poses[-1], true_camera(99), atol=1e-6)
    assert list(RrdReader(tmp_path / "run.rrd").stream())


def test_reading_stays_a_bounded_way_ahead():
    taken = []
    source = (taken.append(k) or np.array([k, k]) for k in range(50))
    assert [(item[0], len(taken) <= item[0] + QUEUE + 1) for item in read_ahead(source)] == [
        (k, True) for k in range(50)
    ]


@pytest.mark.slow
def test_evo_is_not_loaded_until_a_run_is_scored():
    code = "import sys, dynvo.pipeline; sys.exit('evo' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("count", [0, QUEUE, 2 * QUEUE + 3])
def test_bursts_lose_nothing_and_keep_the_order(count):
    written, bursts = [], Bursts(2)
    for item in bursts.read(map(str, range(count))):
        assert len(written) == int(item) // QUEUE * QUEUE  # none is under way while the caller works
        bursts.submit(written.append, item)
    bursts.close()
    assert written == list(map(str, range(count)))


def test_an_error_in_a_burst_comes_after_the_items_before_it():
    taken = []
    with pytest.raises(ZeroDivisionError):
        for item in Bursts(2).read(6 // n for n in (3, 2, 1, 0)):
            taken.append(item)
    assert taken == [2, 3, 6]


def test_bursts_read_a_stream_on_one_thread():
    """A reader may hold a connection that only its own thread can use."""
    assert len(set(Bursts(4).read(get_ident() for _ in range(20 * QUEUE)))) == 1
