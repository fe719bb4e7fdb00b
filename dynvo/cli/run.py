"""dynvo run"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from dynvo.cli.ending import INTERRUPTED, report_run, stop_on_signal
from dynvo.cli.options import (
    Baseline,
    Calibration,
    DepthScale,
    Device,
    Distortion,
    Intrinsics,
    Masks,
    Out,
    Overwrite,
    Right,
    Start,
    StaticMap,
    Stop,
    Stride,
    Topics,
    Voxel,
    Weights,
    input_options,
    settings,
)
from dynvo.errors import InputError

if TYPE_CHECKING:
    from dynvo.pipeline.job import Job

Sources = Annotated[
    list[str],
    Argument(
        metavar="INPUT...", help="Data sets, image folders, ROS bags, stereo videos, realsense or capture:N."
    ),
]
Rate = Annotated[
    float | None, Option(metavar="HZ", help="Frames a second of a plain folder, video or camera.")
]
Ignore = Annotated[
    Path | None, Option(metavar="FILE", help="A picture that is white where nothing may be used.")
]
Instances = Annotated[Path | None, Option(metavar="DIR", help="Your own segmentation of each image.")]
SaveMap = Annotated[Path | None, Option(metavar="FILE", help="Save the keyframes' map, for --load-map.")]
LoadMap = Annotated[
    Path | None, Option(metavar="FILE", help="Start anywhere in this map, and use its world.")
]
Settings = Annotated[Path | None, Option(metavar="FILE", help="YAML, or a preset. Options override it.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="CPU threads for tracking.")]
Jobs = Annotated[int | None, Option(min=1, metavar="N", help="Run this many inputs at once.")]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run the inputs on a Dask cluster that shares the files.")
]


def run(
    sources: Sources,
    out: Out,
    view: Annotated[bool, Option("--view", help="Watch it live in Rerun.")] = False,
    masks: Masks = False,
    static_map: StaticMap = False,
    voxel: Voxel = None,
    save_map: SaveMap = None,
    load_map: LoadMap = None,
    overwrite: Overwrite = False,
    calibration: Calibration = None,
    intrinsics: Intrinsics = None,
    distortion: Distortion = None,
    depth_scale: DepthScale = None,
    baseline: Baseline = None,
    rate: Rate = None,
    topics: Topics = None,
    right: Right = None,
    ignore_mask: Ignore = None,
    instances: Instances = None,
    no_imu: Annotated[bool, Option("--no-imu", help="Leave the recording's IMU out.")] = False,
    start: Start = 0,
    stop: Stop = None,
    stride: Stride = 1,
    config: Settings = None,
    weights: Weights = None,
    device: Device = None,
    threads: Threads = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Track the camera and every moving object. Several inputs get a folder each in DIR."""
    if cluster and jobs:
        raise InputError("--jobs does not apply with --cluster, whose workers decide how many run at once")
    if view and (cluster or (jobs or 1) > 1):
        raise InputError("--view shows one run at a time, so it does not go with --jobs or --cluster")
    if jobs and jobs > 1:
        from dynvo.pipeline.fork_server import start_fork_server

        start_fork_server()
    if save_map and len(sources) > 1:
        raise InputError("--save-map takes one input; add the next with --load-map and --save-map")
    from dynvo.pipeline.job import Job
    from dynvo.pipeline.source import Source, absolute
    from dynvo.runtime.process import share_one_heap

    share_one_heap()
    chosen = settings(config, weights=weights, device=device, threads=threads)
    if cluster:
        from dynvo.sceneflow.shipped import PATHS

        if chosen.weights not in PATHS:
            chosen = chosen.model_copy(update={"weights": absolute(chosen.weights)})
    given = partial(
        input_options,
        intrinsics,
        distortion,
        topics,
        depth_scale=depth_scale,
        baseline=baseline,
        rate=rate,
        calibration=calibration,
        right=right,
        ignore=ignore_mask,
    )
    several = len(sources) > 1
    maps = [path and path.absolute() for path in (load_map, save_map)]
    work = []
    for path in map(absolute, sources):
        options = given(instances=instances / Path(path).name if instances and several else instances)
        source = Source(path, options, start, stop, stride, imu=not no_imu)
        work.append(
            Job(source, chosen, out, masks, static_map or voxel is not None, voxel, view, overwrite, *maps)
        )
    if several or jobs or cluster:
        _run_all(work, out, jobs or 1, cluster)
    else:
        _run_one(work[0])


def _run_one(job: "Job") -> None:
    from dynvo.pipeline.console import progress_bar
    from dynvo.pipeline.job import limit_threads
    from dynvo.runtime.process import starting_up

    def on_frame(_: object) -> None:
        started()
        advance()

    limit_threads(job.config.threads)
    with starting_up() as started:
        sequence = job.source.open()
        with stop_on_signal() as stop, progress_bar(sequence.name, len(sequence)) as advance:
            summary = job.run(sequence, stop, on_frame)
    report_run(summary, job.out)


def _run_all(jobs: list["Job"], out: Path, count: int, cluster: str | None) -> None:
    from dynvo.pipeline import workers
    from dynvo.pipeline.batch import run_batch
    from dynvo.pipeline.console import show_runs

    with stop_on_signal() as stop:
        if cluster:
            summaries = run_batch(jobs, out, partial(workers.on_cluster, stop=stop, address=cluster))
        elif count > 1:
            summaries = run_batch(jobs, out, partial(workers.in_processes, stop=stop, count=count))
        else:
            summaries = run_batch(jobs, out, partial(workers.in_turn, stop=stop))
    show_runs(summaries)
    if failures := [summary["error"] for summary in summaries.values() if "error" in summary]:
        raise InputError("; ".join(failures))
    raise typer.Exit(INTERRUPTED if stop.is_set() else 0)
