"""Commands replace what dynvo wrote, and nothing else."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from recordings import ScriptedOdometry, approaching, blank_sequence, grey, save, true_camera

from dynvo import Config
from dynvo.datasets import Truth
from dynvo.errors import ConfigError, OutputError
from dynvo.evaluation import evaluate
from dynvo.pipeline import track_sequence
from dynvo.pipeline.flow import flow_of_sequence
from dynvo.results import load_results
from dynvo.results.folder import MANIFEST

TRUTH = Truth(np.arange(9) / 10, np.array([true_camera(k) for k in range(9)]))
OPTIONAL = ["masks/000900.png", "masks/000001.png", "map.ply", "truth.tum", "body.tum", "plot_path.png"]


def run(folder, count=3, truth=None, **options):
    return track_sequence(blank_sequence(count, truth), ScriptedOdometry(), folder, **options)


def contents(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("mine")
    return dict.fromkeys(names, b"mine")


def test_the_users_files_stay_and_all_earlier_results_go(tmp_path):
    run(tmp_path / "fresh", 1)
    run(out := tmp_path / "out", 5, TRUTH, masks=True, static_map=True)
    mine = put(out, *OPTIONAL, "notes.txt", "objects/7_smooth.tum")  # some take the place of dynvo's
    with pytest.raises(OutputError, match="--overwrite"):
        run(out)
    for _ in range(2):
        run(out, 1, overwrite=True)
    assert contents(out).items() >= mine.items()
    assert contents(out).keys() - mine.keys() == contents(tmp_path / "fresh").keys()
    assert len(load_results(out).poses) == 1


@pytest.mark.parametrize("name", [*OPTIONAL[:4], "camera.tum", "summary.json", "run.rrd", "objects/7.tum"])
@pytest.mark.parametrize("earlier", [False, True])
def test_a_file_in_the_way_is_named_and_nothing_changes(tmp_path, name, earlier):
    if earlier:
        run(tmp_path)
    put(tmp_path, name)
    before = contents(tmp_path)
    with pytest.raises(OutputError, match=f"{re.escape(name)}: is in the way"):
        run(tmp_path, 3, TRUTH, masks=True, static_map=True, overwrite=True)
    assert contents(tmp_path) == before


def test_bad_settings_leave_earlier_results(tmp_path):
    run(tmp_path)
    mirrored = ScriptedOdometry(config=Config(camera_to_body=np.diag([1, -1, 1, 1]).tolist()))
    with pytest.raises(ConfigError, match="camera_to_body must be a rotation"):
        track_sequence(blank_sequence(2), mirrored, tmp_path, overwrite=True)
    assert len(load_results(tmp_path).poses) == 3


def test_a_second_command_is_refused_while_the_first_writes(tmp_path):
    def intrude(result):
        for command in (lambda: run(tmp_path, 9, overwrite=True), lambda: evaluate(tmp_path)):
            with pytest.raises(OutputError, match="another dynvo command is writing"):
                command()

    run(tmp_path, on_frame=intrude)
    assert len(load_results(tmp_path).poses) == 3


@pytest.mark.slow
def test_a_killed_run_can_be_replaced(tmp_path):
    code = (
        "import os, sys, recordings as r, dynvo.pipeline as p;"
        "p.track_sequence(r.blank_sequence(200), r.ScriptedOdometry(), sys.argv[1], masks=True,"
        "on_frame=lambda result: result.frame == 150 and os.kill(os.getpid(), 9))"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "out"], cwd=Path(__file__).parents[1])
    assert load_results(tmp_path / "out").summary["state"] == "running"
    mine = put(tmp_path / "out", "masks/000900.png")
    for name in ("out", "fresh"):
        run(tmp_path / name, 1, overwrite=True)
    assert contents(tmp_path / "out").keys() == contents(tmp_path / "fresh").keys() | mine.keys()


@pytest.mark.slow
def test_eval_replaces_only_its_own_plots(tmp_path):
    run(tmp_path, 3, TRUTH)
    assert evaluate(tmp_path) == evaluate(tmp_path)
    put(tmp_path, "plot_errors.png")
    with pytest.raises(OutputError, match=r"plot_errors\.png: is in the way, and was changed"):
        evaluate(tmp_path)
    run(tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.glob("plot_*")] == ["plot_errors.png"]


def test_flow_replaces_only_its_own_files(tmp_path):
    run(tmp_path)
    mine = put(tmp_path, "flow/000003_10.png") | contents(tmp_path)
    for count in (4, 2):
        flow_of_sequence(blank_sequence(count), approaching, tmp_path, count == 2, lambda: None)
    assert contents(tmp_path).items() >= mine.items() and len(list(tmp_path.glob("pairs/*"))) == 5
    (tmp_path / MANIFEST).unlink()  # as format 1 had it
    flow_of_sequence(blank_sequence(2), approaching, tmp_path, True, lambda: None)
    put(tmp_path, "pairs/000002.flo")
    with pytest.raises(OutputError, match=r"000002\.flo: is in the way"):
        flow_of_sequence(blank_sequence(4), approaching, tmp_path, True, lambda: None)


@pytest.mark.parametrize("names", [[], ["masks/000900.png", "map.ply", "truth.tum", "plot_path.png"]])
def test_a_folder_of_format_1_is_replaced_but_for_the_users_files(shared, tmp_path, names):
    out = shutil.copytree(
        shared / "released/b7c1daa/results", tmp_path / "out", copy_function=shutil.copyfile
    )
    for folder in (out, out / "masks", out / "objects"):
        folder.chmod(0o755)
    mine = put(out, *names)
    save(out / "masks/000005.png", grey(1))
    with pytest.raises(OutputError, match="--overwrite"):
        run(out)
    for folder in (out, tmp_path / "fresh"):
        run(folder, 1, overwrite=True)
    assert contents(out).keys() == {*contents(tmp_path / "fresh"), *mine, "masks/000005.png"}
