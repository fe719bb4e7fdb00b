"""The commands, as a user types them."""

import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from recordings import SHAPE, ScriptedOdometry, blank_sequence, grey, save, true_camera, tum_folder

from dynvo import Imu, open_sequence
from dynvo.cli import main
from dynvo.pipeline import source, track_sequence
from dynvo.pipeline.console import show_summary
from dynvo.results import load_results
from dynvo.scenes import demo_scene


@pytest.fixture
def dynvo(monkeypatch, capsys, tmp_path):
    """Runs a command line in `tmp_path`, and gives its exit status, or error message, and its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def call(line):
        monkeypatch.setattr(sys, "argv", ["dynvo", *line.split()])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, capsys.readouterr().out

    return call


def test_help_loads_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "dynvo", "--help"], capture_output=True, text=True
    )
    assert all(command in done.stdout for command in ("demo", "run", "eval", "export", "flow", "train"))
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded and not loaded & {"numpy", "torch", "rerun", "pydantic"}


@pytest.mark.slow
def test_an_error_is_one_line_on_stderr(tmp_path):
    command = [sys.executable, "-m", "dynvo", "run", str(tmp_path), "--out", str(tmp_path / "out")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert done.stderr.startswith(f"dynvo: {tmp_path}: unknown layout")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run in --out out", "in: no calibration is known"),
        ("run in --out out --intrinsics 1,2,x,4", "--intrinsics takes numbers"),
        ("run in --out out --intrinsics 1,2,3", "intrinsics are four numbers"),
        ("run in --out out --intrinsics 60,60,32,24 --depth-scale 0", "depth scale must be a positive"),
        ("run in --out out --intrinsics 60,60,32,24 --start 9", "leave none of its 4 frames"),
        ("run in --out out --intrinsics 60,60,32,24 --voxel nan", "voxel size must be"),
        ("run in in --out out --jobs 2 --view", "one run at a time"),
        ("run in in --out out --save-map a", "--save-map takes one input"),
        ("run in --out out --intrinsics 60,60,32,24 --save-map in/rgb.txt --overwrite", "not a dynvo map"),
        ("run in --out out --intrinsics 60,60,32,24 --save-map in/rgb.txt/a", "not a folder that can be"),
        ("run in --out out --intrinsics 60,60,32,24 --save-map out/camera.tum", "run's own files"),
        ("run in --out out --intrinsics 60,60,32,24 --load-map in/rgb.txt", "is no dynvo map"),
        ("export in --to mcap --out bag", "in: not a folder of results"),
        ("eval in", "in: not a folder of results"),
    ],
)
def test_bad_input_is_explained(dynvo, tmp_path, line, message):
    tum_folder(tmp_path / "in")
    assert message in dynvo(line)[0]


@pytest.mark.slow
def test_eval_needs_only_the_result_folder_or_a_true_path(dynvo, tmp_path):
    folder = tum_folder(tmp_path / "in")
    track_sequence(open_sequence(folder, (60, 60, 32, 24)), ScriptedOdometry(), tmp_path / "out")
    folder.rename("moved")
    status, output = dynvo("eval out")
    assert status == 0 and "m over 4 poses" in output
    (tmp_path / "out/truth.tum").unlink()
    assert "no ground truth" in dynvo("eval out")[0]
    assert dynvo("eval out --truth moved/groundtruth.txt") == (0, output)


@pytest.mark.slow
def test_a_run_starts_in_a_saved_map_and_extends_it(dynvo, tmp_path):
    scene = demo_scene(size=(240, 320))
    views = [scene.render(k / 15) for k in range(14)]
    for k, view in enumerate(views):
        save(tmp_path / f"in/color/{k}.png", view.image)
        save(tmp_path / f"in/depth/{k}.png", (1000 * view.depth).astype(np.uint16))
    line = f"run in --intrinsics {','.join(map(str, scene.camera.intrinsics))} --depth-scale 1000"
    line += " --rate 15 --save-map room.map"
    assert dynvo(f"{line} --out a --stop 5")[0] == 0
    assert "--load-map to extend it" in dynvo(f"{line} --out b")[0]
    assert dynvo(f"{line} --out b --start 8 --load-map room.map")[0] == 0
    truth = np.linalg.inv(views[0].pose) @ [view.pose for view in views[8:]]
    assert load_results("b").poses == pytest.approx(truth, abs=0.01)
    assert load_results("b").summary["loops"] == 1


@pytest.fixture
def scripted(monkeypatch):
    """Commands track with a script, and keep the settings that they would have passed on."""
    options = {}

    def odometry(camera, config, imu=None, map=None):
        options.update(config.model_dump())
        return ScriptedOdometry(config=config)

    monkeypatch.setattr("dynvo.odometry.Odometry", odometry)
    return options


def test_run_passes_its_options_on_and_keeps_earlier_results(dynvo, scripted, tmp_path):
    tum_folder(tmp_path / "in", count=6)
    (tmp_path / "my.yaml").write_text("threads: 4\ndevice: cpu")
    line = "run in --out a/b --intrinsics 60,60,32,24 --masks --config my.yaml --threads 1"
    line += " --start 1 --stop 5 --stride 2"
    status, output = dynvo(line)
    assert status == 0 and "2: 2 ok" in output and "a/b/run.rrd" in output
    results = load_results("a/b")
    assert (results.times.tolist(), results.mask(1).max(), scripted["threads"]) == ([100.1, 100.3], 65535, 1)
    assert scripted["device"] == "cpu"
    assert "--overwrite" in dynvo(line)[0]
    assert dynvo(f"{line} --overwrite")[0] == 0


def test_several_inputs_end_with_one_table_even_if_one_fails(dynvo, scripted, tmp_path):
    for name, count in (("hall", 3), ("bad", 2), ("yard", 5)):
        tum_folder(tmp_path / name, count)
    save(tmp_path / "bad/depth/1.png", grey(1))
    (tmp_path / "my.yaml").write_text(f"camera_to_body: {np.eye(4).tolist()}")
    message, output = dynvo("run hall bad yard --out out --intrinsics 60,60,32,24 --config my.yaml")
    rows = [line.split()[:3] for line in output.splitlines()[1:4]]
    assert rows == [["hall", "complete", "3"], ["bad", "failed", "-"], ["yard", "complete", "5"]]
    assert f"{load_results('out/yard').summary['scores']['ate_m']:.4f}" in output.splitlines()[3]
    assert "1.png: 8 bits cannot hold depth" in message
    assert len(np.loadtxt("out/yard/body.tum")) == 5
    assert dynvo("run yard yard --out twice --intrinsics 60,60,32,24")[0] == 0
    assert sorted(path.name for path in (tmp_path / "twice").glob("*/")) == ["1_yard", "2_yard"]


@pytest.mark.slow
def test_the_demo_keeps_its_truth_and_replaces_only_itself(dynvo, scripted, tmp_path):
    assert [dynvo("demo --frames 2 --no-view")[0] for _ in range(2)] == [0, 0]
    truth, view = load_results("out/demo").truth, demo_scene().render(1 / 30)
    assert truth.poses[1] == pytest.approx(view.pose, abs=1e-6)
    movers = truth.objects[truth.objects.time > 0]
    assert set(movers.id) == set(np.unique(view.labels)) - {0}
    for mover in movers.itertuples():
        assert view.pose @ [mover.x, mover.y, mover.z, 1] == pytest.approx(
            view.movers[mover.id][:, 3], abs=1e-4
        )
        assert mover.left == np.nonzero(view.labels == mover.id)[1].min()
    assert (tmp_path / "out/demo/plot_objects.png").exists()
    track_sequence(blank_sequence(2), ScriptedOdometry(), "out/demo", overwrite=True)
    assert "--overwrite" in dynvo("demo --frames 2 --no-view")[0]


def test_ctrl_c_finishes_the_frame_and_the_files(dynvo, scripted, tmp_path, monkeypatch):
    track, handler = ScriptedOdometry.track, signal.getsignal(signal.SIGINT)

    def interrupted(self, *arguments, **named):
        if self.count == 2:
            signal.raise_signal(signal.SIGINT)
        return track(self, *arguments, **named)

    monkeypatch.setattr(ScriptedOdometry, "track", interrupted)
    tum_folder(tmp_path / "in", count=6)
    assert dynvo("run in --out out --intrinsics 60,60,32,24")[0] == 130
    results = load_results("out")
    assert (results.summary["state"], len(results.poses)) == ("interrupted", 3)
    assert results.poses[2] == pytest.approx(true_camera(2), abs=1e-7)
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.slow
def test_the_demo_end_to_end(dynvo):
    status, output = dynvo("demo --frames 20 --no-view")
    results = load_results("out/demo")
    assert status == 0 and "20: 20 ok" in output
    assert results.summary["scores"]["ate_m"] < 0.01 and results.summary["scores"]["object_recall"] > 0.5


@pytest.mark.slow
def test_run_end_to_end(dynvo, tmp_path):
    views = [demo_scene().render(k / 15) for k in range(5)]
    for k, view in enumerate(views):
        save(tmp_path / f"in/color/{k}.jpg", view.image)
        save(tmp_path / f"in/depth/{k}.png", np.uint16(1000 * view.depth))
    np.savetxt("K.txt", demo_scene().camera.matrix)
    assert dynvo("run in --out out --calibration K.txt --depth-scale 1000 --rate 15 --map")[0] == 0
    truth = np.linalg.inv(views[0].pose) @ np.array([view.pose for view in views])
    assert load_results("out").poses == pytest.approx(truth, abs=0.01)
    heading, body = Path("out/map.ply").read_bytes().split(b"end_header\n", 1)
    points = (
        np.frombuffer(body, "3<f4,3u1,3<f4")["f0"]
        @ np.array(load_results("out").summary["map"]["T_map_world"])[:3, :3]
    )
    assert f"element vertex {len(points)}\n".encode() in heading
    assert (
        np.mean(np.abs(points @ views[0].pose[2, :3] + views[0].pose[2, 3] - 5.9) < 0.03) > 0.3
    )  # the far wall


def test_the_table_shows_names_as_they_are(capsys):
    show_summary({"sequence": "[red]a[/b] :smile:", "absent_files": 6, "unreadable": list("vwxyz")})
    output = capsys.readouterr().out
    assert all(text in output for text in ("[red]a[/b] :smile:", "6, skipped", "2 more unreadable"))


def test_a_second_command_skips_what_is_done_with_the_same_settings(dynvo, scripted, tmp_path):
    for name in ("a", "b", "c"):
        tum_folder(tmp_path / name)
    line = "run a b c --out out --intrinsics 60,60,32,24"
    assert dynvo(line)[0] == 0
    (tmp_path / "out/b/camera.tum").unlink()
    status, output = dynvo(f"{line} --threads 1")
    assert status == 0 and re.findall(r"(\w): was complete already", output) == ["a", "c"]
    assert len(load_results("out/b").poses) == 4
    assert "--overwrite" in dynvo(f"{line} --stride 2")[0]
    assert "complete already" not in dynvo(f"{line} --overwrite")[1]
    assert dynvo("run b --jobs 1 --out out --intrinsics 60,60,32,24")[0] == 0
    assert pd.read_csv("out/scores.csv").sequence.tolist() == ["b", "a", "c"]


def test_the_users_masks_and_the_imu_reach_the_tracker(dynvo, monkeypatch, tmp_path):
    tum_folder(tmp_path / "in", count=2)
    save(tmp_path / "bonnet.png", np.uint8(255) * (np.indices(SHAPE)[0] >= 40))
    save(tmp_path / "out/masks/1.png", grey(3))
    given, odometry, opened = [], ScriptedOdometry(), source.open_sequence
    monkeypatch.setattr("dynvo.odometry.Odometry", lambda *_, imu, map: given.append(imu) or odometry)
    monkeypatch.setattr(source, "open_sequence", lambda *a, **k: replace(opened(*a, **k), imu=Imu(np.eye(4))))
    line = "run in --intrinsics 60,60,32,24 --ignore-mask bonnet.png --instances out/masks"
    assert "is an input" in dynvo(f"{line} --out out")[0]
    assert dynvo(f"{line} --out a")[0] == 0
    assert (odometry.known[1]["ignore"].sum(), odometry.known[1]["instances"].max()) == (8 * 64, 3)
    odometry = ScriptedOdometry()
    assert dynvo(f"{line} --out b --no-imu")[0] == 0
    assert [imu is None for imu in given] == [False, True]


def test_the_table_says_what_the_user_should_know(dynvo, scripted, monkeypatch, tmp_path):
    (tum_folder(tmp_path / "in") / "groundtruth.txt").write_text("no poses")
    monkeypatch.setattr(ScriptedOdometry, "submaps", lambda self: [0, 0, 1, 2])
    monkeypatch.setattr(ScriptedOdometry, "describe", lambda self: {"threads": 1, "notes": ["IMU set aside"]})
    status, output = dynvo("run in --out out --intrinsics 60,60,32,24")
    expected = "--intrinsics", "in 3 pieces", "IMU set aside", "the ground truth was not used"
    assert status == 0 and [text for text in expected if text not in output] == []


@pytest.mark.slow
def test_eval_tabulates_a_folder_of_runs_beside_another_method(dynvo, scripted, tmp_path):
    names = ["=a_1", "b|$50%"]
    for name in names:
        tum_folder(tmp_path / name)
    assert dynvo(f"run {' '.join(names)} --out out --intrinsics 60,60,32,24")[0] == 0
    (tmp_path / "rival").mkdir()
    rows = [f"{100 + k / 10} 5 {k + (k == 3)} 0 0 0 0 1\n" for k in range(4)]  # its last step is 1 m too long
    (tmp_path / "rival/=a_1.txt").write_text("".join(rows))
    assert dynvo("eval out --compare _R&$D$=rival")[0] == 0
    table = pd.read_csv("out/scores.csv")
    assert table[["sequence", "method"]].values.tolist() == [
        ["'=a_1", "dynvo"],
        ["'=a_1", "_R&$D$"],
        ["b|$50%", "dynvo"],
    ]
    assert table.ate_m.tolist()[:2] == pytest.approx(
        [load_results("out/=a_1").summary["scores"]["ate_m"], 3**0.5 / 4]
    )
    assert r"=a\_1 & \_R\&\$D\$ & 4 & 0.4330 &" in Path("out/scores.tex").read_text()
    page = MarkdownIt().enable("table").render(Path("out/scores.md").read_text())
    assert re.findall("<td>(.*)</td>", page) == ["=a_1", "dynvo", "=a_1", "_R&amp;$D$", "b|$50%", "dynvo"]
    assert "NAME=PATH" in dynvo("eval out --compare rival")[0]
    assert "a trajectory for each run" in dynvo("eval out --compare r=rival/=a_1.txt")[0]


@pytest.mark.slow
def test_export_finds_the_recording_or_is_told_where_it_went(dynvo, scripted, tmp_path, monkeypatch):
    tum_folder(tmp_path / "in", count=6)
    assert dynvo("run in --out out --intrinsics 60,60,32,24 --start 2")[0] == 0
    monkeypatch.chdir("out")
    assert dynvo("export . --to nerfstudio --out ../nerf")[0] == 0
    assert cv2.imread("../nerf/images/frame_000001.jpg").max() == 3
    (tmp_path / "in").rename("../moved")
    assert "give --input" in dynvo("export . --to video --out a.gif")[0]
    assert dynvo("export . --to video --out a.gif --input ../moved")[0] == 0
    status, output = dynvo("export . --to mcap --out bag")
    assert status == 0 and "no /static_map" in output
