"""What users stored with earlier releases opens, whole."""

import json
import shutil
from threading import Event

import numpy as np
import pytest
import safetensors.numpy
import yaml
from tracking import frames, track

from dynvo import Config
from dynvo.evaluation import evaluate
from dynvo.results import load_results
from dynvo.scenes import demo_scene
from dynvo.training import train

RELEASES = ["b7c1daa"]


@pytest.fixture(params=RELEASES)
def stored(request, shared, tmp_path):
    """A copy that can be written."""
    copy = shutil.copytree(
        shared / "released" / request.param, tmp_path / "copy", copy_function=shutil.copyfile
    )
    for folder in (copy, *filter(lambda path: path.is_dir(), copy.rglob("*"))):
        folder.chmod(0o755)
    return copy


def test_every_release_is_tested(shared):
    assert {path.name for path in (shared / "released").iterdir() if path.is_dir()} == set(RELEASES)


@pytest.mark.slow
def test_results_open_and_get_the_same_scores(stored):
    folder = stored / "results"
    summary, results = json.loads((folder / "summary.json").read_text()), load_results(folder)
    np.testing.assert_allclose(results.poses[:, :3, 3], np.loadtxt(folder / "camera.tum")[:, 1:4], atol=1e-6)
    for table, name in ((results.frames, "frames.csv"), (results.objects, "objects.csv")):
        heading, *rows = (folder / name).read_text().splitlines()
        assert len(table) == len(rows) and set(heading.split(",")) <= set(table.columns)
    scores = evaluate(folder, plots=False)
    assert {name: scores[name] for name in summary["scores"]} == pytest.approx(summary["scores"])


def test_settings_keep_their_values(stored):
    given = yaml.safe_load((stored / "settings.yaml").read_text())
    loaded = Config.load(stored / "settings.yaml").model_dump(mode="json")
    assert {name: loaded[name] for name in given if name != "format"} | {"format": given["format"]} == given


def test_weights_track(stored):
    run = track(demo_scene(size=(104, 152)), frames(6), weights=str(stored / "training/weights.safetensors"))
    assert set(run.statuses) == {"ok"} and run.errors().max() < 0.015


@pytest.mark.slow
def test_training_resumes_with_its_weights_and_moments(stored):
    folder, rows, stop = stored / "training", [], Event()
    before = safetensors.numpy.load_file(folder / "checkpoint.safetensors")
    last = json.loads((folder / "curve.jsonl").read_text().splitlines()[-1])
    stop.set()  # after one step
    train(stored / "training.yaml", folder, stop=stop, on_save=rows.append, device="cpu", workers=0)
    assert [(row["step"], row["skipped"]) for row in rows] == [(last["step"] + 1, 0)]
    assert json.loads((folder / "curve.jsonl").read_text().splitlines()[-2]) == last
    after = safetensors.numpy.load_file(folder / "checkpoint.safetensors")
    assert after.keys() == before.keys()
    assert after["optimiser.0.step"] == before["optimiser.0.step"] + 1
    assert 0 < np.abs(after["fnet.conv1.weight"] - before["fnet.conv1.weight"]).max() < 1e-3
