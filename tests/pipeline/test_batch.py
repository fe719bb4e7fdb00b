"""Several inputs: in turn, in processes and on a Dask cluster."""

from functools import partial
from threading import Event

import numpy as np
import pandas as pd
import pytest
from recordings import FatalJob, save

from dynvo import Config
from dynvo.pipeline import workers
from dynvo.pipeline.batch import run_batch
from dynvo.pipeline.job import Job
from dynvo.pipeline.source import Source
from dynvo.scenes import demo_scene

pytestmark = pytest.mark.slow
NAMES = ["first", "absent", "fatal", "last"]


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    """The jobs, and the folder of their results when they are run in turn."""
    folder, scene = tmp_path_factory.mktemp("inputs"), demo_scene(size=(120, 160))
    for start, name in enumerate(["first", "fatal", "last"]):
        for k in range(10):
            view = scene.render(start + k / 15)
            save(folder / f"{name}/color/{k}.png", view.image)
            save(folder / f"{name}/depth/{k}.png", np.uint16(1000 * view.depth))
    options = {"intrinsics": scene.camera.intrinsics.tolist(), "depth_scale": 1000, "rate": 15}
    jobs = [
        (FatalJob if name == "fatal" else Job)(Source(str(folder / name), options), Config(), folder)
        for name in NAMES
    ]
    run_batch([jobs[0], jobs[3]], folder / "out", partial(workers.in_turn, stop=Event()))
    return jobs, folder / "out"


def assert_the_rest_is_as_in_turn(summaries, out, expected):
    assert [summaries[name]["state"] for name in NAMES] == ["complete", "failed", "failed", "complete"]
    table = pd.read_csv(out / "scores.csv")
    assert table.sequence.tolist() == NAMES and "no such file" in table.error[1]
    for name in ("first/camera.tum", "last/camera.tum", "first/objects.csv", "last/objects.csv"):
        assert (out / name).read_bytes() == (expected / name).read_bytes()


def test_processes_give_the_same_results_and_outlive_a_killed_one(serial, tmp_path):
    summaries = run_batch(serial[0], tmp_path, partial(workers.in_processes, stop=Event(), count=2))
    assert_the_rest_is_as_in_turn(summaries, tmp_path, serial[1])
    assert "status -9" in summaries["fatal"]["error"]


def test_a_cluster_gives_the_same_results_and_outlives_a_killed_worker(serial, tmp_path):
    distributed, dask = pytest.importorskip("distributed"), pytest.importorskip("dask")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path / "dask"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
    ):
        on_cluster = partial(workers.on_cluster, stop=Event(), address=cluster.scheduler_address)
        summaries = run_batch(serial[0], tmp_path / "out", on_cluster)
    assert_the_rest_is_as_in_turn(summaries, tmp_path / "out", serial[1])
